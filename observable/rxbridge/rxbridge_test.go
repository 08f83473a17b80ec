package rxbridge_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/reactivex/rxgo/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/observable/rxbridge"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/testutil"
)

var errBoom = errors.New("boom")

func ExampleFrom() {
	words := rxbridge.From[string](func(context.Context) rxgo.Observable { return rxgo.Just("a", "b")() })
	fmt.Println(words.ToSlice(context.Background()))
	// Output: [a b] <nil>
}

func ExampleTo() {
	fmt.Println(rxbridge.To(context.Background(), observable.Range(1, 4)).Skip(2).ToSlice(0))
	// Output: [3 4] <nil>
}

func sending(items ...rxgo.Item) func(context.Context) rxgo.Observable {
	return func(context.Context) rxgo.Observable {
		return rxgo.Create([]rxgo.Producer{func(_ context.Context, next chan<- rxgo.Item) {
			for _, item := range items {
				next <- item // deaf to the context, so only draining frees it
			}
		}})
	}
}

func TestFirstErrorItemEndsTheStream(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		src := rxbridge.From[int](sending(rxgo.Of(1), rxgo.Error(errBoom), rxgo.Of(2), rxgo.Of(3)))
		testutil.Record(h, src).ExpectOf("(1#)", testutil.Legend[int]{Err: errBoom})
	})
}

func TestItemTypes(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		_, err := rxbridge.From[int](sending(rxgo.Of("1"))).ToSlice(h.Context())
		assert.EqualError(t, err, "rxbridge: got an item of type string, want int")
		_, err = rxbridge.From[int](sending(rxgo.Of(nil))).ToSlice(h.Context())
		assert.EqualError(t, err, "rxbridge: got an item of type <nil>, want int")

		values := []any{nil, []int{1, 2}, errBoom}
		there := func(ctx context.Context) rxgo.Observable { return rxbridge.To(ctx, observable.FromSlice(values)) }
		back, err := rxbridge.From[any](there).ToSlice(h.Context())
		require.NoError(t, err)
		assert.Equal(t, values, back)
	})
}

func TestLeavingStopsRxGo(t *testing.T) {
	for _, build := range []func(context.Context) rxgo.Observable{
		func(context.Context) rxgo.Observable { return rxgo.Range(0, math.MaxInt32) },
		func(ctx context.Context) rxgo.Observable {
			return rxgo.Interval(rxgo.WithDuration(time.Millisecond), rxgo.WithContext(ctx))
		},
	} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			got, err := operators.Take(rxbridge.From[int](build), 2).ToSlice(h.Context())
			require.NoError(t, err)
			assert.Equal(t, []int{0, 1}, got)
		})
	}
}

func TestDrainDeliversEveryItemThatWasReceived(t *testing.T) {
	testutil.Explore(t, 50, func(_ *testing.T, h *testutil.Harness) {
		src := rxbridge.From[int](sending(rxgo.Of(1), rxgo.Of(2), rxgo.Of(3), rxgo.Error(errBoom), rxgo.Of(4)))
		slow := operators.ConcatMap(src, func(v int) observable.Observable[int] {
			return operators.Delay(observable.Just(v), time.Second)
		})
		testutil.Record(h, operators.DrainOn(slow, observable.Timer(time.Millisecond))).Expect("1s 1 999ms 2 999ms (3|)")
	})
}

func TestDrainCompletesALiveChain(t *testing.T) {
	testutil.Explore(t, 50, func(_ *testing.T, h *testutil.Harness) {
		src := rxbridge.From[int](func(ctx context.Context) rxgo.Observable {
			return rxgo.Interval(rxgo.WithDuration(2*time.Millisecond), rxgo.WithContext(ctx))
		})
		testutil.Record(h, operators.DrainOn(src, observable.Timer(5*time.Millisecond))).Expect("--0-1|")
	})
}

func TestDrainThatRacesASenderLosesNothing(t *testing.T) {
	for range 200 {
		stop, sent := make(chan struct{}), make(chan int, 1)
		src := rxbridge.From[int](func(ctx context.Context) rxgo.Observable {
			return rxgo.Create([]rxgo.Producer{func(_ context.Context, next chan<- rxgo.Item) {
				n := 0
				for rxgo.Of(n).SendContext(ctx, next) {
					n++
					if n == 10 {
						close(stop)
					}
				}
				sent <- n
			}})
		})
		got, err := operators.DrainOn(src, observable.FromChan(stop)).ToSlice(t.Context())
		require.NoError(t, err)
		require.Len(t, got, <-sent)
	}
}

