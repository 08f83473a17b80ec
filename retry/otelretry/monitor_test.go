package otelretry_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/consumer/consumertest"
	"github.com/rebound-go/rebound/retry/otelretry"
	"github.com/rebound-go/rebound/testutil"
)

func (s *sdk) expectPending(queued, running, waiting, oldest float64) {
	s.t.Helper()
	assert.Equal(s.t, series{"state=queued": queued, "state=running": running, "state=waiting": waiting}, s.metric("rebound.items.pending"))
	assert.Equal(s.t, series{"": oldest}, s.metric("rebound.items.oldest"))
}

func TestMonitorIsPublishedUntilStop(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		s, b, monitor := newSDK(t), consumertest.NewQueue[int](consumertest.QueueOptions{}), new(retry.Monitor)
		stop := otelretry.Observe(monitor, "work", s.opts...)
		tasks := []task{succeed, script(fail(errFlaky), succeed), explode, fail(retry.After(errFlaky, time.Hour))}
		b.Publish("", 0, 0, 0, 1, 2, 2, 3, 3, 3)
		opts := retry.EachOptions[message]{Monitor: monitor, DeadLetter: b.DeadLetter, Parking: b.Parking()}
		testutil.Record(h, consumer.Consume(b.Source(), everySecond(1), opts, func(ctx context.Context, m message) (int, error) {
			return 0, tasks[m.Value](ctx)
		}))
		h.Advance(time.Minute)
		assert.Equal(t, series{"outcome=succeeded": 4, "outcome=gave_up": 2, "outcome=parked": 3}, s.metric("rebound.items.finished"))
		assert.Equal(t, series{"": 1}, s.metric("rebound.items.retries"))

		for _, down := range []float64{1, 0} {
			b.SetDown(down == 1)
			h.Advance(time.Minute)
			assert.Equal(t, series{"": down}, s.metric("rebound.source.failing"))
		}
		stop()
		stop()
		assert.Empty(t, s.collect())
	})
}

// A runner has the values 0 to 4 handled, under opts.
type runner func(p retry.Policy, opts retry.EachOptions[message], handle func(context.Context, message) (int, error)) results

type results = observable.Observable[retry.Result[message, int]]

func consuming(b *consumertest.Broker[int], p retry.Policy, opts retry.EachOptions[message], handle func(context.Context, message) (int, error)) results {
	b.Publish("", 0, 1, 2, 3, 4)
	return consumer.Consume(b.Source(), p, opts, handle)
}

var runners = map[string]runner{
	"Each": func(p retry.Policy, opts retry.EachOptions[message], handle func(context.Context, message) (int, error)) results {
		return retry.Each(observable.Just([]message{{Value: 0}, {Value: 1}, {Value: 2}, {Value: 3}, {Value: 4}}...), p, opts, handle)
	},
	"queue": func(p retry.Policy, opts retry.EachOptions[message], handle func(context.Context, message) (int, error)) results {
		return consuming(consumertest.NewQueue[int](consumertest.QueueOptions{}), p, opts, handle)
	},
	"log": func(p retry.Policy, opts retry.EachOptions[message], handle func(context.Context, message) (int, error)) results {
		return consuming(consumertest.NewLog[int](consumertest.LogOptions{}), p, opts, handle)
	},
}

func TestGaugesReturnToZeroHoweverASubscriptionEnds(t *testing.T) {
	errEnd := errors.New("the end")
	for _, ending := range []string{"cancel", "stop", "downstream fails", "downstream panics", "dead letter fails", "dead letter panics"} {
		for name, run := range runners {
			t.Run(ending+"/"+name, func(t *testing.T) {
				testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
					s, monitor, stop := newSDK(t), new(retry.Monitor), make(chan struct{})
					defer otelretry.Observe(monitor, "work", s.opts...)()
					ctx, cancel := context.WithCancel(h.Context())
					defer cancel()
					endIn := func(place string) error {
						switch ending {
						case place + " fails":
							return errEnd
						case place + " panics":
							panic(errEnd)
						}
						return nil
					}
					// Value 0 waits, and holds up 2 and 4. Value 1 runs, and holds up 3.
					opts := retry.EachOptions[message]{
						Workers: 3, Monitor: monitor, Stop: stop,
						Key:        func(m message) string { return []string{"even", "odd"}[m.Value%2] },
						DeadLetter: func(context.Context, message, error) error { return endIn("dead letter") },
					}
					p := s.instrument(retry.MaxRetries(1).WithBackoff(backoff.Constant(time.Hour)))
					time.AfterFunc(10*time.Second, func() {
						s.expectPending(3, 1, 1, 10)
						switch ending {
						case "cancel":
							cancel()
						case "stop":
							close(stop)
						}
					})
					handled := run(p, opts, func(_ context.Context, m message) (int, error) {
						if m.Value == 0 {
							return 0, errFlaky
						}
						time.Sleep(time.Minute)
						return 0, retry.Permanent(errFlaky)
					})
					_, err := operators.TryMap(handled, func(retry.Result[message, int]) (int, error) { return 0, endIn("downstream") }).ToSlice(ctx)

					want, ok := map[string]error{"cancel": context.Canceled, "stop": nil}[ending]
					if !ok {
						want = errEnd
					}
					require.ErrorIs(t, err, want)
					s.expectPending(0, 0, 0, 0)
					assert.NotEmpty(t, s.ended())
				})
			})
		}
	}
}
