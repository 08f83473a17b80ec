package retry_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/consumer/consumertest"
	"github.com/rebound-go/rebound/testutil"
)

// logbook has a logger's lines, without their times.
type logbook struct {
	mu    sync.Mutex
	lines []string
}

func (l *logbook) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, rest, _ := strings.Cut(strings.TrimSpace(string(line)), " ")
	l.lines = append(l.lines, rest)
	return len(line), nil
}

func (l *logbook) on(p retry.Policy) retry.Policy {
	return p.WithLogger(slog.New(slog.NewTextHandler(l, nil)))
}

func (l *logbook) all() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.lines)
}

// changes returns the lines that are not about one item.
func (l *logbook) changes() []string {
	return slices.DeleteFunc(l.all(), func(line string) bool { return strings.Contains(line, " attempt=") })
}

// failsUntil returns a handler for a service that is down until then.
func failsUntil[T any](h *testutil.Harness, back time.Duration) func(context.Context, T) (int, error) {
	return func(context.Context, T) (int, error) {
		if h.Elapsed() < back {
			return 0, errFlaky
		}
		return 0, nil
	}
}

// lockedParking refuses every item while it is locked, and forgets the others.
type lockedParking[T any] struct{ locked atomic.Bool }

var errParkingLocked = errors.New("locked")

func (p *lockedParking[T]) Park(context.Context, T, retry.Progress) error {
	if p.locked.Load() {
		return errParkingLocked
	}
	return nil
}

func (*lockedParking[T]) Progress(T) retry.Progress { return retry.Progress{} }

func TestMonitorFollowsItemsThroughTheirStates(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var m retry.Monitor
		assert.Zero(t, m.Snapshot())
		testutil.Record(h, retry.Each(observable.Range(0, 3), every(time.Minute, 1), options{Monitor: &m}, func(ctx context.Context, v int) (int, error) {
			time.Sleep(10 * s)
			if v == 1 || v == 0 && retry.AttemptFrom(ctx).Number == 1 {
				return 0, errFlaky
			}
			return v, nil
		}))
		for _, step := range []struct {
			at   time.Duration
			want retry.Snapshot
		}{
			{5 * s, retry.Snapshot{Queued: 2, Running: 1, Oldest: 5 * s}},
			{15 * s, retry.Snapshot{Queued: 1, Running: 1, Waiting: 1, Oldest: 15 * s}},
			{35 * s, retry.Snapshot{Waiting: 2, Succeeded: 1, Oldest: 35 * s}},
			{75 * s, retry.Snapshot{Running: 1, Waiting: 1, Succeeded: 1, Retries: 1, Oldest: 75 * s}},
			{95 * s, retry.Snapshot{Succeeded: 2, GaveUp: 1, Retries: 2}},
		} {
			h.Advance(step.at - h.Elapsed())
			assert.Equal(t, step.want, m.Snapshot(), "at %v", step.at)
		}
	})
}

func TestMonitorThatIsSharedAddsUpItsSubscriptions(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var m retry.Monitor
		stuck := retry.Each(observable.Range(0, 2), every(time.Hour, 1), options{Monitor: &m}, failing)
		first := testutil.Record(h, stuck)
		h.Advance(time.Minute)
		second := testutil.Record(h, stuck)
		h.Advance(s)
		assert.Equal(t, retry.Snapshot{Waiting: 4, Oldest: 61 * s}, m.Snapshot())
		first.Cancel()
		h.Advance(0)
		assert.Equal(t, retry.Snapshot{Waiting: 2, Oldest: s}, m.Snapshot())
		second.Cancel()
		h.Advance(0)
		assert.Zero(t, m.Snapshot())
	})
}

func TestMonitorCountsTheItemsOfABatch(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var m retry.Monitor
		testutil.Record(h, retry.EachBatch(observable.Range(0, 6), every(time.Minute, 1), options{Monitor: &m}, 4, 0, func(_ context.Context, batch []int) error {
			time.Sleep(10 * s)
			if slices.Contains(batch, 3) {
				return errFlaky
			}
			return nil
		}))
		h.Advance(s)
		assert.Equal(t, retry.Snapshot{Queued: 2, Running: 4, Oldest: s}, m.Snapshot())
		h.Advance(time.Hour)
		assert.Equal(t, retry.Snapshot{Succeeded: 5, GaveUp: 1, Retries: 1}, m.Snapshot())
	})
}

