package retry_test

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/internal/testkit"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

// scenario is a policy, a caller and a script. Attempts and waits take whole
// seconds and the caller's limits fall between them, so that nothing ties.
type scenario struct {
	Retries, Tokens            int // no budget if Tokens is 0
	Delay, MaxElapsed, Timeout time.Duration
	Deadline                   time.Duration
	Cancel                     time.Duration // when the caller cancels, if it does
	Hook                       time.Duration // how long OnRetry takes
	Script                     []act
}

type act struct {
	Takes time.Duration
	Ends  string
}

type prediction struct {
	starts   []time.Duration
	outcomes []string // that OnAttempt heard of
	end      time.Duration
	result   string
	retries  []int // the attempts that OnRetry was called for
	giveUps  int
	tokens   int // left in the budget
}

// predict is the table of what follows a failure, with nothing else around it.
func (sc scenario) predict() (p prediction) {
	var firstFailure time.Duration
	over := min(cmp.Or(sc.Deadline, time.Hour), cmp.Or(sc.Cancel, time.Hour)) // the caller's context
	p.tokens = sc.Tokens
	for n := 1; p.result == ""; n++ {
		p.starts = append(p.starts, p.end)
		if n > 1 && sc.Tokens > 0 {
			p.tokens--
		}
		a := sc.Script[min(n, len(sc.Script))-1]
		if sc.Timeout > 0 && a.Takes > sc.Timeout {
			a = act{sc.Timeout, "timeout"}
		}
		p.end += a.Takes
		if p.end > over {
			p.end, p.result, p.giveUps = over, "context", min(n-1, 1)
			p.outcomes = append(p.outcomes, "context")
			return p
		}
		if n == 1 {
			firstFailure = p.end
		}
		p.outcomes = append(p.outcomes, a.Ends)
		wait := time.Duration(n) * sc.Delay
		if p.result = sc.verdict(n, a, p, wait, firstFailure); p.result != "" {
			break
		}
		p.retries = append(p.retries, n)
		p.end += sc.Hook
		if sc.tooLate(p.end, wait, firstFailure) != "" {
			wait = max(wait-sc.Hook, 0)
		}
		if late := sc.tooLate(p.end, wait, firstFailure); late != "" && p.end < over {
			p.result = late
		} else if p.end += wait; p.end > over {
			p.end, p.result = over, "context"
		}
	}
	if p.result != "success" {
		p.giveUps = 1
	}
	return p
}

func (sc scenario) cancelledAtDeadline() scenario {
	sc.Cancel, sc.Deadline = min(cmp.Or(sc.Deadline, time.Hour), cmp.Or(sc.Cancel, time.Hour)), 0
	return sc
}

func (sc scenario) verdict(n int, a act, p prediction, wait, firstFailure time.Duration) string {
	late := sc.tooLate(p.end, wait, firstFailure)
	switch {
	case a.Ends != "flaky" && a.Ends != "timeout":
		return a.Ends
	case n > sc.Retries:
		return "exhausted"
	case late == "" && sc.Tokens > 0 && p.tokens == 0:
		return "budget"
	}
	return late
}

func (sc scenario) tooLate(now, wait, firstFailure time.Duration) string {
	switch {
	case sc.MaxElapsed > 0 && now+wait-firstFailure > sc.MaxElapsed:
		return "exhausted"
	case sc.Deadline > 0 && now+wait > sc.Deadline:
		return "deadline"
	}
	return ""
}

