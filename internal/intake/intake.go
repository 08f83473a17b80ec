// Package intake has the rule for how many items retry.Each, and the consumers
// that are built on it, hold at once.
package intake

import (
	"cmp"

	"github.com/rebound-go/rebound/internal/check"
)

// Limit checks two of retry.EachOptions, and returns MaxPending or its default.
func Limit(fn string, workers, maxPending int) int {
	check.AtLeast(fn, "Workers", workers, 0)
	check.AtLeast(fn, "MaxPending", maxPending, 0)
	return cmp.Or(maxPending, max(1024, workers))
}