func TestMonitorIsEmptyOnceASubscriptionHasEnded(t *testing.T) {
	type results = observable.Observable[retry.Result[int, struct{}]]
	broken := operators.Map(observable.Timer(5*s), func(time.Time) int { panic("boom") })
	for name, end := range map[string]func(src observable.Observable[int], each func(observable.Observable[int]) results) results{
		"completion": func(src observable.Observable[int], each func(observable.Observable[int]) results) results {
			return each(src)
		},
		"early end": func(src observable.Observable[int], each func(observable.Observable[int]) results) results {
			return operators.TakeUntil(each(src), observable.Timer(5*s))
		},
		"drain": func(src observable.Observable[int], each func(observable.Observable[int]) results) results {
			return operators.DrainOn(each(src), observable.Timer(5*s))
		},
		"panic upstream": func(src observable.Observable[int], each func(observable.Observable[int]) results) results {
			return each(operators.Merge(src, broken))
		},
	} {
		t.Run(name, func(t *testing.T) {
			testutil.Explore(t, 5, func(t *testing.T, h *testutil.Harness) {
				var m retry.Monitor
				opts := options{Monitor: &m, Workers: 2, Key: func(v int) string { return strings.Repeat("k", v%7) }}
				sub := end(observable.Range(0, 30), func(src observable.Observable[int]) results {
					return retry.EachBatch(src, every(3*s, 1), opts, 3, 0, func(_ context.Context, batch []int) error {
						time.Sleep(2 * s)
						if slices.Contains(batch, 0) {
							return retry.BatchError{0: errFlaky}
						}
						return nil
					})
				}).Subscribe(h.Context(), func(retry.Result[int, struct{}]) {})
				h.Advance(3 * s)
				busy := m.Snapshot()
				require.NotZero(t, busy.Queued*busy.Running*busy.Waiting, "%+v", busy)
				<-sub.Done()
				left := m.Snapshot()
				assert.Equal(t, retry.Snapshot{Succeeded: left.Succeeded, GaveUp: left.GaveUp, Retries: left.Retries, SourceErr: sub.Err()}, left)
			})
		})
	}
}

func TestMonitorIsConsistentWhileItemsMove(t *testing.T) {
	var m retry.Monitor
	var subscriptions sync.WaitGroup
	for range 2 {
		subscriptions.Go(func() {
			_, err := retry.Each(observable.Range(0, 500), every(0, 1), options{Monitor: &m, Workers: 4, MaxPending: 10}, failing).ToSlice(t.Context())
			assert.NoError(t, err)
		})
	}
	for now := m.Snapshot(); now.GaveUp < 1000 && !t.Failed(); now = m.Snapshot() {
		assert.True(t, now.Running <= 8 && min(now.Queued, now.Running, now.Waiting) >= 0 && now.Queued+now.Running+now.Waiting <= 20, "%+v", now)
	}
	subscriptions.Wait()
	assert.Equal(t, retry.Snapshot{GaveUp: 1000, Retries: 1000}, m.Snapshot())
}

var breakerLines = []string{`level=ERROR msg="the breaker has opened" error=flaky`, `level=INFO msg="the breaker has closed"`}

func TestLoggerSaysOnceThatABreakerOpensAndCloses(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var log logbook
		p := log.on(every(s, 3)).WithBreaker(retry.NewBreaker(retry.BreakerOptions{}))
		each := retry.Each(observable.Range(0, 200), p, options{Workers: 8}, failsUntil[int](h, 5*time.Minute))
		_, err := operators.Merge(each, each).ToSlice(h.Context())
		require.NoError(t, err)
		assert.Equal(t, breakerLines, log.changes())
		assert.Less(t, len(log.all()), 60, "items that an open breaker holds are not logged")
	})
}

func TestParkingThatFailsIsReportedOnce(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var log logbook
		var m retry.Monitor
		var parking lockedParking[int]
		parking.locked.Store(true)
		testutil.Record(h, retry.Each(observable.Range(0, 50), log.on(every(time.Minute, 100)), options{Monitor: &m, Parking: &parking}, failing))
		h.Advance(150 * s)
		assert.Equal(t, retry.Snapshot{Waiting: 50, Retries: 100, Oldest: 150 * s, SourceErr: errParkingLocked}, m.Snapshot())
		parking.locked.Store(false)
		h.Advance(time.Minute)
		assert.Equal(t, retry.Snapshot{Parked: 50, Retries: 150}, m.Snapshot())
		assert.Equal(t, []string{
			`level=ERROR msg="parking has failed, so items wait in the process" error=locked`, `level=INFO msg="parking works again"`,
		}, log.changes())
	})
}

