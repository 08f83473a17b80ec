//go:build go1.27

package main

import (
	"context"

	"github.com/rebound-go/rebound"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
)

// With Go 1.27, these compare the methods of rebound.Stream with the functions that they call.
func init() {
	workloads = append(workloads,
		workload{id: "methods", title: "Map → Filter → Map → Retry, as functions and as methods, per value", want: plainLoop, contenders: []contender{
			{"Rebound, functions", func(n int) int { return forEach(chain(observable.Range(0, n))) }},
			{"Rebound, methods", func(n int) int {
				return forEach(rebound.From(observable.Range(0, n)).Map(triple).Filter(even).Map(plusOne).Retry(retry.MaxRetries(3)).Observable())
			}},
		}},
		workload{id: "methods-long", title: "Eight stages with Retry, Batch and Each, per value", want: plainLoop, contenders: []contender{
			{"Rebound, functions", longOfFunctions}, {"Rebound, methods", longOfMethods},
		}},
		workload{id: "methods-inner", title: "MergeMap to a chain that is built for each value, per value", want: plainLoop, contenders: []contender{
			{"Rebound, functions", innerOfFunctions}, {"Rebound, methods", innerOfMethods},
		}},
	)
}

func sumOf(_ context.Context, batch []int) (sum int, _ error) {
	for _, v := range batch {
		sum += v
	}
	return sum, nil
}

func valueOf(r retry.Result[[]int, int]) int { return r.Value }

func longOfFunctions(n int) int {
	policy := retry.MaxRetries(3)
	evens := operators.Filter(operators.Map(retry.Stream(observable.Range(0, n), policy), triple), even)
	batches := operators.Batch(operators.DistinctUntilChanged(operators.Map(evens, plusOne), identity), 100, 0)
	return forEach(operators.Map(retry.Each(batches, policy, retry.EachOptions[[]int]{}, sumOf), valueOf))
}

func longOfMethods(n int) int {
	policy := retry.MaxRetries(3)
	return forEach(rebound.From(observable.Range(0, n)).Retry(policy).Map(triple).Filter(even).Map(plusOne).DistinctUntilChanged(identity).
		Batch(100, 0).Each(policy, retry.EachOptions[[]int]{}, sumOf).Map(valueOf).Observable())
}

func innerOfFunctions(n int) int {
	return forEach(operators.MergeMap(observable.Range(0, n), 4, func(v int) observable.Observable[int] {
		return operators.Map(operators.Filter(observable.Just(triple(v)), even), plusOne)
	}))
}

func innerOfMethods(n int) int {
	return forEach(rebound.From(observable.Range(0, n)).MergeMap(4, func(v int) rebound.Stream[int] {
		return rebound.From(observable.Just(triple(v))).Filter(even).Map(plusOne)
	}).Observable())
}
