package series

import (
	"context"
	"log/slog"
	"math"
	"time"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/retry/internal/guard"
)

// Rules is the inside of a retry.Policy, whose methods document its fields. It does not
// change once a Policy has it.
type Rules struct {
	MaxRetries                          int
	Retryable                           []func(error) bool
	Backoff                             backoff.Strategy
	AttemptTimeout, MaxElapsed, MaxHint time.Duration
	Recovery                            Recovery
	Hedge                               Hedge
	OnAttempt                           Observer
	OnRetry, OnGiveUp                   []Hook
	OnBreaker                           []func(guard.Guard)

	guards  guard.Set
	guarded bool // it has at least one
	logger  *slog.Logger
}

// Recovery says when a stream is healthy.
type Recovery struct {
	ResetAfter                    time.Duration
	ResetOnValue, RetryOnComplete bool
}

// Hedge says when an attempt gets copies, and how many.
type Hedge struct {
	After  time.Duration
	Copies int
}

// Hook is a function that OnRetry or OnGiveUp was given.
type Hook func(context.Context, Event)

// Guards returns the policy's guards.
func (r *Rules) Guards() *guard.Set { return &r.guards }

// Guarded reports whether there is any.
func (r *Rules) Guarded() bool { return r.guarded }

// SetGuard puts g in its place.
func (r *Rules) SetGuard(place int, g guard.Guard) { r.guards[place], r.guarded = g, true }

// Logger returns the policy's logger, or nil.
func (r *Rules) Logger() *slog.Logger { return r.logger }

// SetLogger sets it.
func (r *Rules) SetLogger(logger *slog.Logger) { r.logger = logger }

func (r *Rules) endless() bool { return r.MaxRetries == math.MaxInt }

var defaults = &Rules{
	Backoff: backoff.Jitter(backoff.Exponential(100*time.Millisecond, 30*time.Second), 0.5),
	MaxHint: time.Hour,
}

// Policy is what a retry.Policy embeds. So the packages beside retry can get at its
// rules, and users see no field or method for that.
type Policy struct{ custom *Rules }

// NewPolicy returns a Policy that has r.
func NewPolicy(r *Rules) Policy { return Policy{r} }

func (p Policy) rules() *Rules {
	if p.custom == nil {
		return defaults
	}
	return p.custom
}

// RulesOf returns the rules of a retry.Policy.
func RulesOf(p interface{ rules() *Rules }) *Rules { return p.rules() }

// Public has the errors that package retry declares, for its users to find there. That
// package sets it as it is initialised.
var Public struct {
	Reasons         [guard.Reasons]error
	Completed, Skip error
	// Error makes a *retry.Error. retryAfter is 0 unless a guard has turned a call away.
	Error func(attempts int, elapsed time.Duration, reason, last error, retryAfter time.Duration) error
	// RetryAfter returns that of err, if err itself is a *retry.Error, and otherwise 0. untried
	// says that the guard turned away the call's first attempt.
	RetryAfter func(err error) (_ time.Duration, untried bool)
	// Named returns what is in err, if err itself is a retry.BatchError.
	Named func(err error) (map[int]error, bool)
}
