package contract

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/internal/virtual"
	"github.com/rebound-go/rebound/observable"
	op "github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/testutil"
)

const (
	tick   = time.Second
	values = 4
	ages   = 1000 * tick
)

// A sourceKind plays 1…n, and then ends with err.
type sourceKind func(h *testutil.Harness, a *activity, n int, err error) stream

var sourceKinds = map[string]sourceKind{
	"synchronous": func(_ *testutil.Harness, _ *activity, n int, err error) stream {
		if err != nil {
			return op.Concat(observable.Range(1, n), observable.Fail[int](err))
		}
		return observable.Range(1, n)
	},
	"timed": func(h *testutil.Harness, _ *activity, n int, err error) stream {
		var script []testutil.Event[int]
		for v := 1; v <= n; v++ {
			script = append(script, testutil.Next(time.Duration(2*v)*tick, v))
		}
		return testutil.Cold(h, append(script, testutil.Event[int]{At: time.Duration(2*n+1) * tick, Err: err, Done: true})...).Observable()
	},
	"goroutine": func(_ *testutil.Harness, a *activity, n int, err error) stream {
		return observable.Create(func(ctx context.Context, emit func(int) error) error {
			defer a.begin()()
			defer sleep(context.WithoutCancel(ctx), tick) // It is slow to leave.
			for v := 1; v <= n; v++ {
				sleep(ctx, tick)
				if err := emit(v); err != nil {
					return err
				}
			}
			return err
		})
	},
}

// trial is one entry on one kind of source, in one harness.
type trial struct {
	*testing.T
	h      *testutil.Harness
	entry  entry
	kind   sourceKind
	all    activity
	calls  atomic.Int64
	onCall func(n int64)
}

func (tr *trial) stream(n int, err error) stream {
	call := func() {
		if n := tr.calls.Add(1); tr.onCall != nil {
			tr.onCall(n)
		}
	}
	k := kit{tick: tick, callback: call, other: func() stream {
		return probe(tr.T, &tr.all, tr.kind(tr.h, &tr.all, 3, nil))
	}, block: func(ctx context.Context) error {
		defer tr.all.begin()()
		call()
		sleep(ctx, tick)
		return nil
	}}
	return audited(tr.T, tr.entry, k, &tr.all, func(a *activity) stream { return tr.kind(tr.h, a, n, err) })
}

// finish runs rec to its end, checks that there is one and that nothing is left,
// and returns the values and the end.
func (tr *trial) finish(rec *testutil.Recorder[int]) ([]int, testutil.Event[int]) {
	tr.h.Advance(ages)
	events := rec.Events()
	require.NotEmpty(tr, events)
	values, end := []int{}, events[len(events)-1]
	require.True(tr, end.Done, "the stream did not end")
	for _, e := range events[:len(events)-1] {
		require.False(tr, e.Done, "an event came after the end")
		values = append(values, e.Value)
	}
	tr.assertIdle()
	return values, end
}

func (tr *trial) assertIdle() {
	assert.Zero(tr, tr.all.n.Load(), "sources or goroutines are still running")
	assert.Empty(tr, sched.From(tr.h.Context()).(*virtual.Scheduler).Timers(), "timers are still set")
}

// outcome is an undisturbed run.
type outcome struct {
	values []int
	end    testutil.Event[int]
	calls  int64
}

func forEveryOperator(t *testing.T, test func(run func(func(*trial)), normal outcome)) {
	for _, e := range catalogue {
		for name, kind := range sourceKinds {
			t.Run(e.name+"/"+name, func(t *testing.T) {
				run := func(body func(*trial)) {
					testutil.Run(t, func(t *testing.T, h *testutil.Harness) { body(&trial{T: t, h: h, entry: e, kind: kind}) })
				}
				var normal outcome
				run(func(tr *trial) {
					normal.values, normal.end = tr.finish(testutil.Record(tr.h, tr.stream(values, nil)))
					normal.calls = tr.calls.Load()
				})
				test(run, normal)
			})
		}
	}
}

func TestEachSubscriptionStartsAfresh(t *testing.T) {
	forEveryOperator(t, func(run func(func(*trial)), normal outcome) {
		run(func(tr *trial) {
			// Not audited, which would build the operator anew for each subscription.
			k := kit{tick: tick, callback: func() { tr.calls.Add(1) }, dropped: func() {},
				block: func(ctx context.Context) error { sleep(ctx, tick); return nil },
				other: func() stream { return tr.kind(tr.h, &tr.all, 3, nil) }}
			src := tr.entry.apply(k, tr.kind(tr.h, &tr.all, values, nil))
			tr.h.Advance(ages)
			first, second := testutil.Record(tr.h, src), testutil.Record(tr.h, src)
			assert.Zero(tr, tr.calls.Load(), "user code ran while building or subscribing")
			a, _ := tr.finish(first)
			b, _ := tr.finish(second)
			c, _ := tr.finish(testutil.Record(tr.h, src))
			assert.Equal(tr, a, b)
			assert.Equal(tr, a, c)
			assert.ElementsMatch(tr, normal.values, a)
		})
	})
}

