package retry

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/retry/internal/breaker"
	"github.com/rebound-go/rebound/retry/internal/guard"
	"github.com/rebound-go/rebound/retry/internal/series"
)

// Policy says which failures to retry, how often and how soon. It is an
// immutable value: each method returns a changed copy, and counters belong to
// the call or subscription. The zero Policy is MaxRetries(0).
type Policy struct {
	policy
}

type policy = series.Policy

func (p Policy) rules() *series.Rules { return series.RulesOf(p.policy) }

func (p Policy) with(change func(*series.Rules)) Policy {
	r := *p.rules()
	change(&r)
	return Policy{series.NewPolicy(&r)}
}

func (p Policy) withGuard(place int, g guard.Guard) Policy {
	return p.with(func(r *series.Rules) { r.SetGuard(place, g) })
}

func addHook(hooks []series.Hook, f func(context.Context, Event)) []series.Hook {
	return append(slices.Clip(hooks), func(ctx context.Context, e series.Event) { f(ctx, Event(e)) })
}

// MaxRetries allows n retries, which makes n+1 attempts.
func MaxRetries(n int) Policy {
	check.AtLeast("retry.MaxRetries", "n", n, 0)
	return Policy{}.with(func(r *series.Rules) { r.MaxRetries = n })
}

// Forever sets no limit on the number of retries.
func Forever() Policy { return MaxRetries(math.MaxInt) }

// WithMaxRetries replaces the limit that [MaxRetries] or [Forever] set.
func (p Policy) WithMaxRetries(n int) Policy {
	check.AtLeast("Policy.WithMaxRetries", "n", n, 0)
	return p.with(func(r *series.Rules) { r.MaxRetries = n })
}

// If retries only the errors that retryable accepts; by default that is all of them.
// Given twice, both must accept. It is asked after every failure, except a panic, a
// [Permanent] error, an attempt's timeout and [ErrCompleted]. It is asked about an error
// of the task's own even if it comes after the timeout.
func (p Policy) If(retryable func(error) bool) Policy {
	check.NotNil("Policy.If", "retryable", retryable != nil)
	return p.with(func(r *series.Rules) { r.Retryable = append(slices.Clip(r.Retryable), retryable) })
}

// WithBackoff sets the delays. The default starts at 100 ms and doubles up to
// 30 s, and jitter takes up to half off each delay.
func (p Policy) WithBackoff(s backoff.Strategy) Policy {
	check.NotNil("Policy.WithBackoff", "s", s != nil)
	return p.with(func(r *series.Rules) { r.Backoff = s })
}

// WithAttemptTimeout limits each attempt; 0 means no limit. For a task, d is a
// deadline on its context, and a task that returns success has succeeded even
// after it. For [Stream] and [Resume], d limits the wait for the attempt's first
// value. Either failure matches [context.DeadlineExceeded].
func (p Policy) WithAttemptTimeout(d time.Duration) Policy {
	check.AtLeast("Policy.WithAttemptTimeout", "d", d, 0)
	return p.with(func(r *series.Rules) { r.AttemptTimeout = d })
}

// WithMaxElapsed starts no attempt later than d after the first failure; 0
// means no limit. It does not interrupt an attempt.
func (p Policy) WithMaxElapsed(d time.Duration) Policy {
	check.AtLeast("Policy.WithMaxElapsed", "d", d, 0)
	return p.with(func(r *series.Rules) { r.MaxElapsed = d })
}

// WithResetAfter counts a stream's attempt as a recovery once it has lasted for the given
// time after its first value; 0 means never. A recovery restarts the count, the backoff
// and the elapsed time: when that attempt fails, it counts as the first.
func (p Policy) WithResetAfter(healthy time.Duration) Policy {
	check.AtLeast("Policy.WithResetAfter", "healthy", healthy, 0)
	return p.with(func(r *series.Rules) { r.Recovery.ResetAfter = healthy })
}

// WithResetOnValue counts any value as a recovery. For a server that sends one
// value and then drops the connection, [Policy.WithResetAfter] is safer.
func (p Policy) WithResetOnValue() Policy {
	return p.with(func(r *series.Rules) { r.Recovery.ResetOnValue = true })
}

// WithRetryOnComplete is for feeds that should never end: a stream's completion
// becomes a failure, [ErrCompleted].
func (p Policy) WithRetryOnComplete() Policy {
	return p.with(func(r *series.Rules) { r.Recovery.RetryOnComplete = true })
}

// WithMaxHint cuts longer hints from [After] to d. The default is one hour, and
// 0 ignores hints.
func (p Policy) WithMaxHint(d time.Duration) Policy {
	check.AtLeast("Policy.WithMaxHint", "d", d, 0)
	return p.with(func(r *series.Rules) { r.MaxHint = d })
}

// WithBudget has every retry paid for from b, which other policies may share.
func (p Policy) WithBudget(b *Budget) Policy {
	check.NotNil("Policy.WithBudget", "b", b != nil)
	check.That(b.inside != nil, "Policy.WithBudget", "b does not come from NewBudget")
	return p.withGuard(guard.BudgetPlace, b.inside)
}

