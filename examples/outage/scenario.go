package main

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

const (
	poisonEvery = 1000
	callTakes   = 20 * time.Millisecond
)

var errService = errors.New("HTTP 500")

// scenario is steady traffic for a service that is down for a while.
type scenario struct {
	perSecond            int
	length, downAt, upAt time.Duration
}

func isPoison(message int) bool { return message%poisonEvery == poisonEvery/2 }

func (s scenario) isDown(now time.Duration) bool { return s.downAt <= now && now < s.upAt }

func (s scenario) play(t *testing.T, withBreaker bool) *timeline {
	line := newTimeline(s)
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		// The buffer is the broker, where messages wait while the consumer takes none.
		gap := time.Second / time.Duration(s.perSecond)
		total := int(s.length / gap)
		messages := operators.Buffer(operators.Take(observable.Interval(gap), total), total)

		// The health check is a call like any other, and is counted as one.
		call := func(context.Context) error {
			began := h.Elapsed()
			line.called(began)
			time.Sleep(callTakes)
			if s.isDown(began) {
				return errService
			}
			return nil
		}
		policy := retry.MaxRetries(2)
		if withBreaker {
			policy = policy.WithBreaker(retry.NewBreaker(retry.BreakerOptions{Check: call}))
		}

		results := retry.Each(messages, policy, retry.EachOptions[int]{Workers: 32}, func(ctx context.Context, message int) (struct{}, error) {
			if call(ctx) != nil || isPoison(message) {
				return struct{}{}, errService
			}
			return struct{}{}, nil
		})

		sub := results.Subscribe(h.Context(), func(r retry.Result[int, struct{}]) { line.finished(h.Elapsed(), r.Input, r.Err) })
		<-sub.Done()
		if err := sub.Err(); err != nil {
			t.Error(err)
		}
	})
	return line
}
