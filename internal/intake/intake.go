// Package intake has what retry.Each and package consumer must agree on: how
// much they hold at once, and the terms on which a broker lends its messages.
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

// ByteLimit checks MaxBytes, and returns it or its default.
func ByteLimit(fn string, maxBytes int) int {
	check.AtLeast(fn, "MaxBytes", maxBytes, 0)
	return cmp.Or(maxBytes, 256<<20)
}
