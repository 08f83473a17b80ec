package main

import (
	"context"
	"strconv"
	"time"

	"github.com/destel/rill"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
)

const workers = 8

var poolWorkloads = []workload{
	{id: "ordered", title: "MapConcurrent, 8 workers, per item", want: sumOfTriples, contenders: []contender{
		{"Rebound", func(n int) int { return subscribe(operators.MapConcurrent(observable.Range(0, n), workers, handle)) }},
		{"rill OrderedMap", func(n int) int { return rillSum(rill.OrderedMap(rillRange(n), workers, rillHandle)) }},
	}},
	{id: "each", title: "Each, 8 workers, per item", want: sumOfTriples, contenders: []contender{
		{"Rebound", func(n int) int { return each(n, policy, retry.EachOptions[int]{Workers: workers}, handle) }},
		{"rill Map", func(n int) int { return rillSum(rill.Map(rillRange(n), workers, rillHandle)) }},
	}},
	{id: "pending", title: "Each with keys, one attempt in ten failing, per item", size: 4_000_000, want: sumOfTriples, contenders: []contender{
		{"Rebound, 10,000 pending", func(n int) int { return keyed(n, 10_000) }},
		{"Rebound, 1,000,000 pending", func(n int) int { return keyed(n, 1_000_000) }},
	}},
}

func sumOfTriples(n int) int { return 3 * n * (n - 1) / 2 }

func handle(_ context.Context, v int) (int, error) { return triple(v), nil }

func rillHandle(v int) (int, error) { return triple(v), nil }

func each(n int, p retry.Policy, opts retry.EachOptions[int], f func(context.Context, int) (int, error)) int {
	results := retry.Each(observable.Range(0, n), p, opts, f)
	return subscribe(operators.Map(results, func(r retry.Result[int, int]) int { return must(r.Value, r.Err) }))
}

// keyed has ten pending items to a key. The source outruns the workers, so the
// limit is reached.
func keyed(n, pending int) int {
	keys := make([]string, pending/10)
	for i := range keys {
		keys[i] = strconv.Itoa(i)
	}
	opts := retry.EachOptions[int]{Workers: workers, MaxPending: pending, Key: func(v int) string { return keys[v%len(keys)] }}
	return each(n, policy.WithBackoff(backoff.Constant(time.Millisecond)), opts, func(ctx context.Context, v int) (int, error) {
		if v%9 == 0 && retry.AttemptFrom(ctx).Number == 1 {
			return 0, errFailed
		}
		return triple(v), nil
	})
}
