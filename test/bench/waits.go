package main

import (
	"context"
	"time"

	rxbackoff "github.com/cenkalti/backoff/v4"
	cenkalti "github.com/cenkalti/backoff/v5"
	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/retrypolicy"
	"github.com/reactivex/rxgo/v2"
	"github.com/samber/ro"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/retry"
)

var (
	hourly         = retry.MaxRetries(3).WithBackoff(backoff.Constant(time.Hour))
	hourlyFailsafe = failsafe.With(retrypolicy.NewBuilder[int]().WithMaxRetries(3).WithDelay(time.Hour).Build())

	// lifetime can be cancelled, as a real caller's context can, and a wait has to watch it.
	lifetime, _ = context.WithCancel(background)
)

var waitWorkloads = []workload{
	{id: "waits", title: "1,000,000 calls of Async in their wait, each", held: true, want: identity, contenders: []contender{
		{"Rebound", waiting(func(fail func() (int, error)) {
			retry.Async(lifetime, hourly, func(context.Context) (int, error) { return fail() })
		})},
		{"bare timer", waiting(func(fail func() (int, error)) {
			_, _ = fail()
			time.AfterFunc(time.Hour, func() { _, _ = fail() })
		})},
		{"cenkalti", waiting(func(fail func() (int, error)) {
			go func() {
				_, _ = cenkalti.Retry(lifetime, fail, cenkalti.WithBackOff(cenkalti.NewConstantBackOff(time.Hour)), cenkalti.WithMaxElapsedTime(0))
			}()
		})},
		{"RxGo", waiting(func(fail func() (int, error)) {
			rxgo.Defer([]rxgo.Producer{func(_ context.Context, next chan<- rxgo.Item) {
				_, err := fail()
				next <- rxgo.Error(err)
			}}).BackOffRetry(rxbackoff.NewConstantBackOff(time.Hour), rxgo.WithContext(lifetime))
		})},
		{"failsafe", waiting(func(fail func() (int, error)) { hourlyFailsafe.WithContext(lifetime).GetAsync(fail) })},
		{"ro", waiting(func(fail func() (int, error)) {
			src := ro.NewUnsafeObservable(func(out ro.Observer[int]) ro.Teardown {
				_, err := fail()
				out.Error(err)
				return nil
			})
			go ro.RetryWithConfig[int](ro.RetryConfig{MaxRetries: 3, Delay: time.Hour})(src).SubscribeWithContext(lifetime, ro.NoopObserver[int]())
		})},
	}},
}

// waiting starts n calls, each when the one before has failed, and counts the failures.
func waiting(start func(fail func() (int, error))) func(int) int {
	return func(n int) (failures int) {
		failed := make(chan int, 1)
		fail := func() (int, error) {
			failed <- 1
			return 0, errFailed
		}
		for range n {
			start(fail)
			failures += <-failed
		}
		return failures
	}
}
