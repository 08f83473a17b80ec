package contract

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/observable"
)

var (
	errSource = errors.New("the source failed")
	errFlaky  = errors.New("flaky")
)

func sleep(ctx context.Context, d time.Duration) { sched.Sleep(ctx, sched.From(ctx), d) }

func isPanic(err error) bool {
	_, ok := errors.AsType[*observable.PanicError](err)
	return ok
}

// activity counts the open subscriptions and running goroutines of part of a
// pipeline, and adds them to those of the parts around it.
type activity struct {
	parent *activity
	n      atomic.Int64
}

func (a *activity) begin() (end func()) {
	a.add(1)
	return func() { a.add(-1) }
}

func (a *activity) add(n int64) {
	for ; a != nil; a = a.parent {
		a.n.Add(n)
	}
}

// probe passes src on, and checks that it keeps the protocol between stages. Its
// plain variables let the race detector check that delivery is serial.
func probe(t *testing.T, a *activity, src stream) stream {
	return stream(engine.New(func(s *engine.Scope, out engine.Sink[int]) {
		delivering, over := false, false
		end := a.begin()
		s.OnStop(func() { over = true; end() })
		engine.Source[int](src).Attach(s.Child(), func(v int) {
			if delivering || over || !s.Ready() && !s.Stopped() {
				t.Errorf("a value came during another (%v), after the end (%v), or while paused", delivering, over)
			}
			delivering = true
			out.Next(v)
			delivering = false
		}, func(err error) {
			over = true
			out.End(err)
		})
	}))
}

// audited applies e to src, and checks what the entry claims about it. src is
// built for each subscription, with an activity of its own.
func audited(t *testing.T, e entry, k kit, a *activity, build func(*activity) stream) stream {
	return observable.Defer(func() stream {
		k, below, held := k, &activity{parent: a}, 0
		src := build(below)
		k.dropped = func() { held-- }
		in := stream(engine.New(func(s *engine.Scope, out engine.Sink[int]) {
			if e.retries {
				assert.Zero(t, below.n.Load(), "%s: attempts overlap", e.name)
			}
			engine.Source[int](probe(t, below, src)).Into(s, engine.Sink[int]{End: out.End, Next: func(v int) {
				if e.holds > 0 {
					if held++; held > e.holds {
						t.Errorf("%s holds %d values", e.name, held)
					}
				}
				out.Next(v)
			}})
		}))
		applied := engine.Source[int](probe(t, a, e.apply(k, in)))
		return stream(engine.New(func(s *engine.Scope, out engine.Sink[int]) {
			applied.Attach(s.Child(), func(v int) {
				if e.holds > 0 {
					held--
				}
				out.Next(v)
			}, func(err error) {
				if e.holds > 0 && !isPanic(err) {
					assert.Zero(t, held, "%s lost values that it had accepted", e.name)
				}
				out.End(err)
			})
		}))
	})
}
