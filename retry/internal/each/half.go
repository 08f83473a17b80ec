package each

import (
	"cmp"
	"slices"
	"time"

	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/retry/internal/guard"
)

// half is part of a batch that failed as a whole. It starts when all its items are Ready.
type half[T, R any] struct {
	family *family
	items  fifo.List[*item[T, R]] // those that are
	absent int                    // those that are Waiting
	// rank is highest for the half that is to go first: the deepest, and of two the left.
	rank int
}

// family is all that has come of one batch by splitting.
type family struct{ failedAlone int }

// quietFailures is how many items of one batch may fail alone before the breaker hears of
// them. Failed halves do not count toward opening it, since bad rows often lie together.
// But in an outage, every batch would then be split to its last item.
const quietFailures = 32

// failAlone counts such an item, and reports whether it goes unheard.
func (f *family) failAlone() (quiet bool) {
	f.failedAlone++
	return f.failedAlone <= quietFailures
}

// split takes a failure that no item is to blame for yet, and has the halves tried.
func (b *batch[T, R]) split(o guard.Outcome) {
	parent := cmp.Or(b.from, &half[T, R]{family: new(family)})
	rank := parent.rank/2*2 + 2
	halves := [2]half[T, R]{{family: parent.family, rank: rank + 1}, {family: parent.family, rank: rank}}
	o.Quiet = b.from != nil
	var delay time.Duration
	for i, it := range b.items {
		if !it.returned() {
			continue
		}
		delay, o.Quiet = cmp.Or(delay, it.series.Share(o)), true
		if delay > it.series.TimeLeft() {
			it.series.Refuse(guard.Exhausted)
			continue
		}
		it.extras.half = &halves[2*i/len(b.items)]
		it.Wait(delay, false)
	}
}

// moveInHalf is a part of become. An item stays in its half only on its way to a worker.
func (it *item[T, R]) moveInHalf(from, to State) {
	h := it.extras.half
	switch from {
	case Running:
		h.absent++
		return
	case Waiting:
		h.absent--
		if !h.items.Empty() {
			it.lane.stir()
		}
	default:
	}
	if to != Ready && to != Head {
		it.extras.half = nil
	}
}

func (l *lane[T, R]) pushHalf(it *item[T, R], h *half[T, R]) {
	if h.items.Empty() {
		i, _ := slices.BinarySearchFunc(l.halves, h, func(a, b *half[T, R]) int { return cmp.Compare(a.rank, b.rank) })
		l.halves = slices.Insert(l.halves, i, h)
	}
	h.items.Push(&it.place)
}
