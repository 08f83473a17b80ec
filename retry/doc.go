// Package retry tries failed work again, under a [Policy].
//
//   - [Do] and [Run] retry a call on the caller's goroutine, and [Async] in the background.
//   - [Each] and [EachBatch] retry each item of a stream, so that one bad message
//     holds up no other.
//   - [Stream] subscribes to a stream again, and [Resume] reopens it after the
//     last value delivered.
//
// The first attempt always runs, unless the context has already ended, or a [Breaker]
// or a [Limiter] refuses it. Attempts never overlap, except for the copies that
// [Policy.WithHedge] asks for. Do and Run wait on the caller's goroutine. Everywhere
// else, a wait needs only a timer. Any number of retries takes constant stack and heap.
//
// # What follows a failure
//
// The same code decides for every entry point. The first rule that fits wins, and a
// Breaker adds rules of its own.
//
//  1. If the caller's context has ended, the work ends with an error that matches
//     ctx.Err(). Except in Each, it matches the last failure too.
//  2. After a panic, a [Permanent] error, or one that [Policy.If] rejects, the work
//     ends with that error.
//  3. If no retries are left, or the wait would end after [Policy.WithMaxElapsed],
//     it ends at once with an [*Error] whose reason is [ErrExhausted].
//  4. If the wait would end after the context's deadline, the reason is
//     [context.DeadlineExceeded]. Each does not apply this rule.
//  5. If the [Budget] is empty, the reason is [ErrBudget]. In Each, the retry
//     waits for a token instead.
//  6. Otherwise another attempt starts after the backoff, or after the hint from
//     [After] if that is longer.
package retry
