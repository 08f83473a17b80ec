package backoff_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/internal/testkit"
)

const (
	s       = time.Second
	longest = time.Duration(math.MaxInt64)
)

func delays(strategy backoff.Strategy, n int, draw float64) []time.Duration {
	var all []time.Duration
	for step := (backoff.Step{Retry: 1, Rand: draw}); step.Retry <= n; step.Retry++ {
		step.Previous = strategy(step)
		all = append(all, step.Previous)
	}
	return all
}

func Example() {
	strategy := backoff.Exponential(time.Second, 10*time.Second)
	for retry := 1; retry <= 5; retry++ {
		fmt.Print(strategy(backoff.Step{Retry: retry}), " ")
	}
	// Output: 1s 2s 4s 8s 10s
}

func TestSequences(t *testing.T) {
	for name, c := range map[string]struct {
		strategy backoff.Strategy
		want     []time.Duration
	}{
		"Constant":      {backoff.Constant(s), []time.Duration{s, s, s}},
		"Linear":        {backoff.Linear(s, 2*s, 6*s), []time.Duration{s, 3 * s, 5 * s, 6 * s}},
		"Exponential":   {backoff.Exponential(s, 5*s), []time.Duration{s, 2 * s, 4 * s, 5 * s}},
		"from zero":     {backoff.Exponential(0, s), []time.Duration{0, 0}},
		"ExponentialBy": {backoff.ExponentialBy(4*s, 1.5, 10*s), []time.Duration{4 * s, 6 * s, 9 * s, 10 * s}},
		"Fibonacci":     {backoff.Fibonacci(s, 6*s), []time.Duration{s, s, 2 * s, 3 * s, 5 * s, 6 * s}},
		"Sequence":      {backoff.Sequence(3*s, s), []time.Duration{3 * s, s, s}},
		"Decorrelated":  {backoff.Decorrelated(s, 5*s), []time.Duration{2 * s, 3500 * time.Millisecond, 5 * s}},
		"Jitter":        {backoff.Jitter(backoff.Constant(4*s), 0.5), []time.Duration{3 * s}},
	} {
		assert.Equal(t, c.want, delays(c.strategy, len(c.want), 0.5), name)
	}
}

func TestGrowthStopsAtTheLimit(t *testing.T) {
	for _, strategy := range []func(limit time.Duration) backoff.Strategy{
		func(limit time.Duration) backoff.Strategy { return backoff.Exponential(2*s, limit) },
		func(limit time.Duration) backoff.Strategy { return backoff.ExponentialBy(2*s, 2, limit) },
	} {
		for limit, from := range map[time.Duration]int{5 * time.Minute: 9, longest: 34} {
			for retry, d := range delays(strategy(limit), 10_000, 0)[from-1:] {
				require.Equal(t, limit, d, "retry %d", from+retry)
			}
		}
	}
}

func TestJitterLivesOnAtTheLimit(t *testing.T) {
	random, atLimit := rand.New(rand.NewPCG(1, 1)), 0
	strategy := backoff.Jitter(backoff.Exponential(s, 5*s), 0.2)
	for range 10_000 {
		d := strategy(backoff.Step{Retry: 50, Rand: random.Float64()})
		require.True(t, d >= 4*s && d <= 5*s, d)
		if d == 5*s {
			atLimit++
		}
	}
	assert.Less(t, atLimit, 100)
}

func TestJitterIsIndependentOfARandomStrategy(t *testing.T) {
	random, most := rand.New(rand.NewPCG(1, 1)), time.Duration(0)
	strategy := backoff.Jitter(backoff.Decorrelated(s, time.Minute), 1)
	for range 10_000 {
		most = max(most, strategy(backoff.Step{Retry: 1, Rand: random.Float64()}))
	}
	assert.Greater(t, most, 2900*time.Millisecond, "with one draw for both, it never passes 1.125 s")
}

func TestEveryDelayIsWithinItsBounds(t *testing.T) {
	testkit.Property(t, func(t *rapid.T) {
		duration := func(label string, least time.Duration) time.Duration {
			return time.Duration(rapid.Int64Min(int64(least)).Draw(t, label))
		}
		initial := duration("initial", 0)
		limit, fraction := duration("limit", initial), rapid.Float64Range(0, 1).Draw(t, "fraction")
		step := backoff.Step{
			Retry:    rapid.IntMin(1).Draw(t, "retry"),
			Previous: duration("previous", 0),
			Rand:     rapid.Float64Range(0, math.Nextafter(1, 0)).Draw(t, "rand"),
		}
		for i, strategy := range []backoff.Strategy{
			backoff.Constant(initial),
			backoff.Linear(initial, duration("step", 0), limit),
			backoff.Exponential(initial, limit),
			backoff.ExponentialBy(initial, rapid.Float64Min(1).Draw(t, "factor"), limit),
			backoff.Fibonacci(initial, limit),
			backoff.Sequence(initial, limit),
			backoff.Decorrelated(initial, limit),
		} {
			d := strategy(step)
			assert.True(t, d >= initial && d <= limit, "strategy %d gave %d", i, d)
			jittered := backoff.Jitter(backoff.Constant(d), fraction)(step)
			assert.True(t, jittered >= 0 && jittered <= d, "jitter on %d gave %d", d, jittered)
			assert.GreaterOrEqual(t, float64(jittered), (1-fraction-1e-12)*float64(d))
		}
	})
}

func TestMistakesPanic(t *testing.T) {
	testkit.Mistakes(t, map[string]func(){
		"backoff.Constant: d ":            func() { backoff.Constant(-1) },
		"backoff.Linear: step ":           func() { backoff.Linear(s, -1, s) },
		"backoff.Exponential: limit ":     func() { backoff.Exponential(2*s, s) },
		"backoff.ExponentialBy: factor ":  func() { backoff.ExponentialBy(s, math.NaN(), s) },
		"backoff.Fibonacci: initial ":     func() { backoff.Fibonacci(-1, s) },
		"backoff.Sequence: delays ":       func() { backoff.Sequence() },
		"backoff.Sequence: one of delays": func() { backoff.Sequence(s, -1) },
		"backoff.Decorrelated: limit ":    func() { backoff.Decorrelated(s, 0) },
		"backoff.Jitter: s ":              func() { backoff.Jitter(nil, 0) },
		"backoff.Jitter: fraction ":       func() { backoff.Jitter(backoff.Constant(s), 1.1) },
	})
}
