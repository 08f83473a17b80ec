// Package audit puts an operator through the contract in package observable's
// documentation. The library's own contract suite and testutil.CheckOperator both
// stand on it. The suite says what each operator claims; for a user's operator,
// the claims are worked out from how it behaves.
package audit

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/rebound-go/rebound/internal/engine"
)

// Stream is the type of every stream in an audit.
type Stream = engine.Source[int]

// ErrSource is the error with which the sources of an audit fail.
var ErrSource = errors.New("the source failed")

// Claims are what an operator promises beyond the contract.
type Claims struct {
	Holds   int  // if set, each value in gives one out, with at most this many held
	Timed   bool // a slow consumer may get other values, or another order
	Shields bool // the stream need not end with its source's error
	Retries bool // the source's subscriptions never overlap
}

// Tools are what an operator under audit is built from.
type Tools struct {
	Tick     time.Duration
	Callback func()                      // every callback calls it
	Block    func(context.Context) error // every callback that may block calls it
	Other    func() Stream               // a second source, or an inner stream
	Dropped  func()                      // the operator says that it dropped a value
}

// Harness is testutil.Harness, which lies above this package.
type Harness interface {
	Context() context.Context
	Advance(d time.Duration)
	Elapsed() time.Duration
}

// Runner is testutil.Run.
type Runner[H Harness] = func(t *testing.T, body func(*testing.T, H))

// Known checks an operator whose claims are known.
func Known[H Harness](t *testing.T, run Runner[H], claims Claims, apply func(Tools, Stream) Stream) {
	t.Helper()
	newSuite(run, operator{Claims: claims, apply: apply, known: true}).check(t)
}

// Unknown checks an operator of which nothing is known, not even its scale of time.
func Unknown[H Harness](t *testing.T, run Runner[H], op func(Stream) Stream) {
	t.Helper()
	apply := func(_ Tools, src Stream) Stream { return op(src) }
	newSuite(run, operator{Claims: Claims{Timed: true, Shields: true}, apply: apply}).check(t)
}

type operator struct {
	Claims
	apply func(Tools, Stream) Stream
	known bool
}

// rule is a rule of the contract.
type rule string

const (
	cold     rule = "rule 1 (cold: each subscription starts afresh)"
	serial   rule = "rule 2 (serial: values one at a time, and then an end)"
	quick    rule = "rule 3 (a callback on the queue must not block)"
	bounded  rule = "rule 4 (bounded: a slow consumer pauses its source)"
	lossless rule = "rule 5 (an accepted value is not lost, and nor is an error)"
	tidy     rule = "rule 6 (nothing outlives its subscription)"
	panics   rule = "rule 7 (a panic ends the subscription with a PanicError)"
)

// Reporter is told of each breach. A testing.T is one.
type Reporter interface {
	Errorf(format string, args ...any)
}

func (r rule) broken(to Reporter, format string, args ...any) {
	to.Errorf("the operator breaks %s: %s", r, fmt.Sprintf(format, args...))
}
