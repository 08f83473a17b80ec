package otelretry_test

import (
	"cmp"
	"context"
	"net/http"
	"testing"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/consumer/consumertest"
	"github.com/rebound-go/rebound/retry/httpretry"
	"github.com/rebound-go/rebound/testutil"
)

// An entry retries one task to its outcome.
type entry func(context.Context, retry.Policy, task) error

var entries = map[string]entry{
	"Do": retry.Run,
	"Async": func(ctx context.Context, p retry.Policy, f task) error {
		_, err := retry.Async(ctx, p, valued(f)).Wait(context.WithoutCancel(ctx))
		return err
	},
	"Stream": func(ctx context.Context, p retry.Policy, f task) error {
		_, err := retry.Stream(observable.FromFunc(valued(f)), p).ToSlice(ctx)
		return err
	},
	"Each": func(ctx context.Context, p retry.Policy, f task) error {
		return firstErr(ctx, retry.Each(observable.Just(0), p, retry.EachOptions[int]{}, handler[int](f)))
	},
	"EachBatch": func(ctx context.Context, p retry.Policy, f task) error {
		handle := func(ctx context.Context, _ []int) error { return f(ctx) }
		return firstErr(ctx, retry.EachBatch(observable.Just(0), p, retry.EachOptions[int]{}, 10, 0, handle))
	},
	"HTTP": func(ctx context.Context, p retry.Policy, f task) error {
		base := roundTripper(func(req *http.Request) (*http.Response, error) {
			if err := f(req.Context()); err != nil {
				return nil, err
			}
			return &http.Response{StatusCode: http.StatusOK}, nil
		})
		return get(ctx, httpretry.NewTransport(base, p), "http://service.test/")
	},
	"queue": func(ctx context.Context, p retry.Policy, f task) error {
		return consumeOne(ctx, consumertest.NewQueue[int](consumertest.QueueOptions{}), p, f)
	},
	"log": func(ctx context.Context, p retry.Policy, f task) error {
		return consumeOne(ctx, consumertest.NewLog[int](consumertest.LogOptions{}), p, f)
	},
}

func everyEntry(t *testing.T, test func(*testing.T, *testutil.Harness, *sdk, entry)) {
	for name, run := range entries {
		t.Run(name, func(t *testing.T) {
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) { test(t, h, newSDK(t), run) })
		})
	}
}

func valued(f task) func(context.Context) (int, error) {
	return func(ctx context.Context) (int, error) { return 0, f(ctx) }
}

func handler[T any](f task) func(context.Context, T) (int, error) {
	return func(ctx context.Context, _ T) (int, error) { return 0, f(ctx) }
}

func firstErr[T, R any](ctx context.Context, results observable.Observable[retry.Result[T, R]]) error {
	r, err := results.First(ctx)
	return cmp.Or(err, r.Err)
}

type message = consumertest.Message[int]

func consumeOne(ctx context.Context, b *consumertest.Broker[int], p retry.Policy, f task) error {
	b.Publish("", 0)
	return firstErr(ctx, consumer.Consume(b.Source(), p, retry.EachOptions[message]{DeadLetter: b.DeadLetter}, handler[message](f)))
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func get(ctx context.Context, through http.RoundTripper, url string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	reply, err := through.RoundTrip(req)
	if err != nil {
		return err
	}
	return cmp.Or(httpretry.Check(reply), reply.Body.Close())
}
