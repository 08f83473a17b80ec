package consumer_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/consumer/consumertest"
	"github.com/rebound-go/rebound/testutil"
)

// record is a message that a handler can change.
type record struct {
	offset int64
	value  string
	due    time.Time
	clones int // between it and the one that was fetched
}

type recordOptions = retry.EachOptions[*record]

// scriptedLog is an adapter whose Member the test drives.
type scriptedLog struct {
	consumer.Log[*record]
	*consumer.Member[*record]
	h *testutil.Harness
}

type scriptedPartition struct {
	*consumer.Partition[*record]
	paused atomic.Bool
	next   int64
}

func newScriptedLog(h *testutil.Harness) *scriptedLog {
	l := &scriptedLog{h: h}
	l.Log = consumer.Log[*record]{
		Position: func(r *record) consumer.Position { return consumer.Position{Offset: r.offset} },
		Size:     func(r *record) int { return len(r.value) },
		Due:      func(r *record) time.Time { return r.due },
		Clone:    func(r *record) *record { return &record{r.offset, r.value, r.due, r.clones + 1} },
		Save: func(spare, r *record) *record {
			if spare == nil {
				spare = new(record)
			}
			*spare = *r
			return spare
		},
		Run: func(ctx context.Context, m *consumer.Member[*record]) error {
			l.Member = m
			<-ctx.Done()
			return nil
		},
	}
	return l
}

func (l *scriptedLog) source() consumer.Source[*record] {
	return consumer.FromLog(func(context.Context) (consumer.Log[*record], error) { return l.Log, nil })
}

func (l *scriptedLog) consume(p retry.Policy, opts recordOptions, handle func(context.Context, *record) (int, error)) (*observable.Subscription, *journal[retry.Result[*record, int]]) {
	defer l.h.Advance(0)
	return subscribe(l.h.Context(), consumer.Consume(l.source(), p, opts, handle))
}

func (l *scriptedLog) assign(name string) *scriptedPartition {
	p := new(scriptedPartition)
	p.Partition = l.Assign(name, p.paused.Store)
	return p
}

// fetch adds records at the next offsets, as a poll loop does.
func (l *scriptedLog) fetch(p *scriptedPartition, values ...string) {
	var records []*record
	for _, v := range values {
		records = append(records, &record{offset: p.next, value: v})
		p.next++
	}
	p.Add(records, consumer.Position{Offset: p.next})
	l.AwaitRoom(l.h.Context())
	l.h.Advance(time.Millisecond)
}

func (p *scriptedPartition) commit(t *testing.T) int64 {
	at, ok := p.Finished()
	require.True(t, ok)
	return at.Offset
}

// failBad fails for a value that begins with "bad".
func failBad(_ context.Context, r *record) (int, error) {
	if strings.HasPrefix(r.value, "bad") {
		return 0, errService
	}
	return 0, nil
}

func unordered(r *record) string { return strconv.FormatInt(r.offset, 10) }

func TestPositionIsTheFinishedPrefix(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		l := newScriptedLog(h)
		_, results := l.consume(hourly, recordOptions{Key: unordered}, failBad)
		p := l.assign("in/0")
		_, known := p.Finished()
		assert.False(t, known)

		p.next = 1000
		l.fetch(p)
		assert.EqualValues(t, 1000, p.commit(t), "an idle member has a position")
		p.next = 10
		l.fetch(p, "ok")
		assert.EqualValues(t, 11, p.commit(t), "it follows the log back")
		p.next = 12
		l.fetch(p)
		assert.EqualValues(t, 12, p.commit(t), "it passes a control record")
		l.fetch(p, "ok", "bad", "ok", "ok")
		assert.EqualValues(t, 13, p.commit(t))
		assert.Len(t, results.all(), 4)
	})
}

func TestFullPartitionIsPausedAloneAndResumes(t *testing.T) {
	for name, opts := range map[string]recordOptions{"by count": {MaxPending: 3}, "by its share of the bytes": {MaxBytes: 14}} {
		t.Run(name, func(t *testing.T) {
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
				l := newScriptedLog(h)
				opts.DeadLetter = func(context.Context, *record, error) error { return nil }
				_, results := l.consume(hourly.WithMaxElapsed(90*time.Minute), opts, failBad)
				stuck, healthy := l.assign("in/0"), l.assign("in/1")
				l.fetch(stuck, "bad", "ok")
				assert.False(t, stuck.paused.Load())
				l.fetch(stuck, "ok")
				assert.True(t, stuck.paused.Load())
				l.fetch(healthy, numbers(100)...)
				assert.False(t, healthy.paused.Load(), "it made room in time")
				assert.Len(t, results.all(), 100)

				h.Advance(time.Hour + time.Second)
				assert.False(t, stuck.paused.Load())
				assert.EqualValues(t, 3, stuck.commit(t))
			})
		})
	}
}