func (sc scenario) play(r *rig) (got prediction) {
	budget := retry.NewBudget(retry.BudgetOptions{Burst: sc.Tokens, Ratio: 1e-12, PerSecond: 1e-12})
	p := retry.MaxRetries(sc.Retries).WithBackoff(backoff.Linear(sc.Delay, sc.Delay, time.Hour)).
		WithMaxElapsed(sc.MaxElapsed).WithAttemptTimeout(sc.Timeout).
		If(func(err error) bool { return !errors.Is(err, errFatal) }).
		OnRetry(func(ctx context.Context, _ retry.Event) {
			got.retries = append(got.retries, retry.AttemptFrom(ctx).Number)
			_, _ = act{Takes: sc.Hook}.perform(ctx)
		}).
		OnAttempt(func(ctx context.Context, a retry.Attempt) (context.Context, func(error)) {
			assert.Len(r, got.outcomes, a.Number-1, "the attempt before has had its outcome, once")
			return ctx, func(err error) { got.outcomes = append(got.outcomes, classifyAttempt(r.ctx, err)) }
		})
	if sc.Tokens > 0 {
		p = p.WithBudget(budget)
	}
	if sc.Deadline > 0 {
		ctx, cancel := context.WithTimeout(r.ctx, sc.Deadline)
		defer cancel()
		r.ctx = ctx
	}
	if sc.Cancel > 0 {
		r.cancelAt(sc.Cancel)
	}
	var script []task
	for _, a := range sc.Script {
		script = append(script, a.perform)
	}
	_, err := r.run(p, script...)
	got.starts, got.end, got.result, got.giveUps = r.starts, r.h.Elapsed(), classify(err), len(r.giveUps)
	if sc.Tokens > 0 {
		_, err = retry.Do(r.h.Context(), every(0, 99).WithBudget(budget), fail(errFlaky))
		got.tokens = err.(*retry.Error).Attempts - 1 //nolint:errorlint // Do returns it as it is.
	}
	return got
}

func (a act) perform(ctx context.Context) (int, error) {
	select {
	case <-time.After(a.Takes):
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	if a.Ends == "panic" {
		panic("planned")
	}
	return 0, map[string]error{"flaky": errFlaky, "rejected": errFatal, "permanent": retry.Permanent(errFlaky)}[a.Ends]
}

func classify(err error) string {
	if limit, ok := errors.AsType[*retry.Error](err); ok {
		return map[error]string{retry.ErrExhausted: "exhausted", retry.ErrBudget: "budget", context.DeadlineExceeded: "deadline"}[limit.Reason]
	}
	if _, ok := errors.AsType[*observable.PanicError](err); ok {
		return "panic"
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return "context"
	}
	return map[error]string{nil: "success", errFatal: "rejected", errFlaky: "permanent"}[err]
}

func classifyAttempt(caller context.Context, err error) string {
	switch kind := classify(err); {
	case kind == "context" && caller.Err() == nil:
		return "timeout"
	case errors.Is(err, errFlaky) && kind == "":
		return "permanent"
	case kind == "permanent":
		return "flaky"
	default:
		return kind
	}
}

func drawScenario(t *rapid.T) scenario {
	seconds := func(t *rapid.T, label string, most int) time.Duration {
		return time.Duration(rapid.IntRange(0, most).Draw(t, label)) * s
	}
	return scenario{
		Retries:    rapid.IntRange(0, 6).Draw(t, "retries"),
		Tokens:     rapid.IntRange(0, 4).Draw(t, "tokens"),
		Delay:      seconds(t, "delay", 3),
		MaxElapsed: seconds(t, "maxElapsed", 20),
		Timeout:    seconds(t, "timeout", 2),
		Deadline:   max(seconds(t, "deadline", 30)-s/2, 0),
		Cancel:     max(seconds(t, "cancel", 20)-s/4, 0),
		Hook:       seconds(t, "hook", 1),
		Script: rapid.SliceOfN(rapid.Custom(func(t *rapid.T) act {
			ends := []string{"flaky", "flaky", "flaky", "flaky", "success", "rejected", "permanent", "panic"}
			return act{3 * seconds(t, "takes", 1), rapid.SampledFrom(ends).Draw(t, "ends")}
		}), 1, 6).Draw(t, "script"),
	}
}

func TestEveryEntryPointAgreesWithTheModel(t *testing.T) {
	seen := map[string]bool{}
	testkit.Property(t, func(rt *rapid.T) {
		sc := drawScenario(rt)
		want := sc.predict()
		seen[want.result] = true
		for name, e := range entries {
			want := want
			if name == "Each" {
				if want.result == "budget" || !reflect.DeepEqual(want, sc.cancelledAtDeadline().predict()) {
					continue // It waits for a token, and up to the deadline, as its own tests show.
				}
				if want.result == "context" {
					want.giveUps = 0
				}
			}
			var got prediction
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) { got = sc.play(&rig{T: t, h: h, ctx: h.Context(), entry: e}) })
			assert.Equal(rt, want, got, name)
		}
	})
	assert.Len(t, seen, 8, "every row of the table was reached")
}
