package flow_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/internal/testkit"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/consumer/consumertest"
	"github.com/rebound-go/rebound/retry/flow"
	"github.com/rebound-go/rebound/testutil"
)

type (
	message = consumertest.Message[int]
	broker  = consumertest.Broker[int]
	options = flow.Options[message]
	stage   = flow.Stage[int]
)

const s = time.Second

var (
	errBad = errors.New("bad")
	once   = retry.Policy{}
	hourly = retry.Forever().WithBackoff(backoff.Constant(time.Hour))
)

// rig is a broker, and a journal of what the stages did.
type rig struct {
	*testing.T
	*broker
	h     *testutil.Harness
	isLog bool

	mu      sync.Mutex
	journal []string
}

func onBothKinds(t *testing.T, test func(*rig)) {
	onLog(t, 1, test)
	t.Run("queue", func(t *testing.T) {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			test(&rig{T: t, h: h, broker: consumertest.NewQueue[int](consumertest.QueueOptions{})})
		})
	})
}

func onLog(t *testing.T, partitions int, test func(*rig)) {
	t.Run("log", func(t *testing.T) {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			test(&rig{T: t, h: h, isLog: true, broker: consumertest.NewLog[int](consumertest.LogOptions{Partitions: partitions})})
		})
	})
}

// values begins a flow of the messages' values, which takes one stage.
func (r *rig) values(opts options) flow.Flow[int] {
	return flow.Map(flow.From(r.Source(), opts), func(m message) int { return m.Value })
}

func (r *rig) note(what any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.journal = append(r.journal, fmt.Sprint(what, " at ", r.h.Elapsed()))
}

func (r *rig) noted() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.journal)
}

// noting is a handler that takes d, and fails for the bad values.
func (r *rig) noting(name string, d time.Duration, bad ...int) func(context.Context, int) (int, error) {
	return func(_ context.Context, v int) (int, error) {
		r.note(fmt.Sprint(name, v))
		time.Sleep(d)
		return v, map[bool]error{true: errBad}[slices.Contains(bad, v)]
	}
}

func notingBatches[T any](r *rig) func(context.Context, []T) error {
	return func(_ context.Context, batch []T) error { r.note(batch); return nil }
}

// start runs a flow until the test ends, or the result is called.
func start[T any](r *rig, f flow.Flow[T]) (wait func() error, cancel func()) {
	ctx, cancel := context.WithCancel(r.h.Context())
	done := make(chan error, 1)
	go func() { done <- f.Run(ctx) }()
	r.h.Advance(0)
	return func() error { return <-done }, cancel
}

func (r *rig) unfinished() (values []int) {
	for _, m := range r.Unfinished() {
		values = append(values, m.Value)
	}
	return values
}

func (r *rig) letters() (letters []string) {
	for _, l := range r.DeadLetters() {
		letters = append(letters, fmt.Sprint(l.Value, ": ", l.Err))
	}
	return letters
}

func byKey(m message) string { return m.Key }

func twins(v int) []int { return []int{10 * v, 10*v + 1} }

func TestMessageIsFinishedWhenNothingMadeFromItRemains(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		r.Publish("", 1)
		start(r, flow.Each(flow.FlatMap(r.values(options{}), twins), once, stage{}, r.noting("", time.Minute)))
		r.h.Advance(119 * s)
		assert.Equal(r, []int{1}, r.unfinished())
		r.h.Advance(3 * s)
		assert.Empty(r, r.unfinished())
	})
}

func TestMessageThatIsDroppedOrSkippedIsFinished(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		r.Publish("", 1, 2, 3)
		var monitor retry.Monitor
		kept := flow.Filter(r.values(options{Monitor: &monitor}), func(v int) bool { return v > 1 })
		some := flow.FlatMap(kept, func(v int) []int { return make([]int, v-2) })
		skipped := flow.Each(some, once, stage{}, func(context.Context, int) (int, error) { return 7, retry.ErrSkip })
		start(r, flow.Each(skipped, once, stage{}, r.noting("", 0)))
		r.h.Advance(2 * s)
		assert.Equal(r, []string{"7 at 0s"}, r.noted())
		assert.Empty(r, r.unfinished())
		assert.Equal(r, retry.Snapshot{Succeeded: 3}, monitor.Snapshot())
	})
}

