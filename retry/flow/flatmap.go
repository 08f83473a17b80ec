package flow

import (
	"cmp"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/retry/internal/each"
)

// FlatMap replaces each value by those that fn returns. They keep its key, and count as one
// value of it, so they may run together and share a batch.
//
// It takes no more from a partition, or a queue, while MaxPending of its values remain. If
// a later stage has room for more than half of that, the limit is twice that stage's Workers
// times its size.
func FlatMap[T, R any](f Flow[T], fn func(T) []R) Flow[R] {
	check.NotNil("flow.FlatMap", "fn", fn != nil)
	p := extend(f, "FlatMap")
	if p.handlers == 0 {
		p.regroups = p.last
	}
	return then(f, p, func(r *run, next sink[R]) sink[T] {
		all := newFanOuts(r)
		split := func(in value[T], counter *fanOut) {
			var values []R
			switch {
			case !p.try(in.node, func() error { values = fn(f.borrow.lend(in)); return nil }):
				next(value[R]{node: in.node})
			case len(values) == 0:
				r.drop(in.node)
			default:
				for i, child := range counter.children(in.node, len(values)) {
					next(value[R]{child, values[i]})
				}
			}
		}
		return func(in value[T]) {
			counter := all.of(in.share)
			if counter.hasRoom() {
				split(in, counter)
			} else {
				counter.hold(in.node, func() { split(in, counter) })
			}
		}
	})
}

// fanOuts is one FlatMap in a run.
type fanOuts struct {
	run     *run
	limit   int
	byShare map[*share]*fanOut
	blocked fifo.List[*fanOut] // those that hold values back
}

// fanOut is a FlatMap's work on one share.
type fanOut struct {
	all     *fanOuts
	share   *share
	remain  int // of the values that it has made
	waiting fifo.Ring[heldBack]
	place   fifo.Link[*fanOut]
}

type heldBack struct {
	node  *node
	split func()
}

// newFanOuts is called once the later stages have been built.
func newFanOuts(r *run) *fanOuts {
	all := &fanOuts{run: r, limit: r.plan.limits.MaxPending, byShare: map[*share]*fanOut{}}
	for _, h := range r.handlers {
		all.limit = max(all.limit, 2*h.room)
	}
	r.add(all)
	return all
}

func (all *fanOuts) flush(bool) bool { return false }

func (all *fanOuts) of(s *share) *fanOut {
	f := all.byShare[s]
	if f == nil {
		f = &fanOut{all: all, share: s}
		f.place.Value, all.byShare[s] = f, f
		s.scope.OnStop(f.close)
	}
	return f
}

// passOne lets one value through for a probe, if any is held back.
func (all *fanOuts) passOne() bool {
	most, _ := each.Limits{MaxPending: all.limit}.ProbeLimits()
	for f := range all.blocked.All() {
		if f.remain < most {
			f.share.scope.Post(func() { f.resume(1) })
			return true
		}
	}
	return !all.blocked.Empty()
}

func (f *fanOut) hasRoom() bool { return f.waiting.Len() == 0 && f.remain < f.all.limit }

func (f *fanOut) hold(n *node, split func()) {
	f.waiting.Push(heldBack{n, split})
	f.setBlocked(true)
	f.all.run.settle()
}

func (f *fanOut) setBlocked(blocked bool) {
	if blocked == f.place.Linked() {
		return
	}
	change := -1
	if f.place.Remove(); blocked {
		change = +1
		f.all.blocked.Push(&f.place)
	}
	f.share.blocked += change
	f.all.run.blocked += change
}

// children gives parent that many, in the place of its own value.
func (f *fanOut) children(parent *node, n int) func(func(int, *node) bool) {
	parent.unfinished, parent.unreleased = n, n
	f.remain += n
	order, r := parent.order, f.all.run
	r.siblings++
	order.Siblings = cmp.Or(order.Siblings, r.siblings)
	nodes := make([]node, n)
	return func(yield func(int, *node) bool) {
		for i := range nodes {
			nodes[i] = node{message: parent.message, parent: parent, fanOut: f, unfinished: 1, unreleased: 1, share: parent.share, order: order}
			if !yield(i, &nodes[i]) {
				return
			}
		}
	}
}

// countOut takes a value that is released. It goes on in a job of its own, since the stage
// that has released it may be the one that gets the next.
func (f *fanOut) countOut() {
	if f.remain--; f.remain == f.all.limit-1 && f.waiting.Len() > 0 {
		f.setBlocked(false)
		f.share.scope.Post(func() { f.resume(0) })
	}
}

// resume splits what there is room for, and that many values beyond.
func (f *fanOut) resume(beyond int) {
	for ; f.waiting.Len() > 0 && (f.remain < f.all.limit || beyond > 0) && !f.share.scope.Stopped(); beyond-- {
		f.waiting.Pop().split()
	}
	f.setBlocked(f.waiting.Len() > 0)
	f.all.run.settle()
}

// close follows a revocation.
func (f *fanOut) close() {
	r, held := f.all.run, f.waiting.Slice()
	f.waiting = fifo.Ring[heldBack]{}
	f.setBlocked(false)
	delete(f.all.byShare, f.share)
	r.scope.Post(func() {
		for _, h := range held {
			h.node.release()
		}
		r.settle()
	})
}
