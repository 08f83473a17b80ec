package each

import (
	"cmp"
	"slices"
	"time"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/retry/internal/guard"
)

// half is part of a batch that failed as a whole. It starts when all its items are Ready.
type half[T, R any] struct {
	family *family
	pair   *pair
	items  fifo.List[*item[T, R]] // those that are
	absent int                    // those that wait for a backoff or a token
	// rank is highest for the half that is to go first: the deepest, and of two the left.
	rank int
}

// family is all that has come of one batch by splitting.
type family struct {
	failedAlone int
	succeeded   bool // some part has
}

// pair is what the two halves of one batch share.
type pair struct {
	failed int          // of the two
	step   backoff.Step // of the latest backoff on the way down to them
}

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
	parent := cmp.Or(b.from, &half[T, R]{family: new(family), pair: new(pair)})
	parent.pair.failed++
	rank, children := parent.rank/2*2+2, &pair{step: parent.pair.step}
	halves := [2]half[T, R]{{family: parent.family, pair: children, rank: rank + 1}, {family: parent.family, pair: children, rank: rank}}
	var delay time.Duration
	o.Quiet = b.from != nil
	first := true
	for i, it := range b.items {
		if !it.returned() {
			continue
		}
		hint, isOutage, strategy := it.series.Share(o)
		if first {
			first, delay, o.Quiet = false, hint, true
			if !parent.family.succeeded && (isOutage || parent.pair.failed == 2) {
				delay = max(delay, children.backOff(strategy, it.scope.Scheduler().Rand()))
			}
		}
		if delay > it.series.TimeLeft() {
			it.series.Refuse(guard.Exhausted)
			continue
		}
		it.more().half = &halves[2*i/len(b.items)]
		it.Wait(delay, false)
	}
}

// backOff returns the next wait. A panic in the strategy will come again for the item to
// blame, once that is alone.
func (p *pair) backOff(strategy backoff.Strategy, random float64) time.Duration {
	p.step = backoff.Step{Retry: p.step.Retry + 1, Previous: p.step.Previous, Rand: random}
	_ = fault.Contain(func() { p.step.Previous = strategy(p.step) })
	return p.step.Previous
}

// moveInHalf is a part of become. An item stays in its half only on its way to a worker.
func (it *item[T, R]) moveInHalf(from, to State) {
	h := it.extras.half
	if from == Waiting || from == Held {
		h.absent--
		if !h.items.Empty() {
			it.lane.stir()
		}
	}
	switch {
	case from == Running || from == Ready && to == Held && it.extras.pause.hold.For == guard.Token:
		h.absent++
	case to != Ready && to != Head:
		it.extras.half = nil
	}
}

func (l *lane[T, R]) pushHalf(it *item[T, R], h *half[T, R]) {
	if h.items.Empty() {
		i, _ := slices.BinarySearchFunc(l.halves, h, func(a, b *half[T, R]) int { return cmp.Compare(a.rank, b.rank) })
		l.halves = slices.Insert(l.halves, i, h)
	}
	if it.extras.pause.hold.For == guard.Token {
		h.items.PushFront(&it.place) // It has the half's token.
	} else {
		h.items.Push(&it.place)
	}
}