func TestLatePartitionsDoNotRaiseTheByteLimit(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		l := newScriptedLog(h)
		l.consume(hourly, recordOptions{MaxBytes: 100}, failBad)
		first := l.assign("in/0")
		l.fetch(first, "bad"+strings.Repeat(".", 97))
		second := l.assign("in/1")
		l.fetch(second, "bad")
		assert.True(t, second.paused.Load())
		require.NoError(t, l.Revoke(h.Context(), first.Partition))
		assert.False(t, first.paused.Load(), "a client would keep the pause for the next assignment")
		assert.False(t, second.paused.Load())
	})
}

func TestRevokeWaitsForItsOwnHandlers(t *testing.T) {
	for name, cancel := range map[string]bool{"while consuming": false, "after a cancellation": true} {
		t.Run(name, func(t *testing.T) {
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
				l := newScriptedLog(h)
				sub, results := l.consume(hourly, recordOptions{Workers: 2}, func(ctx context.Context, _ *record) (int, error) {
					<-ctx.Done()
					work(ctx, 3*time.Second)
					return 0, nil
				})
				p := l.assign("in/0")
				l.fetch(p, numbers(100)...)
				l.fetch(l.assign("in/1"), "other")
				if cancel {
					sub.Cancel()
				}
				began := h.Elapsed()
				require.NoError(t, l.Revoke(h.Context(), p.Partition))
				assert.Equal(t, 3*time.Second, h.Elapsed()-began)
				l.fetch(p, "too late")
				assert.EqualValues(t, 1, p.commit(t), "what succeeded meanwhile counts")
				assert.Empty(t, results.all())
				sub.Cancel()
				assert.ErrorIs(t, end(sub), context.Canceled)
			})
		})
	}
}

func TestRevokeGivesUpWithItsContext(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		l := newScriptedLog(h)
		l.consume(hourly, recordOptions{}, func(ctx context.Context, _ *record) (int, error) {
			work(ctx, time.Minute)
			return 0, nil
		})
		p := l.assign("in/0")
		l.fetch(p, "slow")
		ctx, cancel := context.WithTimeout(h.Context(), time.Second)
		defer cancel()
		assert.ErrorIs(t, l.Revoke(ctx, p.Partition), context.DeadlineExceeded)
		assert.EqualValues(t, 0, p.commit(t))
		assert.NoError(t, l.Revoke(h.Context(), p.Partition))
	})
}

func TestRebalanceDuringADeadLetterEndsNobody(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		b := consumertest.NewLog[string](consumertest.LogOptions{Partitions: 4})
		b.Publish("", numbers(8)...)
		sub, _ := subscribe(h.Context(), consumer.Consume(b.Source(), retry.MaxRetries(0), options{
			Workers: 4,
			DeadLetter: func(ctx context.Context, m message, err error) error {
				work(ctx, time.Second)
				if ctx.Err() != nil {
					return ctx.Err()
				}
				return b.DeadLetter(ctx, m, err)
			},
		}, fail))
		h.Advance(500 * time.Millisecond)
		b.Rebalance()
		h.Advance(time.Minute)
		assert.NoError(t, sub.Err())
		assert.Len(t, b.DeadLetters(), 8)
	})
}

func TestEveryoneGetsTheMessageAsItFirstCame(t *testing.T) {
	for name, save := range map[string]bool{"with Save": true, "with Clone alone": false} {
		t.Run(name, func(t *testing.T) {
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
				l := newScriptedLog(h)
				if !save {
					l.Save = nil
				}
				var seen journal[string]
				spoil := func(r *record) {
					seen.add(r.value)
					r.value, r.offset = "changed", 99
				}
				opts := recordOptions{DeadLetter: func(_ context.Context, r *record, _ error) error {
					spoil(r)
					return nil
				}}
				_, results := l.consume(retry.MaxRetries(2), opts, func(_ context.Context, r *record) (int, error) {
					spoil(r)
					return 0, errService
				})
				p := l.assign("in/0")
				l.fetch(p, "original")
				assert.EqualValues(t, 0, p.commit(t))
				h.Advance(time.Minute)
				assert.Equal(t, slices.Repeat([]string{"original"}, 4), seen.all())
				assert.Equal(t, "original", results.all()[0].Input.value)
				assert.EqualValues(t, 1, p.commit(t))
			})
		})
	}
}