type tenantKey struct{}

func TestStageKeepsItsOwnContext(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		own, cancel := context.WithTimeout(context.WithValue(context.Background(), tenantKey{}, "acme"), time.Hour)
		defer cancel()
		describe := func(ctx context.Context, _ any) (any, error) {
			deadline, _ := ctx.Deadline()
			return fmt.Sprint(ctx.Value(tenantKey{}), " ", time.Until(deadline)), nil
		}
		src := rxbridge.From[string](func(context.Context) rxgo.Observable {
			return rxgo.Range(0, math.MaxInt32).Map(describe, rxgo.WithContext(own)).Skip(1)
		})
		got, err := src.First(h.Context())
		require.NoError(t, err)
		assert.Equal(t, "acme 1h0m0s", got)
	})
}

// The harness fails this test if a goroutine stays behind.
func TestLeavingStopsAStageWhoseContextNeverEnds(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		_, err := rxbridge.From[int](func(context.Context) rxgo.Observable {
			return rxgo.Range(0, math.MaxInt32, rxgo.WithContext(context.Background()))
		}).First(h.Context())
		assert.NoError(t, err)
	})
}

func TestDeadlineOfAStageIsAnError(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		own, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		hang := func(ctx context.Context, _ any) (any, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		_, err := rxbridge.From[int](func(context.Context) rxgo.Observable {
			return rxgo.Range(0, 3).Map(hang, rxgo.WithContext(own)).Skip(1)
		}).ToSlice(h.Context())
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, time.Second, h.Elapsed())
	})
}

func TestInnerStreamMayEndItsOwnContext(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		got, err := rxbridge.From[int](func(context.Context) rxgo.Observable {
			return rxgo.Range(0, 3).FlatMap(func(item rxgo.Item) rxgo.Observable {
				time.Sleep(time.Second)
				own, cancel := context.WithCancel(context.Background())
				return rxgo.Defer([]rxgo.Producer{func(ctx context.Context, next chan<- rxgo.Item) {
					defer cancel()
					item.SendContext(ctx, next)
				}}, rxgo.WithContext(own))
			})
		}).ToSlice(h.Context())
		require.NoError(t, err)
		assert.Equal(t, []int{0, 1, 2}, got)
	})
}

func TestToIsColdAndKeepsPace(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		made := 0
		chain := rxbridge.To(h.Context(), operators.Tap(observable.Range(0, 100), func(int) { made++ }))
		h.Advance(0)
		assert.Zero(t, made)
		for range 2 {
			got, err := chain.ToSlice(0)
			require.NoError(t, err)
			assert.Len(t, got, 100)
		}
		assert.Zero(t, h.Elapsed(), "a quick observer costs no time")
		chain.Observe()
		h.Advance(time.Second)
		assert.Equal(t, 200+17, made)
	})
}

// The harness fails this test if a goroutine stays behind for an observer that left.
func TestCancellationReachesASlowObserver(t *testing.T) {
	for pace, options := range map[time.Duration][]rxgo.Option{time.Hour: nil, 4 * time.Second: {rxgo.WithBufferedChannel(0)}} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			ctx, cancel := context.WithTimeout(h.Context(), time.Second)
			defer cancel()
			chain := rxbridge.To(ctx, observable.Range(0, math.MaxInt))
			chain.Observe(options...)
			var last rxgo.Item
			for last = range chain.Observe(options...) {
				time.Sleep(pace)
			}
			assert.ErrorIs(t, last.E, context.DeadlineExceeded)
		})
	}
}

func TestObserversDeadlineIsReportedAsOne(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		last := <-rxbridge.To(h.Context(), observable.Never[int]()).Observe(rxgo.WithContext(ctx))
		assert.ErrorIs(t, last.E, context.DeadlineExceeded)
	})
}

func TestObserversContextStopsTheSource(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		src := testutil.Marbles(h, "a")
		ctx, cancel := context.WithTimeout(context.Background(), 3*time.Millisecond)
		defer cancel()
		rxbridge.To(h.Context(), src.Observable()).Observe(rxgo.WithContext(ctx))
		src.ExpectSubscriptions("^--!")
	})
}
