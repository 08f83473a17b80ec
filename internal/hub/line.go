package hub

import (
	"container/heap"

	"github.com/rebound-go/rebound/internal/fifo"
)

// line has the branches that a port serves. The first lacks the oldest value, and joined
// before the others that do. A value, a join or a pause costs about the same for any number.
type line[T any] struct {
	inStep    fifo.List[*branch[T]] // in order; one that has had a value usually goes to its back
	outOfStep branchHeap[T]         // those that belong further forward
}

func (b *branch[T]) before(other *branch[T]) bool {
	return b.next < other.next || b.next == other.next && b.order < other.order
}

// first returns nil if the line is empty.
func (l *line[T]) first() (b *branch[T]) {
	if !l.inStep.Empty() {
		b = l.inStep.Front()
	}
	if len(l.outOfStep) > 0 && (b == nil || l.outOfStep[0].before(b)) {
		return l.outOfStep[0]
	}
	return b
}

func (l *line[T]) add(b *branch[T]) {
	if l.inStep.Empty() || l.inStep.Back().before(b) {
		l.inStep.Push(&b.inStep)
	} else {
		heap.Push(&l.outOfStep, b)
	}
}

func (l *line[T]) remove(b *branch[T]) {
	if b.inStep.Linked() {
		b.inStep.Remove()
	} else {
		heap.Remove(&l.outOfStep, b.index)
	}
}

// moveBack finds the new place of the first branch, which has just had a value.
func (l *line[T]) moveBack(b *branch[T]) {
	if !b.inStep.Linked() || l.inStep.Back() != b {
		l.remove(b)
		l.add(b)
	}
}

// putInStep moves every branch to inStep.
func (l *line[T]) putInStep() {
	if len(l.outOfStep) == 0 {
		return
	}
	for !l.inStep.Empty() {
		heap.Push(&l.outOfStep, l.inStep.Pop())
	}
	for len(l.outOfStep) > 0 {
		l.add(heap.Pop(&l.outOfStep).(*branch[T]))
	}
}

type branchHeap[T any] []*branch[T]

func (h branchHeap[T]) Len() int           { return len(h) }
func (h branchHeap[T]) Less(i, j int) bool { return h[i].before(h[j]) }

func (h branchHeap[T]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *branchHeap[T]) Push(x any) {
	b := x.(*branch[T])
	b.index = len(*h)
	*h = append(*h, b)
}

func (h *branchHeap[T]) Pop() any {
	last := len(*h) - 1
	b := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return b
}
