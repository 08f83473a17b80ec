// Package backoff computes the delays between attempts.
//
// A [Strategy] is a pure function, so one value serves every subscription. Those
// made here take constant time for any retry number, never return a negative
// delay and never pass their limit. A constructor panics on a negative
// duration, or on a limit below the initial delay.
package backoff

import (
	"math"
	"slices"
	"time"

	"github.com/rebound-go/rebound/internal/check"
)

// Step is all that a [Strategy] may depend on.
type Step struct {
	Retry    int           // 1 before the first retry
	Previous time.Duration // what the strategy returned last time; 0 at first
	Rand     float64       // uniform in [0, 1), from the scheduler
}

// Strategy returns the delay before a retry.
type Strategy func(Step) time.Duration

// Constant always waits d.
func Constant(d time.Duration) Strategy {
	check.AtLeast("backoff.Constant", "d", d, 0)
	return func(Step) time.Duration { return d }
}

// Linear waits initial, and then step longer each time, up to limit.
func Linear(initial, step, limit time.Duration) Strategy {
	checkRange("backoff.Linear", initial, limit)
	check.AtLeast("backoff.Linear", "step", step, 0)
	return func(s Step) time.Duration {
		return initial + times(step, int64(s.index()), limit-initial)
	}
}

// Exponential waits initial, and then twice as long each time, up to limit. From
// 0 it never waits.
func Exponential(initial, limit time.Duration) Strategy {
	checkRange("backoff.Exponential", initial, limit)
	return func(s Step) time.Duration {
		if n := s.index(); initial <= limit>>n {
			return initial << n
		}
		return limit
	}
}

// ExponentialBy is [Exponential] with another factor, which must be at least 1.
func ExponentialBy(initial time.Duration, factor float64, limit time.Duration) Strategy {
	checkRange("backoff.ExponentialBy", initial, limit)
	check.AtLeast("backoff.ExponentialBy", "factor", factor, 1)
	return func(s Step) time.Duration {
		if initial == 0 {
			return 0
		}
		return clamp(math.Round(float64(initial)*math.Pow(factor, float64(s.index()))), initial, limit)
	}
}

// fibonacci holds every Fibonacci number that fits in an int64.
var fibonacci = func() (f [92]int64) {
	f[0], f[1] = 1, 1
	for i := 2; i < len(f); i++ {
		f[i] = f[i-1] + f[i-2]
	}
	return f
}()

// Fibonacci waits initial times 1, 1, 2, 3, 5…, up to limit.
func Fibonacci(initial, limit time.Duration) Strategy {
	checkRange("backoff.Fibonacci", initial, limit)
	return func(s Step) time.Duration {
		if n := s.index(); n < len(fibonacci) {
			return times(initial, fibonacci[n], limit)
		}
		return times(initial, math.MaxInt64, limit)
	}
}

// Sequence waits each of delays in turn; the last one repeats.
func Sequence(delays ...time.Duration) Strategy {
	check.That(len(delays) > 0, "backoff.Sequence", "delays is empty")
	check.AtLeast("backoff.Sequence", "one of delays", slices.Min(delays), 0)
	delays = slices.Clone(delays)
	return func(s Step) time.Duration { return delays[min(s.index(), len(delays)-1)] }
}

// Decorrelated draws a delay between initial and three times the previous one,
// and cuts it to limit.
func Decorrelated(initial, limit time.Duration) Strategy {
	checkRange("backoff.Decorrelated", initial, limit)
	return func(s Step) time.Duration {
		low, high := float64(initial), 3*float64(max(s.Previous, initial))
		return clamp(low+s.Rand*(high-low), initial, limit)
	}
}

// Jitter shortens each delay d of s at random, to between (1 - fraction) × d
// and d. A fraction of 1 is full jitter. Because it only shortens, delays stay
// spread out at the limit of s and never pass it.
func Jitter(s Strategy, fraction float64) Strategy {
	check.NotNil("backoff.Jitter", "s", s != nil)
	check.That(fraction >= 0 && fraction <= 1, "backoff.Jitter", "fraction must be between 0 and 1")
	return func(step Step) time.Duration {
		// s may be random too. It gets the low digits of the draw, or the two
		// would move in lockstep.
		draw := step.Rand
		_, step.Rand = math.Modf(draw * 1_048_583)
		d := max(s(step), 0)
		return d - clamp(float64(d)*fraction*draw, 0, d)
	}
}

// index counts retries from 0.
func (s Step) index() int { return max(s.Retry, 1) - 1 }

func checkRange(fn string, initial, limit time.Duration) {
	check.AtLeast(fn, "initial", initial, 0)
	check.AtLeast(fn, "limit", limit, initial)
}

// times returns d × n, or limit if that is less.
func times(d time.Duration, n int64, limit time.Duration) time.Duration {
	if d > 0 && n > int64(limit/d) {
		return limit
	}
	return d * time.Duration(n)
}

// clamp converts ns, comparing first so that the conversion cannot overflow.
func clamp(ns float64, low, high time.Duration) time.Duration {
	if ns >= float64(high) {
		return high
	}
	return min(max(time.Duration(ns), low), high)
}
