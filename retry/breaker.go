package retry

import (
	"context"
	"time"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/retry/internal/breaker"
)

// BreakerOptions configures a [Breaker]. The zero value works, and setting Check is better.
type BreakerOptions struct {
	// IsOutage, if set, alone says which errors mean that the service is down. After one that
	// it accepts, even a [Permanent] one, an item gives up only when it fails alone, and Patience
	// sets no limit. One that it rejects is an answer, which shows that the service is up.
	//
	// Without it, a failure to dial or resolve, HTTP 429 and 503, and an error marked with
	// [Outage] are known to mean an outage. A Permanent error, or one that [Policy.If] rejects,
	// is an answer. Any other is unknown.
	IsOutage func(error) bool
	// Cooldown gives the time between probes; nil means 1 s, doubling to 30 s, with jitter.
	// A panic in it ends the work on whose behalf it was called.
	Cooldown backoff.Strategy
	// Patience limits the wait for evidence. An item gives up without evidence once it has been
	// failing for that long, and no untried work has started for as long. 0 means 10 minutes
	// after an unknown error, and a day after a known one. With a Check, it is at least a day.
	// Nothing gives up under [Forever].
	Patience time.Duration
	// OnChange is called, in order, each time that the breaker opens or closes. It runs
	// within the work that caused the change, so it should be quick.
	OnChange func(open bool)
	// Check, if set, is a health check, such as a database's PingContext. A failure asks for
	// one; one runs at a time, for 5 s at most, and none while all is well. One that fails or
	// panics opens the breaker. Checks are then the probes for items and streams, and one that
	// passes closes it. An item with an unknown error gives up when its last attempt lies
	// between two checks that passed.
	Check func(context.Context) error
}

// Breaker stops the calls to a service that is down, and tells an outage from an item that
// always fails. Share one among all the policies that call one service. It is safe for
// concurrent use. docs/outages.md has all the rules, and their limits.
//
// It opens when its Check fails, or when 10 different calls or items fail with no success
// between. While it is open, [Do], [Async] and the HTTP transport fail at once with
// [ErrOpen], and items and streams wait, without using up their retries. After each cooldown
// one attempt goes through as a probe, and its success closes the breaker. Items and streams
// then come back two at once, and twice as many each second.
//
// An item needs evidence that the service works before it gives up. With no Check, that is
// other work that has succeeded between its first failure and its last attempt. If none does,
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

// SetPaused with true holds the breaker open, with no probe, until a call with false closes it.
// Paused time does not count toward Patience. It pauses a consumer, which stays in its group.
func (b *Breaker) SetPaused(paused bool) {
	check.That(b.inside != nil, "Breaker.SetPaused", "b does not come from NewBreaker")
	b.inside.SetPaused(paused)
}