func TestCancelAtEveryInstant(t *testing.T) {
	forEveryOperator(t, func(run func(func(*trial)), normal outcome) {
		for at := time.Duration(0); at < normal.end.At; at += tick / 2 {
			run(func(tr *trial) {
				rec := testutil.Record(tr.h, tr.stream(values, nil))
				tr.h.Advance(at)
				before := len(rec.Events())
				rec.Cancel()
				got, end := tr.finish(rec)
				assert.Equal(tr, append([]int{}, normal.values[:before]...), got)
				assert.LessOrEqual(tr, end.At, at+tick, "the end is late")
				// A stream that was only waiting for its goroutines keeps its own end.
				if before < len(normal.values) || at+tick < normal.end.At {
					assert.ErrorIs(tr, end.Err, context.Canceled)
				}
			})
		}
	})
}

func TestCancelFromEveryValue(t *testing.T) {
	forEveryOperator(t, func(run func(func(*trial)), normal outcome) {
		for n := 1; n <= len(normal.values); n++ {
			run(func(tr *trial) {
				var got []int
				var sub *observable.Subscription
				sub = tr.stream(values, nil).Subscribe(tr.h.Context(), func(v int) {
					if got = append(got, v); len(got) == n {
						sub.Cancel()
					}
				})
				<-sub.Done()
				assert.Equal(tr, normal.values[:n], got)
				assert.ErrorIs(tr, sub.Err(), context.Canceled)
				tr.assertIdle()
			})
		}
	})
}

// The audit of each entry checks that it delivers all that it holds.
func TestDrainAtEveryInstant(t *testing.T) {
	forEveryOperator(t, func(run func(func(*trial)), normal outcome) {
		for at := time.Duration(0); at < normal.end.At; at += tick / 2 {
			run(func(tr *trial) {
				_, end := tr.finish(testutil.Record(tr.h, op.DrainOn(tr.stream(values, nil), observable.Timer(at))))
				if normal.end.Err == nil {
					assert.NoError(tr, end.Err, "drained at %v", at)
				}
				assert.LessOrEqual(tr, end.At, normal.end.At+3*tick, "drained at %v", at)
			})
		}
	})
}

func TestSourceFailsAtEveryStep(t *testing.T) {
	forEveryOperator(t, func(run func(func(*trial)), _ outcome) {
		for n := range values + 1 {
			run(func(tr *trial) {
				_, end := tr.finish(testutil.Record(tr.h, tr.stream(n, errSource)))
				if !tr.entry.shields || end.Err != nil {
					assert.ErrorIs(tr, end.Err, errSource)
				}
			})
		}
	})
}

func TestPauseAtEveryInstant(t *testing.T) {
	forEveryOperator(t, func(run func(func(*trial)), normal outcome) {
		for at := -tick / 2; at <= normal.end.At; at += tick / 2 {
			run(func(tr *trial) {
				rec := testutil.Record(tr.h, tr.stream(values, nil))
				if at >= 0 {
					tr.h.Advance(at)
				}
				rec.Pause()
				before := len(rec.Events())
				tr.h.Advance(100 * tick)
				for _, e := range rec.Events()[before:] {
					assert.True(tr, e.Done, "a value came while paused")
				}
				rec.Resume()
				got, end := tr.finish(rec)
				assert.Equal(tr, normal.end.Err != nil, end.Err != nil, "the end is %v", end)
				if !tr.entry.timed {
					assert.Equal(tr, normal.values, got)
				}
			})
		}
	})
}

func TestPanicInEveryCallback(t *testing.T) {
	forEveryOperator(t, func(run func(func(*trial)), normal outcome) {
		for fatal := int64(1); fatal <= normal.calls; fatal++ {
			for _, crash := range []func(){func() { panic(errors.ErrUnsupported) }, runtime.Goexit} {
				run(func(tr *trial) {
					tr.onCall = func(n int64) {
						if n == fatal {
							crash()
						}
					}
					// Catch must not see the panic.
					guarded := op.Catch(tr.stream(values, nil), func(error) stream { return observable.Fail[int](errFlaky) })
					_, end := tr.finish(testutil.Record(tr.h, guarded))
					assert.True(tr, isPanic(end.Err), "call %d: the end is %v", fatal, end)
				})
			}
		}
	})
}

func TestSlowConsumerBoundsAFastSource(t *testing.T) {
	const total, bound = 20_000, 1100
	for _, e := range catalogue {
		t.Run(e.name, func(t *testing.T) {
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
				made, dropped := 0, 0
				fast := op.Tap(observable.Range(0, total), func(int) { made++ })
				k := kit{tick: tick, callback: func() {}, dropped: func() { dropped++ },
					block: func(context.Context) error { return nil },
					other: func() stream { return observable.Range(0, 3) }}
				rec := testutil.Record(h, e.apply(k, fast))
				rec.Pause()
				h.Advance(ages)
				assert.LessOrEqual(t, made-dropped, bound)
			})
		})
	}
}
