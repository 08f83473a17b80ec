package main

import (
	"context"
	"errors"

	"github.com/destel/rill"
	"github.com/reactivex/rxgo/v2"
	"github.com/samber/ro"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
)

var chainWorkloads = []workload{
	{id: "chain", title: "Range → Map → Filter → Map → Stream, per value", want: plainLoop, contenders: []contender{
		{"Rebound, Subscribe", func(n int) int { return subscribe(chain(observable.Range(0, n))) }},
		{"Rebound, ForEach", func(n int) int { return forEach(chain(observable.Range(0, n))) }},
		{"Rebound, All", func(n int) int { return all(chain(observable.Range(0, n))) }},
		{"plain loop", plainLoop},
		{"ro", func(n int) int { return roChain(ro.Range(0, int64(n))) }},
		{"rill", rillChain},
		{"RxGo", rxgoChain},
	}},
	{id: "create", title: "The same chain from Create, per value", want: plainLoop, contenders: []contender{
		{"Rebound, Subscribe", func(n int) int { return subscribe(chain(created(n))) }},
		{"Rebound, ForEach", func(n int) int { return forEach(chain(created(n))) }},
		{"ro", roCreated},
	}},
	{id: "resubscribe", title: "One resubscription with no delay", want: identity, contenders: []contender{
		{"Rebound", resubscribe}, {"ro", roResubscribe}, {"RxGo", rxgoResubscribe},
	}},
}

var (
	background = context.Background()
	errFailed  = errors.New("failed")
)

func triple(v int) int  { return 3 * v }
func even(v int) bool   { return v%2 == 0 }
func plusOne(v int) int { return v + 1 }

// ro.Range gives int64.
func triple64(v int64) int64  { return 3 * v }
func even64(v int64) bool     { return v%2 == 0 }
func plusOne64(v int64) int64 { return v + 1 }

func plainLoop(n int) (sum int) {
	for i := range n {
		if v := triple(i); even(v) {
			sum += plusOne(v)
		}
	}
	return sum
}

func chain(src observable.Observable[int]) observable.Observable[int] {
	tripled := operators.Map(src, triple)
	evens := operators.Filter(tripled, even)
	return retry.Stream(operators.Map(evens, plusOne), retry.MaxRetries(3))
}

func created(n int) observable.Observable[int] {
	return observable.Create(func(_ context.Context, emit func(int) error) error {
		for i := range n {
			if err := emit(i); err != nil {
				return err
			}
		}
		return nil
	})
}

func subscribe(src observable.Observable[int]) (sum int) {
	sub := src.Subscribe(background, func(v int) { sum += v })
	<-sub.Done()
	return must(sum, sub.Err())
}

func forEach(src observable.Observable[int]) (sum int) {
	ok(src.ForEach(background, func(v int) error { sum += v; return nil }))
	return sum
}

func all(src observable.Observable[int]) (sum int) {
	for v, err := range src.All(background) {
		sum += must(v, err)
	}
	return sum
}

func roChain(src ro.Observable[int64]) (sum int) {
	ro.Pipe4(src,
		ro.Map(triple64),
		ro.Filter(even64),
		ro.Map(plusOne64),
		ro.RetryWithConfig[int64](ro.RetryConfig{MaxRetries: 3}),
	).Subscribe(ro.OnNext(func(v int64) { sum += int(v) })).Wait()
	return sum
}

// roCreated uses ro's safe constructor, which, like Create, takes values from any goroutine.
func roCreated(n int) int {
	return roChain(ro.NewObservable(func(out ro.Observer[int64]) ro.Teardown {
		for i := range int64(n) {
			out.Next(i)
		}
		out.Complete()
		return nil
	}))
}

// rillChain has one stage fewer: rill has no retry.
func rillChain(n int) (sum int) {
	tripled := rill.Map(rillRange(n), 1, func(v int) (int, error) { return triple(v), nil })
	evens := rill.Filter(tripled, 1, func(v int) (bool, error) { return even(v), nil })
	return rillSum(rill.Map(evens, 1, func(v int) (int, error) { return plusOne(v), nil }))
}

func rillRange(n int) <-chan rill.Try[int] {
	return rill.Generate(func(send func(int), _ func(error)) {
		for i := range n {
			send(i)
		}
	})
}

func rillSum(src <-chan rill.Try[int]) (sum int) {
	for item := range src {
		sum += must(item.Value, item.Error)
	}
	return sum
}

func always(error) bool { return true }

func rxgoChain(n int) (sum int) {
	for item := range rxgo.Range(0, n).
		Map(func(_ context.Context, v any) (any, error) { return triple(v.(int)), nil }).
		Filter(func(v any) bool { return even(v.(int)) }).
		Map(func(_ context.Context, v any) (any, error) { return plusOne(v.(int)), nil }).
		Retry(3, always).Observe() {
		sum += must(item.V, item.E).(int)
	}
	return sum
}

func resubscribe(n int) int {
	attempts, failure := 0, observable.Fail[int](errFailed)
	return subscribe(retry.Stream(observable.Defer(func() observable.Observable[int] {
		if attempts++; attempts < n {
			return failure
		}
		return observable.Just(attempts)
	}), retry.Forever().WithBackoff(backoff.Constant(0))))
}

func roResubscribe(n int) int {
	attempts := 0
	return must(ro.Collect(ro.Retry[int]()(ro.NewUnsafeObservable(func(out ro.Observer[int]) ro.Teardown {
		if attempts++; attempts < n {
			out.Error(errFailed)
		} else {
			out.Next(attempts)
			out.Complete()
		}
		return nil
	}))))[0]
}

func rxgoResubscribe(n int) int {
	attempts := 0
	return must(rxgo.Defer([]rxgo.Producer{func(_ context.Context, next chan<- rxgo.Item) {
		if attempts++; attempts < n {
			next <- rxgo.Error(errFailed)
		} else {
			next <- rxgo.Of(attempts)
		}
	}}).Retry(n, always).ToSlice(1))[0].(int)
}
