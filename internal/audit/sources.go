package audit

import (
	"context"
	"time"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/sched"
)

// script is what a source plays: 1…n, and then its end.
type script struct {
	n       int
	err     error
	endless bool // in place of the end, it waits for a drain
}

// sourceKind is a way to play a script.
type sourceKind struct {
	name string
	play func(tr *trial, a *Activity, sc script) Stream
}

var (
	synchronous = sourceKind{"a synchronous source", func(tr *trial, _ *Activity, sc script) Stream { return tr.onQueue(sc, 0) }}
	timed       = sourceKind{"a timed source", func(tr *trial, _ *Activity, sc script) Stream { return tr.onQueue(sc, tick) }}
	fast        = sourceKind{"a source that gives 100 values in each microsecond", func(tr *trial, _ *Activity, sc script) Stream { return tr.onQueue(sc, 5) }}
	sourceKinds = []sourceKind{synchronous, timed, {"a source with a goroutine", (*trial).onGoroutine}}
)

// onQueue plays value v at 2v units, and the end one unit after the last, in whole microseconds.
func (tr *trial) onQueue(sc script, unit time.Duration) Stream {
	return engine.New(func(s *engine.Scope, out engine.Sink[int]) {
		if s.Scheduler() != sched.Scheduler(tr.clock) {
			tidy.broken(tr, "it subscribes to its source with a context that does not come from its own subscription")
		}
		var pump engine.Pump
		timer, start, sent := s.NewTimer(pump.Wake), time.Now(), 0
		pump.Start(s, func() {
			for !s.Drains(engine.Finite) {
				wait := (time.Duration(min(2*sent+2, 2*sc.n+1)) * unit).Truncate(time.Microsecond) - time.Since(start)
				switch {
				case wait > 0:
					timer.Set(wait)
					return
				case sent == sc.n && sc.endless, !pump.Next():
					return
				case sent == sc.n:
					out.End(sc.err)
					return
				}
				sent++
				tr.callback()
				before := time.Now()
				out.Next(sent)
				if took := time.Since(before); took > 0 {
					quick.broken(tr, "it took %v over one value; wait with Stage.After, or work in MapConcurrent", took)
				}
			}
			out.End(nil)
		})
		s.OnDrain(pump.Wake)
	})
}

// onGoroutine plays a value each tick, and takes another tick to leave.
func (tr *trial) onGoroutine(a *Activity, sc script) Stream {
	produce := func(ctx context.Context, emit func(int) error) error {
		defer a.Begin()()
		defer sched.Sleep(context.WithoutCancel(ctx), tr.clock, tick)
		for v := 1; v <= sc.n; v++ {
			sched.Sleep(ctx, tr.clock, tick)
			tr.callback()
			if emit(v) != nil {
				break
			}
		}
		if ctx.Err() != nil {
			return nil
		}
		return sc.err
	}
	return engine.New(func(s *engine.Scope, out engine.Sink[int]) { engine.Produce(s, out, engine.Live, produce) })
}

// observed notes in the trial what becomes of src.
func (tr *trial) observed(src Stream) Stream {
	return engine.New(func(s *engine.Scope, out engine.Sink[int]) {
		tr.subscriptions.Add(1)
		src.Into(s, engine.Sink[int]{
			Next: func(v int) {
				tr.taken.Add(1)
				tr.deliveredByThen.Store(tr.delivered.Load())
				out.Next(v)
			},
			End: func(err error) {
				tr.sourceFailed.Store(err != nil && !s.Stopped())
				out.End(err)
			},
		})
	})
}