func TestMistakes(t *testing.T) {
	b := consumertest.NewQueue[int](consumertest.QueueOptions{})
	r, ctx, key := &rig{broker: b}, t.Context(), strconv.Itoa
	sunk := func(f flow.Flow[int]) flow.Flow[int] { return flow.Each(f, once, stage{}, r.noting("", 0)) }
	testkit.Mistakes(t, map[string]func(){
		"flow.From: src is the zero":       func() { flow.From(consumer.Source[int]{}, flow.Options[int]{}) },
		"flow.From: MaxPending":            func() { r.values(options{MaxPending: -1}) },
		"flow.Each: f is the zero Flow":    func() { sunk(flow.Flow[int]{}) },
		"Run: the receiver is the zero":    func() { _ = flow.Flow[int]{}.Run(ctx) },
		"flow.Each: f has been extended":   func() { f := r.values(options{}); sunk(f); sunk(f) },
		"would leave out the later stages": func() { f := sunk(r.values(options{})); sunk(f); _ = f.Run(ctx) },
		"the last stage is Map":            func() { _ = r.values(options{}).Run(ctx) },
		"FlatMap must not come before":     func() { _ = sunk(flow.FlatMap(r.values(options{Parking: b.Parking()}), twins)).Run(ctx) },
		"flow.Gather: maxWait must be":     func() { flow.Gather(r.values(options{}), key, 1, 0) },
		"flow.EachBatch: maxWait must be":  func() { flow.EachBatch(r.values(options{}), once, stage{}, 1, 0, notingBatches[int](r)) },
		"flow.Each: Workers":               func() { flow.Each(r.values(options{}), once, stage{Workers: -1}, r.noting("", 0)) },
		"or run already": func() {
			f := sunk(r.values(options{}))
			ended, cancel := context.WithCancel(ctx)
			cancel()
			require.ErrorIs(t, f.Run(ended), context.Canceled)
			require.ErrorIs(t, f.Run(ended), context.Canceled)
			sunk(f)
		},
	})
}

func TestStagesOverlapAndKeepAKeysOrder(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		r.Publish("k", 1, 2)
		first := flow.Each(r.values(options{Key: byKey}), once, stage{Workers: 4}, r.noting("a", s))
		start(r, flow.Each(flow.FlatMap(first, twins), once, stage{Workers: 4}, r.noting("b", 5*s)))
		r.h.Advance(time.Minute)
		assert.ElementsMatch(r, []string{"a1 at 0s", "a2 at 1s", "b10 at 1s", "b11 at 1s", "b20 at 6s", "b21 at 6s"}, r.noted())
	})
}

func TestDefaultKeyIsTheMessagesOwnOnALog(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		r.Publish("k", 1, 2)
		r.Publish("", 3, 4)
		start(r, flow.Each(r.values(options{}), once, stage{Workers: 4}, r.noting("", s)))
		r.h.Advance(time.Minute)
		assert.ElementsMatch(r, []string{"1 at 0s", map[bool]string{true: "2 at 1s", false: "2 at 0s"}[r.isLog], "3 at 0s", "4 at 0s"}, r.noted())
	})
}

func TestNewKeyHasEachValueCountAlone(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		r.Publish("k", 1, 2)
		byTens := stage{Key: func(v int) string { return strconv.Itoa(v / 10) }}
		start(r, flow.EachBatch(flow.FlatMap(r.values(options{Key: byKey}), twins), once, byTens, 9, s, notingBatches[int](r)))
		r.h.Advance(time.Minute)
		assert.Equal(r, []string{"[10 20] at 1s", "[11 21] at 1s"}, r.noted())
	})
}

func TestGatherEmitsAKeysValuesAtSizeOrAfterMaxWait(t *testing.T) {
	parity := func(v int) string { return strconv.Itoa(v % 2) }
	sink := func(r *rig) flow.Flow[[]int] {
		return flow.Each(flow.Gather(r.values(options{}), parity, 3, 5*s), once, flow.Stage[[]int]{}, func(_ context.Context, group []int) ([]int, error) {
			r.note(group)
			return group, nil
		})
	}
	onBothKinds(t, func(r *rig) {
		r.Publish("", 1, 2, 3, 4, 5, 7)
		start(r, sink(r))
		r.h.Advance(time.Minute)
		assert.Equal(r, []string{"[1 3 5] at 0s", "[2 4] at 5s", "[7] at 5s"}, r.noted())
	})
	onLog(t, 2, func(r *rig) {
		r.Publish("", 1, 3, 5, 7)
		start(r, sink(r))
		r.h.Advance(time.Minute)
		assert.ElementsMatch(r, []string{"[1 5] at 5s", "[3 7] at 5s"}, r.noted(), "a group is of one partition")
	})
}

