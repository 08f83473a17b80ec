package flow

import (
	"slices"
	"time"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/retry/internal/each"
	"github.com/rebound-go/rebound/retry/internal/guard"
)

// Gather collects the values of one key and one partition, in order, and emits them as a
// group: at size, or maxWait after the first. The key replaces the values' own from here on.
//
// A group may be partial, since it goes ahead when the flow is at a limit or stopping, and
// groups may differ when messages are delivered again. Whatever is made from a group belongs
// to all its messages: they are finished together, and dead-lettered together.
func Gather[T any](f Flow[T], key func(T) string, size int, maxWait time.Duration) Flow[[]T] {
	return gather[T, []T](f, key, size, maxWait)
}

// gather does not name Flow[[]T], so that a method of Flow[T] can call it.
func gather[T any, Group []T](f Flow[T], key func(T) string, size int, maxWait time.Duration) Flow[Group] {
	check.NotNil("flow.Gather", "key", key != nil)
	check.AtLeast("flow.Gather", "size", size, 1)
	check.That(maxWait > 0, "flow.Gather", "maxWait must be positive")
	p := extend(f, "Gather")
	if p.handlers == 0 {
		p.regroups, p.gathers = p.last, min(p.gathers*min(size, maxGathered), maxGathered)
	}
	return then(f, p, func(r *run, next sink[Group]) sink[T] {
		g := &gathering[T]{run: r, size: size, maxWait: min(maxWait, guard.Forever/2), byShare: map[*share]map[string]*group[T]{}}
		g.next = func(n *node, values []T) { next(value[Group]{n, values}) }
		g.timer = r.scope.NewTimer(g.emitDue)
		r.add(g)
		return func(in value[T]) {
			var name string
			if p.try(in.node, func() error { in.v = f.borrow.lend(in); name = key(in.v); return nil }) {
				g.add(name, in)
			} else {
				in.order = each.Order{}
				g.next(in.node, nil)
			}
		}
	})
}

// maxGathered is the most messages that a queue is asked for, to fill one worker's group.
const maxGathered = 1 << 10

// gathering is one Gather in a run.
type gathering[T any] struct {
	run     *run
	size    int
	maxWait time.Duration
	next    func(*node, []T)
	byShare map[*share]map[string]*group[T]
	open    fifo.List[*group[T]] // the oldest first
	timer   *engine.Timer
}

type group[T any] struct {
	node
	values []T
	due    time.Duration
	place  fifo.Link[*group[T]]
}

func (g *gathering[T]) add(key string, in value[T]) {
	groups := g.groupsOf(in.share)
	gr := groups[key]
	if gr == nil {
		gr = &group[T]{due: sched.Now() + g.maxWait}
		gr.unfinished, gr.unreleased, gr.share, gr.order = 1, 1, in.share, each.Order{Key: key, Given: true}
		gr.place.Value, groups[key] = gr, gr
		g.open.Push(&gr.place)
		if !g.timer.Pending() {
			g.timer.Set(g.maxWait)
		}
	}
	gr.parents, gr.values = append(gr.parents, in.node), append(gr.values, in.v)
	if len(gr.values) == g.size {
		g.emit(gr)
	}
}

func (g *gathering[T]) groupsOf(s *share) map[string]*group[T] {
	groups := g.byShare[s]
	if groups == nil {
		groups = map[string]*group[T]{}
		g.byShare[s] = groups
		s.scope.OnStop(func() { g.close(s) })
	}
	return groups
}

func (g *gathering[T]) emit(gr *group[T]) {
	gr.place.Remove()
	delete(g.byShare[gr.share], gr.order.Key)
	values := gr.values
	gr.values = nil
	g.next(&gr.node, values)
}

func (g *gathering[T]) emitDue() {
	for !g.open.Empty() {
		gr := g.open.Front()
		if left := gr.due - sched.Now(); left > 0 {
			g.timer.Set(left)
			break
		}
		g.emit(gr)
	}
	g.run.settle()
}

func (g *gathering[T]) flush(all bool) (flushed bool) {
	atLimit := map[*share]bool{}
	for _, gr := range slices.Collect(g.open.All()) {
		stuck, known := atLimit[gr.share]
		if !known {
			stuck = all || gr.share.blocked > 0 || g.run.session.Stuck() && gr.firstMessage().receipt.AtLimit()
			atLimit[gr.share] = stuck
		}
		if stuck && gr.place.Linked() {
			g.emit(gr)
			flushed = true
		}
	}
	return flushed
}

// close follows a revocation.
func (g *gathering[T]) close(s *share) {
	groups := slices.DeleteFunc(slices.Collect(g.open.All()), func(gr *group[T]) bool { return gr.share != s })
	for _, gr := range groups {
		gr.place.Remove()
	}
	delete(g.byShare, s)
	g.run.scope.Post(func() {
		for _, gr := range groups {
			gr.release()
		}
		g.run.settle()
	})
}
