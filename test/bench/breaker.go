package main

import (
	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/retrypolicy"

	"github.com/rebound-go/rebound/retry"
)

var (
	policyWithBreaker   = policy.WithBreaker(retry.NewBreaker(retry.BreakerOptions{}))
	failsafeRetries     = retrypolicy.NewBuilder[int]().WithMaxRetries(3).Build()
	executorBare        = failsafe.With(failsafeRetries)
	executorWithBreaker = failsafe.With(failsafeRetries, failsafeBreaker())
)

// What a breaker adds is the difference between its library's two rows.
var breakerWorkloads = []workload{
	{id: "breaker", title: "Do with a closed breaker, success at once", want: identity, contenders: []contender{
		{"Rebound", times(func() (int, error) { return retry.Do(background, policyWithBreaker, oneIn) })},
		{"Rebound, no breaker", times(func() (int, error) { return retry.Do(background, policy, oneIn) })},
		{"failsafe", times(func() (int, error) { return executorWithBreaker.Get(one) })},
		{"failsafe, no breaker", times(func() (int, error) { return executorBare.Get(one) })},
	}},
}
