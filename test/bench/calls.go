package main

import (
	"context"
	"time"

	retrygo "github.com/avast/retry-go/v4"
	cenkalti "github.com/cenkalti/backoff/v5"
	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/retrypolicy"
	goretry "github.com/sethvargo/go-retry"

	"github.com/rebound-go/rebound/retry"
)

// Whatever a library lets calls share is built once. The backoffs of go-retry and
// cenkalti hold a call's count, so each call needs its own.
var (
	policy   = retry.MaxRetries(3)
	executor = failsafe.With(retrypolicy.NewBuilder[int]().WithMaxRetries(3).WithBackoff(100*time.Millisecond, 30*time.Second).Build())
	retryGo  = []retrygo.Option{retrygo.Attempts(4), retrygo.Context(background)}
)

var callWorkloads = []workload{
	{id: "do", title: "Do, success at once", want: identity, contenders: []contender{
		{"Rebound", times(func() (int, error) { return retry.Do(background, policy, oneIn) })},
		{"go-retry", times(func() (int, error) {
			return goretry.DoValue(background, goretry.WithMaxRetries(3, goretry.NewExponential(100*time.Millisecond)), oneIn)
		})},
		{"cenkalti", times(func() (int, error) { return cenkalti.Retry(background, one, cenkalti.WithMaxTries(4)) })},
		{"retry-go", times(func() (int, error) { return retrygo.DoWithData(one, retryGo...) })},
		{"failsafe", times(func() (int, error) { return executor.Get(one) })},
	}},
	{id: "async", title: "Async and Wait, success at once", want: identity, contenders: []contender{
		{"Rebound", times(func() (int, error) { return retry.Async(background, policy, oneIn).Wait(background) })},
		{"failsafe", times(func() (int, error) { return executor.GetAsync(one).Get() })},
	}},
}

func one() (int, error) { return 1, nil }

func oneIn(context.Context) (int, error) { return 1, nil }

func times(call func() (int, error)) func(int) int {
	return func(n int) (sum int) {
		for range n {
			sum += must(call())
		}
		return sum
	}
}
