package each

import (
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/retry/internal/guard"
	"github.com/rebound-go/rebound/retry/internal/series"
)

// lanes has a lane for each set of guards, so that the items which wait their turn at one
// limiter hold up no others. A lane with Ready items is in stirred or in filling, unless it
// has a Head.
type lanes[T, R any] struct {
	dispatcher *Dispatcher[T, R]
	usual      lane[T, R] // for the guards of the dispatcher's own rules
	others     map[guard.Set]*lane[T, R]
	stirred    fifo.List[*lane[T, R]] // may have something to start, and take turns
	filling    fifo.List[*lane[T, R]] // wait for a batch to fill
	retrying   fifo.List[*lane[T, R]] // have retries, which get every other worker
	retryNext  bool
	runnable   int // the sum of what the lanes have counted
}

func (ls *lanes[T, R]) init(d *Dispatcher[T, R]) {
	ls.dispatcher = d
	ls.usual.init(ls, d.opts.Rules.Guards())
}

// join returns the lane for an item with the given rules, which must leave it in the end.
func (ls *lanes[T, R]) join(r *series.Rules) *lane[T, R] {
	l := &ls.usual
	if guards := r.Guards(); r != ls.dispatcher.opts.Rules && *guards != l.guards {
		l = ls.other(guards)
	}
	l.members++
	return l
}

func (ls *lanes[T, R]) other(guards *guard.Set) *lane[T, R] {
	l := ls.others[*guards]
	if l == nil {
		if ls.others == nil {
			ls.others = map[guard.Set]*lane[T, R]{}
		}
		l = new(lane[T, R])
		l.init(ls, guards)
		ls.others[*guards] = l
	}
	return l
}

// next returns an item that may be offered a worker, or nil.
func (ls *lanes[T, R]) next() *item[T, R] {
	if !ls.retrying.Empty() {
		ls.favourRetry()
	}
	for !ls.stirred.Empty() {
		l := ls.stirred.Front()
		if it := l.leader(); it != nil {
			if ls.stirred.Back() != l {
				ls.stirred.Push(&ls.stirred.Pop().place)
			}
			return it
		}
		l.place.Remove()
		if l.head == nil && l.batchable() > 0 {
			ls.filling.Push(&l.place)
		}
	}
	return nil
}

// favourRetry moves a lane with a retry to the front, every other time. Within one lane,
// the queues see to that.
func (ls *lanes[T, R]) favourRetry() {
	ls.retryNext = !ls.retryNext
	for ls.retryNext && !ls.retrying.Empty() {
		l := ls.retrying.Pop()
		if l.sizes[retryQueue]+l.sizes[aloneQueue] == 0 {
			continue
		}
		ls.retrying.Push(&l.amongRetrying)
		if l.place.In(&ls.stirred) && ls.stirred.Front() != l {
			l.place.Remove()
			ls.stirred.PushFront(&l.place)
			l.turn = freshQueue
		}
		return
	}
}

func (ls *lanes[T, R]) stirFilling() {
	for !ls.filling.Empty() {
		ls.filling.Front().stir()
	}
}
