package audit

import (
	"sync/atomic"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fault"
)

// Activity counts the open subscriptions and running goroutines of part of a
// pipeline, and adds them to those of the parts around it.
type Activity struct {
	parent *Activity
	n      atomic.Int64
}

// Begin counts one more, until the result is called.
func (a *Activity) Begin() (end func()) {
	a.add(1)
	return func() { a.add(-1) }
}

// Count returns how many have begun and not ended.
func (a *Activity) Count() int64 { return a.n.Load() }

func (a *Activity) add(n int64) {
	for ; a != nil; a = a.parent {
		a.n.Add(n)
	}
}

// Probe passes src on, and checks that it keeps the protocol between stages. Its
// plain variables let the race detector check that delivery is serial.
func Probe(r Reporter, a *Activity, src Stream) Stream {
	return engine.New(func(s *engine.Scope, out engine.Sink[int]) {
		delivering, over := false, false
		end := a.Begin()
		s.OnStop(func() {
			over = true
			end()
		})
		src.Attach(s.Child(), func(v int) {
			switch {
			case !s.OnQueue():
				serial.broken(r, "a value came from outside the subscription's queue; use Stage.After in place of a goroutine or a timer of your own")
				return
			case delivering || over:
				serial.broken(r, "a value came during another, or after the end")
			case !s.Ready() && !s.Stopped():
				bounded.broken(r, "a value came while the consumer was paused")
			}
			delivering = true
			defer func() { delivering = false }()
			out.Next(v)
		}, func(err error) {
			over = true
			out.End(err)
		})
	})
}

// Audited applies an operator to a source, between probes, and checks its claims. Both
// are built for each subscription, and the source gets an activity of its own.
func Audited(r Reporter, a *Activity, claims Claims, source func(*Activity) Stream, apply func(src Stream, dropped func()) Stream) Stream {
	return engine.Deferred(func(s *engine.Scope, out engine.Sink[int]) {
		var held atomic.Int64
		below := &Activity{parent: a}
		src := Probe(r, below, source(below))
		in := engine.New(func(s *engine.Scope, out engine.Sink[int]) {
			if claims.Retries && below.Count() > 0 {
				tidy.broken(r, "its attempts overlap")
			}
			src.Into(s, engine.Sink[int]{End: out.End, Next: func(v int) {
				n := held.Add(1)
				if claims.Holds > 0 && n > int64(claims.Holds) {
					bounded.broken(r, "it holds %d values", n)
				}
				out.Next(v)
			}})
		})
		applied := Probe(r, a, apply(in, func() { held.Add(-1) }))
		applied.Attach(s.Child(), func(v int) {
			held.Add(-1)
			out.Next(v)
		}, func(err error) {
			n := held.Load()
			if claims.Holds > 0 && !fault.IsPanic(err) && (n > 0 || n < 0 && !claims.Shields) {
				lossless.broken(r, "it passes on one value for each that it takes, but it ended with %d undelivered", n)
			}
			out.End(err)
		})
	})
}