func TestMessageIsDeadLetteredOnceAndItsSiblingsGoOn(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		r.Publish("", 1, 2, 3, 4)
		var monitor retry.Monitor
		decoded := flow.TryMap(r.values(options{DeadLetter: r.DeadLetter, Monitor: &monitor}), func(v int) (int, error) { return v, map[int]error{3: errBad}[v] })
		split := flow.FlatMap(decoded, func(v int) []int { return [][]int{1: twins(1), 2: twins(2)}[v] })
		start(r, flow.Each(split, once, stage{Workers: 4}, r.noting("", s, 10, 11, 20)))
		r.h.Advance(time.Minute)
		assert.ElementsMatch(r, []string{
			"1: stage 4 (Each): retries exhausted after 1 attempt: bad", "2: stage 4 (Each): retries exhausted after 1 attempt: bad",
			"3: stage 2 (TryMap): bad", "4: stage 3 (FlatMap): panic: runtime error: index out of range [4] with length 3",
		}, r.letters())
		assert.Contains(r, r.noted(), "21 at 0s")
		assert.Empty(r, r.unfinished())
		assert.Equal(r, retry.Snapshot{GaveUp: 4}, monitor.Snapshot())
	})
}

func TestBadGroupDeadLettersAllItsMessages(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		r.Publish("", 1, 2)
		groups := flow.Gather(flow.FlatMap(r.values(options{DeadLetter: r.DeadLetter}), twins), func(int) string { return "" }, 4, s)
		start(r, flow.EachBatch(groups, once, flow.Stage[[]int]{}, 1, s, func(context.Context, [][]int) error { return retry.Permanent(errBad) }))
		r.h.Advance(time.Minute)
		assert.Equal(r, []string{"1: stage 4 (EachBatch): bad", "2: stage 4 (EachBatch): bad"}, r.letters())
	})
}

func TestKeysNextMessageWaitsForTheLetter(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		r.Publish("k", 1, 2)
		slow := func(context.Context, message, error) error { time.Sleep(10 * s); return nil }
		logged := once.OnGiveUp(func(_ context.Context, e retry.Event) { r.note(e.Err) })
		decoded := flow.TryMap(r.values(options{Key: byKey, DeadLetter: slow}), func(v int) (int, error) { return v, map[int]error{1: errBad}[v] })
		start(r, flow.Each(decoded, logged, stage{Workers: 2}, r.noting("", 0)))
		r.h.Advance(time.Minute)
		assert.Equal(r, []string{"stage 2 (TryMap): bad at 0s", "2 at 10s"}, r.noted())
	})
}

func TestWithNoLetterEveryStageIsCancelled(t *testing.T) {
	for want, deadLetter := range map[string]func(context.Context, message, error) error{
		"stays unacknowledged, since there is no DeadLetter: stage 3 (Each):": nil,
		"the store is full": func(context.Context, message, error) error { return errors.New("the store is full") },
	} {
		onBothKinds(t, func(r *rig) {
			r.Publish("", 1, 2)
			first := flow.Each(r.values(options{DeadLetter: deadLetter}), once, stage{Workers: 2}, func(ctx context.Context, v int) (int, error) {
				if v == 2 {
					<-ctx.Done()
				}
				return v, ctx.Err()
			})
			err := flow.Each(first, once, stage{}, r.noting("", 0, 1)).Run(r.h.Context())
			assert.ErrorContains(r, err, want)
			assert.ErrorIs(r, err, errBad)
			assert.Equal(r, []int{1, 2}, r.unfinished())
		})
	}
}

func TestOnlyTheFirstHandlerParks(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		r.Publish("", 1)
		var monitor retry.Monitor
		second := func(ctx context.Context, v int) (int, error) {
			r.note(retry.AttemptFrom(ctx).Number)
			return v, map[int]error{1: errBad}[retry.AttemptFrom(ctx).Number]
		}
		start(r, flow.Each(flow.Each(r.values(options{Parking: r.Parking(), Monitor: &monitor}), hourly, stage{}, second), hourly, stage{}, second))
		r.h.Advance(3 * time.Hour)
		assert.Equal(r, []string{"1 at 0s", "2 at 1h0m0s", "1 at 1h0m0s", "2 at 2h0m0s"}, r.noted())
		assert.Equal(r, retry.Snapshot{Parked: 1, Succeeded: 1}, monitor.Snapshot())
	})
}