// WithBreaker has every attempt pass through b, in place of any earlier breaker.
func (p Policy) WithBreaker(b *Breaker) Policy {
	check.NotNil("Policy.WithBreaker", "b", b != nil)
	check.That(b.inside != nil, "Policy.WithBreaker", "b does not come from NewBreaker")
	for _, watch := range p.rules().OnBreaker {
		watch(b.inside)
	}
	return p.withGuard(guard.BreakerPlace, b.inside)
}

// OnBreaker has f called with the policy's breaker: now if it has one, and at every later
// [Policy.WithBreaker]. It serves telemetry. The function that f returns, unless it is
// nil, is called as [BreakerOptions.OnChange] is, for as long as the breaker lives.
func (p Policy) OnBreaker(f func(*Breaker) (onChange func(open bool))) Policy {
	check.NotNil("Policy.OnBreaker", "f", f != nil)
	watch := func(g guard.Guard) {
		if b := shellOf(g); b != nil {
			b.inside.Listen(f(b))
		}
	}
	watch(p.rules().Guards()[guard.BreakerPlace])
	return p.with(func(r *series.Rules) { r.OnBreaker = append(slices.Clip(r.OnBreaker), watch) })
}

// Breaker returns what [Policy.WithBreaker] was given, or nil.
func (p Policy) Breaker() *Breaker { return shellOf(p.rules().Guards()[guard.BreakerPlace]) }

func shellOf(g guard.Guard) *Breaker {
	if b, ok := g.(*breaker.Breaker); ok {
		return b.Shell.(*Breaker)
	}
	return nil
}

// WithLimiter has every attempt wait for a turn from l, in place of any earlier limiter.
func (p Policy) WithLimiter(l *Limiter) Policy {
	check.NotNil("Policy.WithLimiter", "l", l != nil)
	check.That(l.inside != nil, "Policy.WithLimiter", "l does not come from NewLimiter")
	return p.withGuard(guard.LimiterPlace, l.inside)
}

// WithHedge starts another copy of an attempt that has not finished after the given
// time, and up to extra copies in all, each that much later than the last. For a
// stream, finishing means giving a first value. An extra of 0 turns hedging off.
// Copies run at once, so use it only for work that is safe to repeat.
//
// The first success wins, and the other copies are cancelled and waited for. The
// attempt fails when every copy that started has failed, or at once on a panic, a
// [Permanent] error or one that [Policy.If] rejects. A copy needs a budget token, a
// limiter's turn and a closed breaker, and is skipped if it cannot have them at once.
func (p Policy) WithHedge(after time.Duration, extra int) Policy {
	check.AtLeast("Policy.WithHedge", "after", after, 0)
	check.AtLeast("Policy.WithHedge", "extra", extra, 0)
	return p.with(func(r *series.Rules) { r.Hedge = series.Hedge{After: after, Copies: extra} })
}

// OnAttempt adds a function that runs as each attempt starts, and should be quick. The
// attempt, with all its hedged copies, runs under the context that f returns. The
// function that f returns, unless it is nil, is called exactly once with the attempt's
// outcome, however the attempt ends. If a stream is drained, or stopped from downstream,
// the outcome is a success if the attempt has given a value, and otherwise
// [context.Canceled].
func (p Policy) OnAttempt(f func(context.Context, Attempt) (context.Context, func(error))) Policy {
	check.NotNil("Policy.OnAttempt", "f", f != nil)
	observe := func(ctx context.Context, a series.Attempt) (context.Context, func(error)) { return f(ctx, Attempt(a)) }
	return p.with(func(r *series.Rules) { r.OnAttempt = r.OnAttempt.Then(observe) })
}

// OnRetry adds a hook that runs before each wait. Hooks run in the order given and may
// block; the wait starts when they have returned. If that would pass a limit on time, the
// time that they took counts toward the wait. Calls and items that share the policy run
// their hooks concurrently, but one [Each] runs no more than Workers at once.
func (p Policy) OnRetry(f func(context.Context, Event)) Policy {
	check.NotNil("Policy.OnRetry", "f", f != nil)
	return p.with(func(r *series.Rules) { r.OnRetry = addHook(r.OnRetry, f) })
}

// OnGiveUp adds a hook that runs once, with the final error, before the end is reported.
// It also runs when the context ends after a failure, and then gets that ended context.
// It does not run when a stream is stopped from downstream, as by Take.
func (p Policy) OnGiveUp(f func(context.Context, Event)) Policy {
	check.NotNil("Policy.OnGiveUp", "f", f != nil)
	return p.with(func(r *series.Rules) { r.OnGiveUp = addHook(r.OnGiveUp, f) })
}

// Event describes a failure to a hook.
type Event struct {
	Attempt int           // the attempt that failed, from 1; 0 if none was allowed to start
	Err     error         // its error; for OnGiveUp, the final error
	Delay   time.Duration // the wait that follows; 0 for OnGiveUp
	Elapsed time.Duration // since the first failure
}
