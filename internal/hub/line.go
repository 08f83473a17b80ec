package hub

import "cmp"

// line is a heap of the branches that a port serves. The first lacks the oldest value, and
// joined before the others that do. So the cost of a value, a join or a pause hardly grows
// with the number of branches.
type line[T any] []*branch[T]

func compareBranches[T any](a, b *branch[T]) int {
	if a.next != b.next {
		return cmp.Compare(a.next, b.next)
	}
	return cmp.Compare(a.order, b.order)
}

func (l line[T]) Len() int           { return len(l) }
func (l line[T]) Less(i, j int) bool { return compareBranches(l[i], l[j]) < 0 }

func (l line[T]) Swap(i, j int) {
	l[i], l[j] = l[j], l[i]
	l[i].index, l[j].index = i, j
}

func (l *line[T]) Push(x any) {
	b := x.(*branch[T])
	b.index = len(*l)
	*l = append(*l, b)
}

func (l *line[T]) Pop() any {
	last := len(*l) - 1
	b := (*l)[last]
	(*l)[last], *l = nil, (*l)[:last]
	return b
}
