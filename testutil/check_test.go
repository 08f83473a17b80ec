package testutil_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/observable"
	op "github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

type (
	ints     = observable.Observable[int]
	stage    = *op.Stage[int]
	handlers = op.Handlers[int]
)

func process(start func(stage) handlers) func(ints) ints {
	return func(src ints) ints { return op.Process(src, start) }
}

func sum(a, b int) int { return a + b }

func collect(all []int, v int) []int { return append(all, v) }

// delayOne holds each value for d, with the source paused, and leaves the end to its caller.
func delayOne(s stage, d time.Duration) func(int) {
	return func(v int) {
		s.SetPaused(true)
		s.After(d, func() {
			s.Emit(v)
			s.SetPaused(false)
		})
	}
}

// Operators that are unusual, but right.
func TestCheckOperatorPassesRightOperators(t *testing.T) {
	for name, right := range map[string]func(ints) ints{
		"identity":      func(s ints) ints { return s },
		"ends early":    func(s ints) ints { return op.Take(s, 2) },
		"ignores input": func(ints) ints { return observable.Just(1) },
		"folds":         func(s ints) ints { return op.Reduce(s, 0, sum) },
		"keeps a tail":  func(s ints) ints { return op.TakeLast(s, 10) },
		"drops":         func(s ints) ints { return op.KeepLatest(s, 2, func(int) {}) },
		"buffers":       func(s ints) ints { return op.Buffer(s, 5000) },
		"slow":          func(s ints) ints { return op.Pace(op.Delay(s, time.Minute), time.Hour) },
		"quick":         func(s ints) ints { return op.Debounce(s, time.Microsecond) },
		"fails":         func(s ints) ints { return op.Timeout(s, time.Millisecond) },
		"shares":        op.Share[int],
		"repeats":       func(s ints) ints { return op.Repeat(s, 2) },
		"polls":         func(s ints) ints { return op.RepeatEvery(s, time.Second) },
		"heartbeat":     func(s ints) ints { return op.Merge(s, observable.Interval(time.Hour)) },
		"pairs":         func(s ints) ints { return op.Zip(s, observable.Interval(time.Second), sum) },
		"falls back":    func(s ints) ints { return op.Catch(s, func(error) ints { return observable.Just(-1) }) },
		"retries":       func(s ints) ints { return retry.Stream(s, retry.MaxRetries(2)) },
		"keeps trying": func(s ints) ints {
			return retry.Stream(s, retry.Forever().WithBackoff(backoff.Constant(30*24*time.Hour)))
		},
		"windows": func(s ints) ints {
			return op.Window(s, 7*time.Second, 7*time.Second, func(from time.Time) int { return from.Second() }, sum)
		},
		"holds a window": func(s ints) ints {
			return op.Flatten(op.Window(s, time.Minute, time.Minute, func(time.Time) []int { return nil }, collect))
		},
		"waits for the end": func(s ints) ints { return op.Flatten(op.Reduce(s, nil, collect)) },
		"jitters":           process(func(s stage) handlers { return handlers{Next: delayOne(s, rand.N(time.Second))} }),
		"has a goroutine": func(s ints) ints {
			return observable.Create(func(ctx context.Context, emit func(int) error) error {
				return s.ForEach(ctx, func(v int) error { return emit(-v) })
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testutil.CheckOperator(t, right)
		})
	}
}

// wrongOperators must fail, under the rule with that number. They run in a child process.
var wrongOperators = map[string]struct {
	op         func(ints) ints
	rule, says string
}{
	"sharesState": {func(src ints) ints {
		total := 0
		return op.Map(src, func(v int) int { total += v; return total })
	}, "1", "a lone one"},
	"sharesAClock": {func(src ints) ints {
		var free time.Time
		return op.Process(src, func(s stage) handlers {
			return handlers{Next: func(v int) {
				free = time.Now().Add(max(time.Until(free), 0) + time.Second)
				delayOne(s, time.Until(free))(v)
			}}
		})
	}, "1", "a lone one"},
	"neverEnds": {process(func(s stage) handlers {
		return handlers{Next: s.Emit, End: func(error) {}}
	}), "2", "never ends"},
	"forgetsToEndOnAnError": {process(func(s stage) handlers {
		return handlers{Next: s.Emit, End: func(err error) {
			if err == nil {
				s.End(nil)
			}
		}}
	}), "2", "which fails after 0 values"},
	"emitsFromItsOwnTimer": {process(func(s stage) handlers {
		return handlers{Next: func(v int) { time.AfterFunc(time.Duration(v)*time.Millisecond, func() { s.Emit(v) }) }}
	}), "2", "outside the subscription's queue"},
	"sleeps": {func(src ints) ints {
		return op.Tap(src, func(int) { time.Sleep(time.Millisecond) })
	}, "3", "took 1ms"},
	"queuesWithoutLimit": {process(func(s stage) handlers {
		held, sourceErr := 1, error(nil)
		release := func() {
			held--
			if held == 0 {
				s.End(sourceErr)
			}
		}
		return handlers{Next: func(v int) {
			held++
			s.After(time.Hour, func() { s.Emit(v); release() })
		}, End: func(err error) { sourceErr = err; release() }}
	}), "4", "held 20000 values"},
	"ignoresAPausedConsumer": {func(src ints) ints { return op.Buffer(src, math.MaxInt) }, "4", "for a paused consumer"},
	"losesItsTail": {process(func(s stage) handlers {
		return handlers{Next: func(v int) { s.After(5*time.Second, func() { s.Emit(v) }) }}
	}), "5", "undelivered"},
	"losesAValueInADrain": {process(func(s stage) handlers {
		return handlers{Next: delayOne(s, time.Second), End: s.End}
	}), "5", "drained at"},
	"losesAValueToAnError": {process(func(s stage) handlers {
		var held []int
		flush := func() {
			for _, v := range held {
				s.Emit(v)
			}
		}
		return handlers{Next: func(v int) { flush(); held = []int{v} }, End: func(err error) {
			if err == nil {
				flush()
			}
			s.End(err)
		}}
	}), "5", "which fails after 1 values"},
	"swallowsTheError": {process(func(s stage) handlers {
		return handlers{Next: s.Emit, End: func(error) { s.End(nil) }}
	}), "5", "swallows"},
	"detachesItsSource": {func(src ints) ints {
		return observable.Create(func(_ context.Context, emit func(int) error) error {
			return src.ForEach(context.Background(), emit)
		})
	}, "6", "does not come from its own subscription"},
	"ignoresItsContext": {func(src ints) ints {
		return op.MapConcurrent(src, 1, func(_ context.Context, v int) (int, error) {
			time.Sleep(time.Minute)
			return v, nil
		})
	}, "6", "after the cancellation"},
	"leaksAGoroutine": {func(src ints) ints {
		return op.Tap(src, func(int) { go func() { <-make(chan int) }() })
	}, "6", "leaves a goroutine"},
	"hidesPanics": {process(func(s stage) handlers {
		return handlers{Next: func(v int) {
			defer func() { _ = recover() }()
			s.Emit(-v)
		}}
	}), "7", "hid the panic"},
	"hidesPanicsFromItsSource": {func(src ints) ints {
		return observable.Create(func(ctx context.Context, emit func(int) error) error {
			if err := src.ForEach(ctx, func(v int) error { return emit(-v) }); err != nil {
				return errors.New("the source failed")
			}
			return nil
		})
	}, "7", "hid the panic"},
}

func TestWrongOperatorInAChild(t *testing.T) {
	if os.Getenv(childFlag) == "" {
		t.Skip("run by TestCheckOperatorNamesTheBrokenRule")
	}
	for name, wrong := range wrongOperators {
		t.Run(name, func(t *testing.T) { testutil.CheckOperator(t, wrong.op) })
	}
}

func TestCheckOperatorNamesTheBrokenRule(t *testing.T) {
	for name, wrong := range wrongOperators {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			out := runChild(t, "^TestWrongOperatorInAChild$/^"+name+"$")
			assert.Equal(t, []string{"breaks rule " + wrong.rule}, regexp.MustCompile(`breaks rule \d`).FindAllString(out, -1), out)
			assert.Contains(t, out, wrong.says)
		})
	}
}
