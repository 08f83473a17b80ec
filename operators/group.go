package operators

import (
	"errors"
	"fmt"
	"slices"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/observable"
)

// ErrTooManyGroups is matched by the error of a [GroupBy] that is at its limit.
var ErrTooManyGroups = errors.New("operators: too many open groups")

const errGroupTaken = fault.Misuse("operators.GroupBy: a group takes one subscriber at a time, in the stream that f returns")

// GroupBy splits src by key, passes each key's stream through f, and merges the
// results. It reads up to 64 values ahead of the groups.
//
//	src     -a1-b1-a2-b2|
//	group a  1-----2----|
//	group b     1-----2-|
//
// A group stays open until the stream that f returned ends, and the key's next
// value then opens a new one. A new key while maxOpen groups are open fails with
// [ErrTooManyGroups]. Before that error, as before the source's own end, the open
// groups complete and are seen through.
//
// A group takes one subscriber at a time, and only within the stream that f returns.
func GroupBy[T any, K comparable, R any](src observable.Observable[T], maxOpen int, key func(T) K, f func(K, observable.Observable[T]) observable.Observable[R]) observable.Observable[R] {
	in := source("operators.GroupBy", "src", src)
	check.AtLeast("operators.GroupBy", "maxOpen", maxOpen, 1)
	check.NotNil("operators.GroupBy", "key", key != nil)
	check.NotNil("operators.GroupBy", "f", f != nil)
	return define(func(s *engine.Scope, out engine.Sink[R]) {
		g := &grouper[T, K, R]{out: out, f: f, byKey: map[K]*group[T]{}, feed: groupFeed{up: s.Gated()}, scope: s}
		in.Attach(g.feed.up, func(v T) {
			k := key(v)
			if g.byKey[k] == nil && g.count == maxOpen {
				g.sourceEnded(fmt.Errorf("%w: the limit is %d", ErrTooManyGroups, maxOpen))
			} else {
				g.accept(k, v)
			}
		}, g.sourceEnded)
	})
}

type grouper[T any, K comparable, R any] struct {
	scope *engine.Scope
	out   engine.Sink[R]
	f     func(K, observable.Observable[T]) observable.Observable[R]
	feed  groupFeed
	byKey map[K]*group[T]
	open  fifo.List[*group[T]] // a map's order would differ from run to run
	count int
	err   error
}

func (g *grouper[T, K, R]) accept(k K, v T) {
	g.feed.count(+1)
	if grp := g.byKey[k]; grp != nil {
		grp.held.Push(v)
		grp.wake()
		return
	}
	var held fifo.Ring[T]
	held.Push(v)
	g.openGroup(k, held)
}

func (g *grouper[T, K, R]) openGroup(k K, held fifo.Ring[T]) {
	grp := &group[T]{feed: &g.feed, held: held}
	grp.place.Value = grp
	if g.count++; findable(k) {
		g.byKey[k] = grp
	}
	g.open.Push(&grp.place)
	result := source("operators.GroupBy", "the result of f", g.f(k, define(grp.subscribe)))
	result.Attach(g.scope.Child(), g.out.Next, func(err error) {
		if err != nil {
			g.out.End(err)
			return
		}
		g.count--
		delete(g.byKey, k)
		grp.place.Remove()
		if rest := grp.close(); rest.Len() > 0 {
			g.openGroup(k, rest)
		} else if g.feed.up.Stopped() && g.open.Empty() {
			g.out.End(g.err)
		}
	})
}

func (g *grouper[T, K, R]) sourceEnded(err error) {
	g.err = err
	g.feed.up.Stop()
	if g.open.Empty() || isPanic(err) {
		g.out.End(err)
		return
	}
	for _, grp := range slices.Collect(g.open.All()) {
		grp.wake()
	}
}

// groupFeed pauses the source while the groups hold too much between them.
type groupFeed struct {
	up   *engine.Scope
	held int
}

func (f *groupFeed) count(change int) {
	f.held += change
	f.up.SetPaused(f.held >= readAhead)
}

type group[T any] struct {
	feed   *groupFeed
	held   fifo.Ring[T]
	reader *engine.Pump
	read   bool // it has delivered a value
	place  fifo.Link[*group[T]]
}

func (g *group[T]) subscribe(s *engine.Scope, out engine.Sink[T]) {
	if !s.SharesQueue(g.feed.up) || g.reader != nil {
		engine.End(s, out, errGroupTaken)
		return
	}
	pump := new(engine.Pump)
	g.reader = pump
	s.OnStop(func() { g.reader = nil })
	pump.Start(s, func() {
		for g.held.Len() > 0 && pump.Next() {
			g.read = true
			g.feed.count(-1)
			out.Next(g.held.Pop())
		}
		if g.held.Len() == 0 && (g.feed.up.Stopped() || !g.place.Linked()) && pump.Next() {
			out.End(nil)
		}
	})
}

func (g *group[T]) wake() {
	if g.reader != nil {
		g.reader.Wake()
	}
}

// close returns the values for the key's next group. The value that opened this
// one is spent even if f ignored it, or such groups would open for ever.
func (g *group[T]) close() fifo.Ring[T] {
	if !g.read {
		g.held.Pop()
		g.feed.count(-1)
	}
	rest := g.held
	g.held = fifo.Ring[T]{}
	return rest
}
