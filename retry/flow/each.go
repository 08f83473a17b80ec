package flow

import (
	"context"
	"time"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/internal/each"
	"github.com/rebound-go/rebound/retry/internal/intake"
)

// Stage configures an [Each] or an [EachBatch]. The zero value is one worker.
type Stage[T any] struct {
	// Workers is how many calls of the handler run at once; 0 means 1.
	Workers int
	// Key, if set, replaces the values' key from here on, in the order of their arrival. Each
	// value then counts alone, even if FlatMap made it.
	Key func(T) string
	// PolicyFor, if set, replaces the policy for each value, as in [retry.EachOptions].
	PolicyFor func(T) retry.Policy
	// Monitor, if set, counts this stage's values.
	Monitor *retry.Monitor
}

// Each is [retry.Each] as a stage: it calls handle for every value, retries each separately,
// and passes on what handle returns, as it does after [retry.ErrSkip]. If a value gives up,
// its messages become dead letters, with an error that begins like "stage 2 (Each):".
func Each[T, R any](f Flow[T], p retry.Policy, s Stage[T], handle func(context.Context, T) (R, error)) Flow[R] {
	check.NotNil("flow.Each", "handle", handle != nil)
	handler := each.Handler[value[T], R]{One: func(ctx context.Context, in value[T]) (R, error) { return handle(ctx, f.borrow.lend(in)) }}
	return handled(f, "Each", p, s, handler, func(_ T, out R) R { return out })
}

// EachBatch is [retry.EachBatch] as a stage, which passes on the values that succeed, as they came.
// A batch holds one value of each key, or the values that FlatMap made from one. It waits for
// maxWait at most, which must be positive, and less if the flow is at a limit or stopping, and
// no other handler is running.
func EachBatch[T any](f Flow[T], p retry.Policy, s Stage[T], size int, maxWait time.Duration, handle func(context.Context, []T) error) Flow[T] {
	check.NotNil("flow.EachBatch", "handle", handle != nil)
	check.That(maxWait > 0, "flow.EachBatch", "maxWait must be positive")
	handler := each.Batches("flow.EachBatch", size, maxWait, intake.Unwrapping(f.borrow.lend, handle))
	batched := handled(f, "EachBatch", p, s, handler, func(in T, _ struct{}) T { return in })
	batched.borrow = f.borrow
	return batched
}

// handled adds a stage with a dispatcher. result makes the value that goes on.
func handled[T, H, R any](f Flow[T], fn string, policy retry.Policy, s Stage[T], handler each.Handler[value[T], H], result func(T, H) R) Flow[R] {
	workers := each.Limits{Workers: s.Workers}.Checked("flow." + fn).Workers
	p := extend(f, fn)
	if p.handlers++; p.handlers == 1 {
		p.policy = policy
	}
	p.limits.Workers = max(p.limits.Workers, workers)
	return then(f, p, func(r *run, next sink[R]) sink[T] {
		h := &handlerStage[T, H, R]{plan: &p, options: s, borrow: f.borrow, result: result, next: next}
		h.start(r, policy, workers, handler)
		return h.accept
	})
}
