package operators

import (
	"errors"
	"fmt"
	"slices"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/internal/hub"
	"github.com/rebound-go/rebound/observable"
)

// ErrTooManyGroups is matched by the error of a [GroupBy] that is at its limit.
var ErrTooManyGroups = errors.New("operators: too many open groups")

// GroupBy splits src by key, passes each key's stream through f, and merges the results.
// The groups hold up to 64 values between them, and then src is paused. If one key may be
// slow, put a [Buffer] on its group, so that it does not hold up the others so soon.
//
//	src     -a1-b1-a2-b2|
//	group a  1-----2----|
//	group b     1-----2-|
//
// A group stays open until the stream that f returned ends, and the key's next value then
// opens a new one; [UntilIdle] closes the quiet ones. A new key while maxOpen groups are
// open fails with [ErrTooManyGroups]. Before that error, as before the source's own end,
// the open groups complete, and their streams run to their end.
//
// A group takes one subscriber at a time, for as long as it is open. [Share] it to
// use it twice.
func GroupBy[T any, K comparable, R any](src observable.Observable[T], maxOpen int, key func(T) K, f func(K, observable.Observable[T]) observable.Observable[R]) observable.Observable[R] {
	in := source("operators.GroupBy", "src", src)
	check.AtLeast("operators.GroupBy", "maxOpen", maxOpen, 1)
	check.NotNil("operators.GroupBy", "key", key != nil)
	check.NotNil("operators.GroupBy", "f", f != nil)
	return define(func(s *engine.Scope, out engine.Sink[R]) {
		g := &grouper[T, K, R]{out: out, f: f, byKey: map[K]*hub.Group[T]{}, scope: s}
		g.split = hub.Split{Source: s.Gated(), Limit: readAhead}
		in.Attach(g.split.Source, func(v T) {
			k := key(v)
			if group := g.byKey[k]; group != nil {
				group.Push(v)
			} else if g.count < maxOpen {
				g.openGroup(k, []T{v})
			} else {
				g.sourceEnded(fmt.Errorf("%w: the limit is %d", ErrTooManyGroups, maxOpen))
			}
		}, g.sourceEnded)
	})
}

type grouper[T any, K comparable, R any] struct {
	scope *engine.Scope
	out   engine.Sink[R]
	f     func(K, observable.Observable[T]) observable.Observable[R]
	split hub.Split
	byKey map[K]*hub.Group[T]
	open  fifo.List[*hub.Group[T]] // a map's order would differ from run to run
	count int
	err   error
}

func (g *grouper[T, K, R]) openGroup(k K, values []T) {
	scope := g.scope.Inner()
	group := hub.NewGroup(&g.split, scope, values)
	place := &fifo.Link[*hub.Group[T]]{Value: group}
	g.open.Push(place)
	g.count++
	if findable(k) {
		g.byKey[k] = group
	}
	result := source("operators.GroupBy", "the result of f", g.f(k, define(group.Subscribe)))
	result.Attach(scope, g.out.Next, func(err error) {
		if err != nil {
			g.out.End(err)
			return
		}
		g.count--
		delete(g.byKey, k)
		place.Remove()
		if rest := group.Close(); len(rest) > 0 {
			g.openGroup(k, rest)
		} else if g.split.Source.Stopped() && g.open.Empty() {
			g.out.End(g.err)
		}
	})
}

func (g *grouper[T, K, R]) sourceEnded(err error) {
	g.err = err
	g.split.Source.Stop()
	if g.open.Empty() || isPanic(err) {
		g.out.End(err)
		return
	}
	for _, group := range slices.Collect(g.open.All()) {
		group.Complete()
	}
}
