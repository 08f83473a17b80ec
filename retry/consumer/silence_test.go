package consumer_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/testutil"
)

func (l *logLines) under(p retry.Policy) retry.Policy {
	return p.WithLogger(slog.New(slog.NewTextHandler(l, nil)))
}

func (l *logLines) starting(prefix string) (lines []string) {
	for _, line := range l.all() {
		if strings.HasPrefix(line, prefix) {
			lines = append(lines, line)
		}
	}
	return lines
}

func TestAdaptersMistakeEndsTheStream(t *testing.T) {
	for cause, breakIt := range map[string]func(*scriptedQueue){
		"ID is empty":     func(q *scriptedQueue) { q.ID = func(message) string { return "" } },
		"delivery 1 of 3": func(q *scriptedQueue) { q.Deliveries = func(message) (int, int) { return 1, 3 } },
		"delivery 0 of 8": func(q *scriptedQueue) { q.Deliveries = func(message) (int, int) { return 0, 8 } },
	} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			q := newScriptedQueue(h)
			breakIt(q)
			sub, results := q.consume(hourly, options{}, succeed)
			q.send("a1", "b1")
			assert.ErrorContains(t, end(sub), cause)
			assert.Empty(t, results.all())
			assert.Equal(t, []string{"hand back a1 b1", "close"}, q.calls.all())
		})
	}
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		q := newScriptedQueue(h)
		q.Lease = func() time.Duration { return 0 }
		sub, _ := q.consume(hourly, options{}, succeed)
		assert.ErrorContains(t, end(sub), "Lease is 0s")

		source := consumer.FromLog(func(context.Context) (consumer.Log[message], error) {
			return consumer.Log[message]{
				Position: func(message) consumer.Position { return consumer.Position{} },
				Run:      func(context.Context, *consumer.Member[message]) error { return nil },
			}, nil
		})
		_, err := consumer.Consume(source, hourly, options{}, succeed).ToSlice(h.Context())
		assert.ErrorContains(t, err, "Run returned nil")
	})
}

func TestLossAtTheLastDeliveryIsReportedHoweverTheConsumerEnds(t *testing.T) {
	errGone := errors.New("the consumer is deleted")
	refuse := func(context.Context, message, error) error { return errFull }
	for name, c := range map[string]struct {
		deadLetter func(context.Context, message, error) error
		cause      error
	}{"cancelled": {refuse, context.Canceled}, "failed": {refuse, errGone}, "no DeadLetter": {nil, nil}} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			q, lines, gone := newScriptedQueue(h), new(logLines), make(chan error, 1)
			q.Deliveries = countInValue
			q.Watch = func(ctx context.Context) error {
				select {
				case err := <-gone:
					return err
				case <-ctx.Done():
					return nil
				}
			}
			sub, _ := q.consume(lines.under(hourly), options{DeadLetter: c.deadLetter}, succeed)
			q.send("a8")
			h.Advance(time.Minute)
			if errors.Is(c.cause, errGone) {
				gone <- errGone
			} else {
				sub.Cancel()
			}
			err := end(sub)
			assert.ErrorContains(t, err, "no delivery left, and no dead letter (message a)", name)
			assert.True(t, c.cause == nil || errors.Is(err, c.cause), name)
			assert.Len(t, lines.starting(`"messages are lost"`), 1, name)
		})
	}
}

func TestConsumerThatHasFailedSaysSoUntilTheNextOneStarts(t *testing.T) {
	errRefused := errors.New("the credentials are refused")
	refuse := func(context.Context, consumer.Room, func(message)) error { return retry.Permanent(errRefused) }
	for name, open := range map[string]func(q consumer.Queue[message]) (consumer.Queue[message], error){
		"at the start": func(q consumer.Queue[message]) (consumer.Queue[message], error) { return q, errRefused },
		"later":        func(q consumer.Queue[message]) (consumer.Queue[message], error) { q.Receive = refuse; return q, nil },
		"by a panic":   func(consumer.Queue[message]) (consumer.Queue[message], error) { panic(errRefused) },
	} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			q, lines, opts := newScriptedQueue(h), new(logLines), options{Monitor: new(retry.Monitor)}
			source := consumer.FromQueue(func(context.Context) (consumer.Queue[message], error) { return open(q.Queue) })
			_, err := consumer.Consume(source, lines.under(hourly), opts, succeed).ToSlice(h.Context())
			require.ErrorIs(t, err, errRefused, name)
			assert.ErrorIs(t, opts.Monitor.Snapshot().SourceErr, errRefused, name)
			require.Len(t, lines.starting(`"the consumer has ended"`), 1, name)
			assert.Contains(t, lines.starting(`"the consumer has ended"`)[0], errRefused.Error(), name)

			q.consume(hourly, opts, succeed)
			assert.NoError(t, opts.Monitor.Snapshot().SourceErr, name)
		})
	}
}

// stuck is a Parking that hangs.
type stuck struct{ row }

func (*stuck) Park(ctx context.Context, _ message, _ retry.Progress) error { return hang(ctx) }

func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestCallThatHangsIsLoggedOnce(t *testing.T) {
	const warning = `"a call has not returned"`
	for call, c := range map[string]struct {
		policy retry.Policy
		opts   options
		handle func(context.Context, message) (int, error)
	}{
		"handler":    {hourly, options{}, func(ctx context.Context, _ message) (int, error) { return 0, hang(ctx) }},
		"hook":       {hourly.OnRetry(func(ctx context.Context, _ retry.Event) { _ = hang(ctx) }), options{}, fail},
		"DeadLetter": {retry.Policy{}, options{DeadLetter: func(ctx context.Context, _ message, _ error) error { return hang(ctx) }}, fail},
		"Park":       {hourly, options{Parking: new(stuck)}, fail},
	} {
		onBothKinds(t, func(t *testing.T, h *testutil.Harness, b *broker) {
			var lines logLines
			b.Publish("", "secret")
			subscribe(h.Context(), consumer.Consume(b.Source(), lines.under(c.policy), c.opts, c.handle))
			h.Advance(4 * time.Minute)
			assert.Empty(t, lines.starting(warning))
			h.Advance(time.Hour)
			assert.Equal(t, []string{warning + " call=" + call + ` elapsed=5m0s position="offset 0 of partition 0"`}, lines.starting(warning))
		})
	}
}

func TestOnlyTheBatchThatIsSlowIsLogged(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var lines logLines
		_, err := retry.EachBatch(observable.Just(4, 4, 4, 4, 6, 6), lines.under(hourly), retry.EachOptions[int]{}, 2, 0, func(ctx context.Context, batch []int) error {
			work(ctx, time.Duration(batch[0])*time.Minute)
			return nil
		}).ToSlice(h.Context())
		require.NoError(t, err)
		assert.Equal(t, []string{`"a call has not returned" call=handler elapsed=5m0s`}, lines.all())
	})
}
