package retry

import (
	"time"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/retry/internal/breaker"
)

// BreakerOptions configures a [Breaker]. The zero value is a good one.
type BreakerOptions struct {
	// IsOutage says which errors mean that the service is down. An error that it rejects
	// does not open the breaker, and its item gives up without waiting for evidence. After
	// one that it accepts, even a [Permanent] one, the item waits for evidence, and Patience
	// sets no limit. If IsOutage is nil, the breaker guesses: any error may mean an outage,
	// except a panic, a Permanent one, or one that [Policy.If] rejects.
	IsOutage func(error) bool
	// Cooldown gives the time between probes; nil means 1 s, doubling to 30 s, with jitter.
	// A panic in it ends the work on whose behalf it was called.
	Cooldown backoff.Strategy
	// Patience limits the wait for evidence; 0 means 10 minutes. An item gives up without
	// evidence once it has been failing for that long, and no untried work has started
	// for as long. That never happens under [Forever].
	Patience time.Duration
	// OnChange is called, in order, each time that the breaker opens or closes. It runs
	// within the work that caused the change, so it should be quick.
	OnChange func(open bool)
}

// Breaker stops the calls to a service that is down. It tells an outage from an item that
// always fails, by whether other work succeeds meanwhile. Share one among all the
// policies that call one service. It is safe for concurrent use. docs/outages.md has all
// the rules, and their limits.
//
// It opens when 10 different calls or items fail with no success between. While it is
// open, [Do], [Async] and the HTTP transport fail at once with [ErrOpen], and items and
// streams wait, without using up their retries. After each cooldown one attempt goes
// through as a probe, and its success closes the breaker.
//
// An item needs evidence that the service works before it gives up: other work must have
// succeeded between its first failure and its last attempt. If none does,
// [BreakerOptions.Patience] ends the wait.
type Breaker struct {
	inside *breaker.Breaker
}

// NewBreaker returns a closed breaker.
func NewBreaker(opts BreakerOptions) *Breaker {
	check.AtLeast("retry.NewBreaker", "Patience", opts.Patience, 0)
	b := &Breaker{breaker.New(breaker.Options(opts))}
	b.inside.Shell = b
	return b
}

// IsOpen reports whether the breaker takes the service to be down.
func (b *Breaker) IsOpen() bool { return b.inside != nil && b.inside.IsOpen() }