type secretMessage = consumertest.Message[string]

// withSecrets runs a test on a queue and on a log, whose payloads must not be logged.
func withSecrets(t *testing.T, test func(*testing.T, *testutil.Harness, *consumertest.Broker[string], *logbook)) {
	for name, b := range map[string]*consumertest.Broker[string]{
		"queue": consumertest.NewQueue[string](consumertest.QueueOptions{}),
		"log":   consumertest.NewLog[string](consumertest.LogOptions{}),
	} {
		t.Run(name, func(t *testing.T) {
			var log logbook
			b.Publish("secret key", "secret 0", "secret 1")
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) { test(t, h, b, &log) })
			assert.NotContains(t, strings.Join(log.all(), "\n"), "secret")
		})
	}
}

func TestBrokerThatGoesAwayIsReportedOnce(t *testing.T) {
	withSecrets(t, func(t *testing.T, h *testutil.Harness, b *consumertest.Broker[string], log *logbook) {
		var m retry.Monitor
		opts := retry.EachOptions[secretMessage]{Monitor: &m}
		running := testutil.Record(h, consumer.Consume(b.Source(), log.on(every(7*s, 100)), opts, failsUntil[secretMessage](h, 10*s)))
		away, back := `level=ERROR msg="the broker is away" error="consumertest: the broker is down"`, `level=INFO msg="the broker is back"`
		for _, down := range []bool{true, false, true} {
			h.Advance(s)
			b.SetDown(down)
			h.Advance(2 * time.Minute)
			assert.Equal(t, down, errors.Is(m.Snapshot().SourceErr, consumertest.ErrDown))
		}
		assert.Equal(t, []string{away, back, away}, log.changes())
		running.Cancel()
		h.Advance(time.Minute)
		assert.NoError(t, m.Snapshot().SourceErr)
	})
}

func TestConsumersLinesAndErrorNameThePosition(t *testing.T) {
	withSecrets(t, func(t *testing.T, h *testutil.Harness, b *consumertest.Broker[string], log *logbook) {
		_, err := consumer.Consume(b.Source(), log.on(every(s, 1)), retry.EachOptions[secretMessage]{}, func(_ context.Context, m secretMessage) (int, error) {
			if m.Offset == 1 {
				return 0, errFlaky
			}
			return 0, nil
		}).ToSlice(h.Context())
		assert.EqualError(t, err, "offset 1 of partition 0 stays unacknowledged, since there is no DeadLetter: retries exhausted after 2 attempts: flaky")
		assert.Equal(t, []string{
			`level=WARN msg=retrying attempt=1 error=flaky delay=1s elapsed=0s position="offset 1 of partition 0"`,
			`level=ERROR msg="giving up" attempt=2 error="retries exhausted after 2 attempts: flaky" delay=0s elapsed=1s position="offset 1 of partition 0"`,
			`level=ERROR msg="the consumer has ended" error="` + err.Error() + `"`,
		}, log.all())
	})
}

func TestMonitorCountsAnItemWhoseOptionsPanic(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var m retry.Monitor
		opts := options{Monitor: &m, Context: func(context.Context, int) context.Context { panic("boom") }}
		opts.DeadLetter = func(context.Context, int, error) error {
			assert.Equal(t, retry.Snapshot{Waiting: 1}, m.Snapshot())
			return nil
		}
		_, err := retry.Each(observable.Just(0), retry.Policy{}, opts, failing).ToSlice(h.Context())
		require.NoError(t, err)
		assert.Equal(t, retry.Snapshot{GaveUp: 1}, m.Snapshot())
	})
}

func TestParkingThatFailedLongAgoIsNoSourceErr(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var m retry.Monitor
		var parking lockedParking[int]
		parking.locked.Store(true)
		live := operators.Concat(observable.Just(0), observable.Never[int]())
		testutil.Record(h, retry.Each(live, every(time.Minute, 1), options{Monitor: &m, Parking: &parking}, failsUntil[int](h, s)))
		h.Advance(s)
		require.ErrorIs(t, m.Snapshot().SourceErr, errParkingLocked)
		h.Advance(time.Hour)
		assert.Equal(t, retry.Snapshot{Succeeded: 1, Retries: 1}, m.Snapshot())
	})
}
