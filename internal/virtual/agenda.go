package virtual

import "time"

// step either starts f on a goroutine, or releases a goroutine that waits.
type step struct {
	due     time.Duration
	rank    uint64
	place   int // 1 + its index in the agenda; 0 outside it
	cost    int
	f       func()
	release chan struct{}
}

// agenda is a heap of steps, the next one first.
type agenda []*step

func (a agenda) Len() int { return len(a) }

func (a agenda) Less(i, j int) bool {
	if a[i].due != a[j].due {
		return a[i].due < a[j].due
	}
	return a[i].rank < a[j].rank
}

func (a agenda) Swap(i, j int) {
	a[i], a[j] = a[j], a[i]
	a[i].place, a[j].place = i+1, j+1
}

func (a *agenda) Push(x any) {
	st := x.(*step)
	*a = append(*a, st)
	st.place = len(*a)
}

func (a *agenda) Pop() any {
	last := len(*a) - 1
	st := (*a)[last]
	(*a)[last], *a = nil, (*a)[:last]
	st.place = 0
	return st
}
