//go:build !race

package retry_test

import (
	"context"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
)

func TestAllocations(t *testing.T) {
	const n = 10_000
	ctx, p := t.Context(), every(0, math.MaxInt)
	double := func(v int) int { return 2 * v }
	chain := func(src observable.Observable[int]) observable.Observable[int] {
		return retry.Stream(operators.Map(operators.Filter(operators.Map(src, double), func(v int) bool { return v%4 == 0 }), double), p)
	}
	drain := func(src observable.Observable[int]) func() {
		return func() { <-src.Subscribe(ctx, func(int) {}).Done() }
	}
	repeat := func(f func()) func() {
		return func() {
			for range n {
				f()
			}
		}
	}
	created := observable.Create(func(_ context.Context, emit func(int) error) error {
		repeat(func() { _ = emit(1000) })()
		return nil
	})
	handle := func(_ context.Context, v int) (int, error) { return v, nil }

	for name, c := range map[string]struct {
		run  func()
		each float64
	}{
		"a value into Subscribe": {drain(chain(observable.Range(0, n))), 0},
		"a value from Create":    {drain(chain(created)), 0},
		"a value into ForEach":   {func() { _ = chain(observable.Range(0, n)).ForEach(ctx, func(int) error { return nil }) }, 0},
		"a resubscription":       {drain(retry.Stream(observable.Fail[int](errFlaky), every(0, n))), 1},
		"Do":                     {repeat(func() { _, _ = retry.Do(ctx, p, succeed) }), 0},
		"Async and Wait":         {repeat(func() { _, _ = retry.Async(ctx, p, succeed).Wait(ctx) }), 5},
		"MapConcurrent":          {drain(operators.MapConcurrent(observable.Range(0, n), 8, handle)), 2},
		"Each":                   {drain(inputs(retry.Each(observable.Range(0, n), p, options{MaxPending: 16}, handle))), 1},
	} {
		assert.LessOrEqual(t, testing.AllocsPerRun(3, c.run)/n, c.each+0.02, name)
	}
}
