// Package retry tries failed work again, under a [Policy].
//
//   - [Stream] subscribes to a stream again, and [Resume] reopens it after the
//     last value delivered.
//   - [Each] retries per item, so that one bad message holds up no other.
//   - [Async] retries a call in the background, and [Do] and [Run] on the
//     caller's goroutine.
//
// The first attempt always runs, unless the context has already ended. Attempts
// never overlap. A wait holds a timer and no goroutine, but the caller's in Do
// and Run. Any number of retries takes constant stack and heap.
//
// # What follows a failure
//
// The same code decides for every entry point. The first rule that fits wins:
//
//  1. The caller's context has ended: the end, with an error that matches
//     ctx.Err() and the last failure. Each, whose items have their own, has none.
//  2. A panic, a [Permanent] error, or one that [Policy.If] rejects: the end,
//     with that error.
//  3. No retries are left, or the wait would end after [Policy.WithMaxElapsed]:
//     an [*Error] with [ErrExhausted], at once.
//  4. The wait would end after the context's deadline: an *Error with
//     [context.DeadlineExceeded], at once. Each does not apply this rule.
//  5. The [Budget] is empty: an *Error with [ErrBudget]. In Each, the retry
//     waits for a token instead.
//  6. Otherwise, wait the longer of the backoff and the hint from [After], and
//     try again.
package retry
