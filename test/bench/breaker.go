package main

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/budget"
	"github.com/failsafe-go/failsafe-go/bulkhead"
	"github.com/failsafe-go/failsafe-go/ratelimiter"
	"github.com/failsafe-go/failsafe-go/retrypolicy"

	"github.com/rebound-go/rebound/retry"
)

var (
	policyWithBreaker   = policy.WithBreaker(retry.NewBreaker(retry.BreakerOptions{}))
	failsafeRetries     = retrypolicy.NewBuilder[int]().WithMaxRetries(3).Build()
	executorBare        = failsafe.With(failsafeRetries)
	executorWithBreaker = failsafe.With(failsafeRetries, failsafeBreaker())

	// The limits are never reached.
	policyWithGuards = policyWithBreaker.WithBudget(retry.NewBudget(retry.BudgetOptions{})).
				WithLimiter(retry.NewLimiter(retry.LimiterOptions{PerSecond: 1e9, Burst: 1000, Concurrent: 100}))
	executorWithGuards = failsafe.With(
		retrypolicy.NewBuilder[int]().WithMaxRetries(3).WithBudget(budget.New()).Build(), failsafeBreaker(),
		ratelimiter.NewBursty[int](1e9, time.Second), bulkhead.New[int](100))
)

// What a breaker adds is the difference between its library's two rows.
var breakerWorkloads = []workload{
	{id: "breaker", title: "Do with a closed breaker, success at once", want: identity, contenders: []contender{
		{"Rebound", times(func() (int, error) { return retry.Do(background, policyWithBreaker, oneIn) })},
		{"Rebound, no breaker", times(func() (int, error) { return retry.Do(background, policy, oneIn) })},
		{"failsafe", times(func() (int, error) { return executorWithBreaker.Get(one) })},
		{"failsafe, no breaker", times(func() (int, error) { return executorBare.Get(one) })},
	}},
	{id: "guards", title: "Do under a breaker, a budget and a limiter, from 8 goroutines", want: identity, contenders: []contender{
		{"Rebound", together(func() (int, error) { return retry.Do(background, policyWithGuards, oneIn) })},
		{"failsafe", together(func() (int, error) { return executorWithGuards.Get(one) })},
	}},
}

func together(call func() (int, error)) func(int) int {
	return func(n int) int {
		var sum atomic.Int64
		var callers sync.WaitGroup
		for i := range workers {
			callers.Go(func() { sum.Add(int64(times(call)((n + i) / workers))) })
		}
		callers.Wait()
		return int(sum.Load())
	}
}
