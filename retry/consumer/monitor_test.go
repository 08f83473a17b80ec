package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/consumer/consumertest"
	"github.com/rebound-go/rebound/testutil"
)

func TestGaugesReturnToZeroHoweverItEnds(t *testing.T) {
	type running struct {
		sub         *observable.Subscription
		stop, crash func()
	}
	for name, endIt := range map[string]func(running){
		"stop":           func(r running) { r.stop() },
		"cancellation":   func(r running) { r.sub.Cancel() },
		"crash":          func(r running) { r.crash() },
		"no dead letter": func(running) {},
	} {
		t.Run(name, func(t *testing.T) {
			onBothKinds(t, func(t *testing.T, h *testutil.Harness, b *broker) {
				b.Publish("stuck", numbers(50)...)
				b.Publish("slow", "slow")
				stop, monitor := make(chan struct{}), new(retry.Monitor)
				ctx, crash := consumertest.WithCrash(h.Context())
				opts := options{Workers: 2, Key: byKey, Stop: stop, Monitor: monitor}
				sub, _ := subscribe(ctx, consumer.Consume(b.Source(), hourly.WithMaxRetries(1), opts, func(ctx context.Context, m message) (int, error) {
					if m.Key == "slow" {
						work(ctx, 2*time.Minute)
					}
					return fail(ctx, m)
				}))
				h.Advance(30 * time.Second)
				b.SetDown(true)
				h.Advance(30 * time.Second)
				now := monitor.Snapshot()
				assert.ErrorIs(t, now.SourceErr, consumertest.ErrDown)
				assert.Equal(t, retry.Snapshot{Queued: 49, Running: 1, Waiting: 1, Oldest: time.Minute, SourceErr: now.SourceErr}, now)

				endIt(running{sub, func() { close(stop) }, crash})
				<-sub.Done()
				now = monitor.Snapshot()
				want := retry.Snapshot{Retries: now.Retries}
				if !errors.Is(sub.Err(), context.Canceled) {
					want.SourceErr = sub.Err()
				}
				assert.Equal(t, want, now)
			})
		})
	}
}

func TestBacklogCountsAsQueued(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		l, monitor := newScriptedLog(h), new(retry.Monitor)
		l.consume(hourly, recordOptions{Monitor: monitor}, failBad)
		p := l.assign("in/0")
		l.fetch(p, append([]string{"bad"}, numbers(500)...)...)
		assert.Equal(t, 500, monitor.Snapshot().Queued)
		require.NoError(t, l.Revoke(h.Context(), p.Partition))
		h.Advance(0)
		assert.Equal(t, retry.Snapshot{}, monitor.Snapshot())
	})
}

// logLines is a writer for a logger.
type logLines struct{ journal[string] }

func (l *logLines) Write(line []byte) (int, error) {
	_, rest, _ := strings.Cut(strings.TrimSpace(string(line)), "msg=")
	l.add(rest)
	return len(line), nil
}

func TestLogNamesThePositionAndTheBrokersAbsenceOnce(t *testing.T) {
	onBothKinds(t, func(t *testing.T, h *testutil.Harness, b *broker) {
		b.Publish("", "secret")
		var lines logLines
		p := retry.MaxRetries(1).WithBackoff(backoff.Constant(time.Minute)).WithLogger(slog.New(slog.NewTextHandler(&lines, nil)))
		subscribe(h.Context(), consumer.Consume(b.Source(), p, options{DeadLetter: b.DeadLetter}, fail))
		h.Advance(time.Second)
		b.SetDown(true)
		h.Advance(40 * time.Second)
		b.SetDown(false)
		h.Advance(time.Minute)
		assert.Equal(t, []string{
			`retrying attempt=1 error="the service failed" delay=1m0s elapsed=0s position="offset 0 of partition 0"`,
			`"the broker is away" error="consumertest: the broker is down"`,
			`"the broker is back"`,
			`"giving up" attempt=2 error="retries exhausted after 2 attempts over 1m0s: the service failed" delay=0s elapsed=1m0s position="offset 0 of partition 0"`,
		}, lines.all())
	})
}

func TestBrokerIsAwayWhileAnyActivityFails(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		q, monitor, contexts := newScriptedQueue(h), new(retry.Monitor), make(chan context.Context)
		q.Watch = func(ctx context.Context) error {
			contexts <- ctx
			return nil
		}
		q.consume(hourly, options{Monitor: monitor}, succeed)
		ctx, fetch, commit := <-contexts, errors.New("fetch"), errors.New("commit")
		for _, step := range []struct {
			activity  string
			err, want error
		}{{"fetch", fetch, fetch}, {"commit", commit, fetch}, {"other", nil, fetch}, {"fetch", nil, commit}, {"commit", nil, nil}} {
			consumer.Report(ctx, step.activity, step.err)
			h.Advance(0)
			assert.Equal(t, step.want, monitor.Snapshot().SourceErr)
		}
	})
}

type traceKey struct{}

type tracedParking struct {
	retry.Parking[message]
	note func(context.Context, string)
}

func (p tracedParking) Park(ctx context.Context, m message, progress retry.Progress) error {
	p.note(ctx, "park")
	return p.Parking.Park(ctx, m, progress)
}

func TestContextReachesHandlerParkingAndDeadLetter(t *testing.T) {
	onBothKinds(t, func(t *testing.T, h *testutil.Harness, b *broker) {
		b.Publish("", "trace")
		var seen journal[string]
		note := func(ctx context.Context, where string) { seen.add(fmt.Sprint(where, " ", ctx.Value(traceKey{}))) }
		subscribe(h.Context(), consumer.Consume(b.Source(), hourly.WithMaxRetries(1), options{
			Context: func(ctx context.Context, m message) context.Context {
				return context.WithValue(ctx, traceKey{}, m.Value)
			},
			Parking: tracedParking{b.Parking(), note},
			DeadLetter: func(ctx context.Context, _ message, _ error) error {
				note(ctx, "dead letter")
				return nil
			},
		}, func(ctx context.Context, m message) (int, error) {
			note(ctx, "handle")
			return fail(ctx, m)
		}))
		h.Advance(2 * time.Hour)
		assert.Equal(t, []string{"handle trace", "park trace", "handle trace", "dead letter trace"}, seen.all())
	})
}

func TestPanicInAnOptionEndsOnlyThatMessage(t *testing.T) {
	look := func(m message) string {
		if m.Value == "1" {
			panic("option")
		}
		return m.Value
	}
	for name, opts := range map[string]options{
		"Key":       {Key: look},
		"Size":      {Size: func(m message) int { return len(look(m)) }},
		"PolicyFor": {PolicyFor: func(m message) retry.Policy { return retry.MaxRetries(len(look(m))) }},
		"Context": {Context: func(ctx context.Context, m message) context.Context {
			return context.WithValue(ctx, traceKey{}, look(m))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			onBothKinds(t, func(t *testing.T, h *testutil.Harness, b *broker) {
				b.Publish("", numbers(3)...)
				opts.DeadLetter = b.DeadLetter
				_, results := subscribe(h.Context(), consumer.Consume(b.Source(), hourly, opts, succeed))
				h.Advance(time.Minute)
				assert.Len(t, results.all(), 3)
				require.Len(t, b.DeadLetters(), 1)
				assert.ErrorAs(t, b.DeadLetters()[0].Err, new(*observable.PanicError))
				assert.Empty(t, b.Unfinished())
			})
		})
	}
}