func TestWaitingMessagesLetGoOfTheirFetch(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		l := newScriptedLog(h)
		consumer.Consume(l.source(), hourly, recordOptions{}, failBad).Subscribe(h.Context(), func(retry.Result[*record, int]) {})
		h.Advance(0)
		p := l.assign("in/0")
		survivors := addOneFetch(p, append([]string{strings.Repeat(".", 1000), "bad"}, numbers(50)...))
		h.Advance(0)
		assert.True(t, survivors(), "the check can see a fetch that is held")
		h.Advance(2 * time.Second)
		assert.False(t, survivors())
		assert.EqualValues(t, 1, p.commit(t))
	})
}

// addOneFetch adds records that share one allocation, and returns whether that is alive.
func addOneFetch(p *scriptedPartition, values []string) (alive func() bool) {
	fetch, records := make([]record, len(values)), []*record(nil)
	for i, v := range values {
		fetch[i] = record{offset: int64(i), value: v}
		records = append(records, &fetch[i])
	}
	p.Add(records, consumer.Position{Offset: int64(len(values))})
	pointer := weak.Make(&fetch[0])
	return func() bool {
		runtime.GC()
		return pointer.Value() != nil
	}
}

func TestOutageDoesNotCloneWhatIsHeld(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		l := newScriptedLog(h)
		l.Clone = func(r *record) *record {
			assert.Fail(t, "a clone frees nothing while the whole fetch is held")
			return r
		}
		l.consume(hourly, recordOptions{}, failBad)
		l.fetch(l.assign("in/0"), slices.Repeat([]string{"bad"}, 100)...)
		h.Advance(time.Minute)
	})
}

func TestParkedPartitionIsPausedUntilItsFrontIsDue(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		l := newScriptedLog(h)
		var began journal[time.Duration]
		l.consume(hourly, recordOptions{}, func(ctx context.Context, r *record) (int, error) {
			began.add(h.Elapsed())
			return failBad(ctx, r)
		})
		fetch := func(p *scriptedPartition) {
			start := time.Now().Add(-h.Elapsed())
			p.Add([]*record{{value: "bad", due: start.Add(10 * time.Second)}, {offset: 1, due: start.Add(time.Minute)}}, consumer.Position{Offset: 2})
			assert.True(t, p.paused.Load())
		}
		former := l.assign("parked/0")
		fetch(former)
		h.Advance(5 * time.Second)
		require.NoError(t, l.Revoke(h.Context(), former.Partition))
		assert.False(t, former.paused.Load())

		p := l.assign("parked/0")
		fetch(p)
		h.Advance(30 * time.Second)
		assert.True(t, p.paused.Load())
		h.Advance(30 * time.Second)
		assert.False(t, p.paused.Load())
		assert.Equal(t, []time.Duration{10 * time.Second, time.Minute}, began.all(), "the second does not wait for the first's retry")
	})
}

func TestErrorsNameThePosition(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		l := newScriptedLog(h)
		sub, _ := l.consume(retry.MaxRetries(1).WithBackoff(backoff.Constant(0)), recordOptions{}, failBad)
		l.fetch(l.assign("in/3"), "ok", "bad secret")
		assert.EqualError(t, end(sub), "offset 1 of in/3 stays unacknowledged, since there is no DeadLetter: retries exhausted after 2 attempts: the service failed")
	})
}

func TestCloseComesLastAndItsErrorReplacesACompletion(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		l, stop, refused := newScriptedLog(h), make(chan struct{}), errors.New("the commit was refused")
		var p *scriptedPartition
		l.Close = func(ctx context.Context) error {
			assert.NoError(t, ctx.Err())
			assert.EqualValues(t, 1, p.commit(t))
			return refused
		}
		sub, _ := l.consume(hourly, recordOptions{Stop: stop}, func(ctx context.Context, _ *record) (int, error) {
			work(ctx, time.Second)
			return 0, nil
		})
		p = l.assign("in/0")
		l.fetch(p, "slow")
		close(stop)
		assert.ErrorIs(t, end(sub), refused)
	})
}