func TestStopFlushesAndLeavesWhatWouldWait(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		r.Publish("a", 1)
		r.Publish("b", 2, 3)
		stop := make(chan struct{})
		first := flow.Each(r.values(options{Key: byKey, Stop: stop}), once, stage{}, r.noting("a", s))
		second := flow.Each(first, hourly, stage{}, r.noting("b", 0, 2))
		groups := flow.Gather(second, strconv.Itoa, 9, time.Hour)
		wait, _ := start(r, flow.EachBatch(groups, once, flow.Stage[[]int]{}, 9, time.Hour, notingBatches[[]int](r)))
		r.h.Advance(10 * s)
		close(stop)
		require.NoError(r, wait())
		assert.Equal(r, 10*s, r.h.Elapsed())
		assert.Contains(r, r.noted(), "[[1]] at 10s")
		assert.NotContains(r, fmt.Sprint(r.noted()), "b3")
		assert.Equal(r, []int{2, 3}, r.unfinished())
	})
}

func TestOnlyASuccessInTheLastStageOutlivesACancellation(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		r.Publish("", 1, 2)
		wait, cancel := start(r, flow.Each(flow.Each(r.values(options{}), once, stage{}, r.noting("a", 2*s)), once, stage{}, r.noting("b", 2*s)))
		r.h.Advance(3 * s)
		cancel()
		require.ErrorIs(r, wait(), context.Canceled)
		assert.Equal(r, 4*s, r.h.Elapsed())
		assert.Equal(r, []int{2}, r.unfinished())
	})
}

type traceKey struct{}

func TestContextReachesEveryHandlerBeforeAGather(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		r.Publish("", 1)
		opts := options{
			Context: func(ctx context.Context, m message) context.Context {
				return context.WithValue(ctx, traceKey{}, m.Value)
			},
			DeadLetter: func(ctx context.Context, _ message, _ error) error { r.note(ctx.Value(traceKey{})); return nil },
		}
		traced := func(ctx context.Context, v int) (int, error) { r.note(ctx.Value(traceKey{})); return v, nil }
		groups := flow.Gather(flow.Each(flow.Each(r.values(opts), once, stage{}, traced), once, stage{}, traced), strconv.Itoa, 1, s)
		start(r, flow.Each(groups, once, flow.Stage[[]int]{}, func(ctx context.Context, _ []int) (int, error) {
			r.note(ctx.Value(traceKey{}))
			return 0, errBad
		}))
		assert.Equal(r, []string{"1 at 0s", "1 at 0s", "<nil> at 0s", "1 at 0s"}, r.noted())
	})
}

func TestMonitorsCountMessagesAndValues(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		r.Publish("", 1)
		var messages, values retry.Monitor
		wait, cancel := start(r, flow.Each(flow.FlatMap(r.values(options{Monitor: &messages}), twins), once, stage{Monitor: &values}, r.noting("", time.Minute)))
		r.h.Advance(s)
		assert.Equal(r, retry.Snapshot{Running: 1, Oldest: s}, messages.Snapshot())
		assert.Equal(r, retry.Snapshot{Queued: 1, Running: 1, Oldest: s}, values.Snapshot())
		cancel()
		require.Error(r, wait())
		assert.Zero(r, messages.Snapshot())
		assert.Zero(r, values.Snapshot())
	})
}

func TestEachAttemptAtAMessageGetsItAsItFirstCame(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		type message = consumertest.Message[[]byte]
		b := consumertest.NewLog[[]byte](consumertest.LogOptions{})
		b.Publish("", []byte("a"))
		all := flow.Filter(flow.From(b.Source(), flow.Options[message]{}), func(message) bool { return true })
		err := flow.Each(all, retry.MaxRetries(2), flow.Stage[message]{}, func(_ context.Context, m message) (int, error) {
			assert.Equal(t, "a", string(m.Value))
			m.Value[0] = 'b'
			return 0, errBad
		}).Run(h.Context())
		assert.ErrorIs(t, err, retry.ErrExhausted)
	})
}
