package main

import (
	"context"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/destel/rill"
	"github.com/sony/gobreaker"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	core "github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/consumer/consumertest"
	"github.com/rebound-go/rebound/retry/flow"
)

type (
	itemOptions = retry.EachOptions[int]
	record      = consumertest.Message[int]
)

// itemWorkloads have the options that the README recommends, 8 workers, and ForEach.
var itemWorkloads = []workload{
	{id: "readme", title: "A breaker, a Monitor and a DeadLetter, per item", want: sumOfTriples, contenders: recommended(handle)},
	{id: "readme5us", title: "The same with a handler of 5 µs, per item", want: sumOfTriples, contenders: recommended(fiveMicroseconds)},
	{id: "eachbreaker", title: "Each with a breaker alone, per item", want: sumOfTriples, contenders: []contender{
		{"Rebound", func(n int) int { return eachOf(n, policyWithBreaker, itemOptions{}, handle) }},
		{"Rebound, with Check", func(n int) int { return eachOf(n, checked(), itemOptions{}, handle) }},
		{"rill and gobreaker", rillWithBreaker(handle)},
	}},
	{id: "eachoptions", title: "Each with no breaker, per item", want: sumOfTriples, contenders: []contender{
		{"Rebound", func(n int) int { return eachOf(n, policy, itemOptions{}, handle) }},
		{"Rebound, 1,000 keys", func(n int) int { return eachOf(n, policy, itemOptions{Key: keyOf}, handle) }},
		{"Rebound, a Monitor", func(n int) int { return eachOf(n, policy, itemOptions{Monitor: new(retry.Monitor)}, handle) }},
		{"rill Map", func(n int) int { return rillSum(rill.Map(rillRange(n), workers, rillHandle)) }},
	}},
	{id: "eachbatch", title: "EachBatch of 100, per item", want: sumOfTriples, contenders: []contender{
		{"Rebound", eachBatch}, {"rill Batch and Map", rillBatch},
	}},
}

type itemHandler = func(context.Context, int) (int, error)

func recommended(f itemHandler) []contender {
	return []contender{
		{"Rebound, Each", func(n int) int {
			return eachOf(n, checked(), itemOptions{Monitor: new(retry.Monitor), DeadLetter: noLetter[int], Stop: make(chan struct{})}, f)
		}},
		{"Rebound, Consume", func(n int) int { return consumeLog(n, f) }},
		{"Rebound, a flow", func(n int) int { return flowOverLog(n, f) }},
		{"rill and gobreaker", rillWithBreaker(f)},
	}
}

// fiveMicroseconds computes for that long.
func fiveMicroseconds(ctx context.Context, v int) (int, error) {
	start := time.Now()
	for spent := time.Duration(0); spent < 5*time.Microsecond; {
		spent = time.Since(start)
	}
	return handle(ctx, v)
}

func checked() retry.Policy {
	return policy.WithBreaker(retry.NewBreaker(retry.BreakerOptions{Check: func(context.Context) error { return nil }}))
}

func noLetter[T any](_ context.Context, _ T, err error) error { return err }

var thousandKeys = func() (keys [1000]string) {
	for i := range keys {
		keys[i] = strconv.Itoa(i)
	}
	return keys
}()

func keyOf(v int) string { return thousandKeys[v%len(thousandKeys)] }

func sumResults[T, R any](results observable.Observable[retry.Result[T, R]], value func(retry.Result[T, R]) int) (sum int) {
	ok(results.ForEach(background, func(r retry.Result[T, R]) error {
		sum += value(r)
		return r.Err
	}))
	return sum
}

func eachOf(n int, p retry.Policy, opts itemOptions, f itemHandler) int {
	opts.Workers = workers
	return sumResults(retry.Each(observable.Range(0, n), p, opts, f), func(r retry.Result[int, int]) int { return r.Value })
}

func rillWithBreaker(f itemHandler) func(int) int {
	return func(n int) int {
		breaker := gobreaker.NewTwoStepCircuitBreaker(gobreaker.Settings{})
		return rillSum(rill.Map(rillRange(n), workers, func(v int) (int, error) {
			done := must(breaker.Allow())
			v, err := f(background, v)
			done(err == nil)
			return v, err
		}))
	}
}

// numbersLog is a log of the numbers below n, in a partition for each worker. The time to fill it is not measured.
func numbersLog(n int) core.Source[record] {
	broker := consumertest.NewLog[int](consumertest.LogOptions{Partitions: workers})
	for v := range n {
		broker.Publish("", v)
	}
	startTiming()
	return broker.Source()
}

func consumeLog(n int, f itemHandler) int {
	stop := make(chan struct{})
	opts := retry.EachOptions[record]{Workers: workers, Monitor: new(retry.Monitor), DeadLetter: noLetter[record], Stop: stop}
	results := core.Consume(numbersLog(n), checked(), opts, func(ctx context.Context, r record) (int, error) { return f(ctx, r.Value) })
	return sumResults(results, func(r retry.Result[record, int]) int {
		if n--; n == 0 {
			close(stop)
		}
		return r.Value
	})
}

// flowOverLog has no result to add up, so it notes what its handler returns.
func flowOverLog(n int, f itemHandler) int {
	values, stop := make([]int, n), make(chan struct{})
	var left atomic.Int64
	left.Store(int64(n))
	records := flow.From(numbersLog(n), flow.Options[record]{Monitor: new(retry.Monitor), DeadLetter: noLetter[record], Stop: stop})
	ok(flow.Each(records, checked(), flow.Stage[record]{Workers: workers}, func(ctx context.Context, r record) (_ struct{}, err error) {
		if values[r.Value], err = f(ctx, r.Value); left.Add(-1) == 0 {
			close(stop)
		}
		return struct{}{}, err
	}).Run(background))
	return total(values)
}

func eachBatch(n int) int {
	results := retry.EachBatch(observable.Range(0, n), policy, itemOptions{Workers: workers}, 100, time.Second, func(context.Context, []int) error { return nil })
	return sumResults(results, func(r retry.Result[int, struct{}]) int { return triple(r.Input) })
}

func rillBatch(n int) int {
	return rillSum(rill.Map(rill.Batch(rillRange(n), 100, time.Second), workers, func(batch []int) (int, error) { return triple(total(batch)), nil }))
}
