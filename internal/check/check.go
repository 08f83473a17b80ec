// Package check panics on a programmer's mistake, with a message that names
// the function and the argument.
package check

import (
	"fmt"
	"time"
)

// That panics with "fn: problem" unless ok.
func That(ok bool, fn, problem string) {
	if !ok {
		panic(fn + ": " + problem)
	}
}

// NotNil panics unless the argument is present.
func NotNil(fn, arg string, present bool) {
	if !present {
		panic(fn + ": " + arg + " is nil")
	}
}

// AtLeast panics unless v is least or more. NaN is refused.
func AtLeast[N int | float64 | time.Duration](fn, arg string, v, least N) {
	if v >= least {
		return
	}
	panic(fmt.Sprintf("%s: %s is %v; it must be at least %v", fn, arg, v, least))
}
