package retry_test

import (
	"context"
	"errors"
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
	Script                     []act
}

type act struct {
	Takes time.Duration
	Ends  string
}

type prediction struct {
	starts []time.Duration
	end    time.Duration
	result string
}

// predict is the table of what follows a failure, with nothing else around it.
func (sc scenario) predict() (p prediction) {
	var firstFailure time.Duration
	for n := 1; ; n++ {
		p.starts = append(p.starts, p.end)
		a := sc.Script[min(n, len(sc.Script))-1]
		if sc.Timeout > 0 && a.Takes > sc.Timeout {
			a = act{sc.Timeout, "flaky"}
		}
		if p.end += a.Takes; n == 1 {
			firstFailure = p.end
		}
		wait := time.Duration(n) * sc.Delay
		switch {
		case sc.Deadline > 0 && p.end > sc.Deadline:
			p.end, p.result = sc.Deadline, "context"
		case a.Ends != "flaky":
			p.result = a.Ends
		case n > sc.Retries || sc.MaxElapsed > 0 && p.end+wait-firstFailure > sc.MaxElapsed:
			p.result = "exhausted"
		case sc.Deadline > 0 && p.end+wait > sc.Deadline:
			p.result = "deadline"
		case sc.Tokens > 0 && n > sc.Tokens:
			p.result = "budget"
		default:
			p.end += wait
			continue
		}
		return p
	}
}

func (sc scenario) play(r *rig) prediction {
	p := retry.MaxRetries(sc.Retries).WithBackoff(backoff.Linear(sc.Delay, sc.Delay, time.Hour)).
		WithMaxElapsed(sc.MaxElapsed).WithAttemptTimeout(sc.Timeout).
		If(func(err error) bool { return !errors.Is(err, errFatal) })
	if sc.Tokens > 0 {
		p = p.WithBudget(retry.NewBudget(retry.BudgetOptions{Burst: sc.Tokens, PerSecond: 1e-12}))
	}
	if sc.Deadline > 0 {
		ctx, cancel := context.WithTimeout(r.ctx, sc.Deadline)
		defer cancel()
		r.ctx = ctx
	}
	var script []task
	for _, a := range sc.Script {
		script = append(script, a.perform)
	}
	_, err := r.run(p, script...)
	return prediction{r.starts, r.h.Elapsed(), classify(err)}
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
	if errors.Is(err, context.DeadlineExceeded) {
		return "context"
	}
	return map[error]string{nil: "success", errFatal: "rejected", errFlaky: "permanent"}[err]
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
			if name == "Each" && (want.result == "deadline" || want.result == "budget") {
				continue // It waits in these two cases, as its own tests show.
			}
			var got prediction
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) { got = sc.play(&rig{T: t, h: h, ctx: h.Context(), entry: e}) })
			assert.Equal(rt, want, got, name)
		}
	})
	assert.Len(t, seen, 8, "every row of the table was reached")
}
