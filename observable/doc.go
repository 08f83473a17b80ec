// Package observable has Rebound's stream type, its sources, and the ways to
// consume one. Package operators transforms streams, and package retry retries them.
//
// # The contract
//
// These rules hold for every stream in the library.
//
//  1. Cold. Building a pipeline runs nothing. Each subscription starts afresh,
//     with its own state. Observables and retry policies are immutable values
//     that any goroutine may share.
//
//  2. Serial. Values arrive one at a time and in order, then at most one end:
//     completion or an error.
//
//  3. A function that takes a [context.Context] may block. So may [FromSeq]
//     iterators, [Observable.ForEach] callbacks and [Observable.All] loops. Every
//     other callback runs on the subscription's queue, one at a time: it needs no
//     lock against the others, should be quick, and must never wait for its own
//     subscription. Subscribe, retry.Async and Cancel run no user code on the
//     caller's goroutine.
//
//  4. Bounded. A slow consumer pauses its source. No queue grows without a
//     limit, and nothing is dropped unless the operator's name or argument says
//     so. A paused source's end waits behind its values. Time spent paused does
//     not count toward operators.Timeout or an attempt's timeout.
//
//  5. Nothing outlives its subscription. Cancelling stops timers, cancels
//     contexts and discards held values at once; to drain instead, end the
//     source with operators.TakeUntil. The end is reported once every goroutine
//     that the subscription started has returned from user code. A context that
//     ends is an error that matches ctx.Err(), never a completion.
//
//  6. A source's error does not discard accepted work. Batch, Buffer, Delay,
//     KeepLatest, ConcatMap, MergeMap, MapConcurrent, GroupBy and retry.Each first
//     deliver what they hold, inner streams to their end. The others pass an
//     error on at once.
//
//  7. A panic in user code ends the subscription with a [*PanicError]. Nothing
//     retries or catches it, and held values may be discarded. A ForEach callback
//     or an All loop runs on the caller's goroutine, and its panic unwinds there
//     as usual after the source is stopped.
//
//  8. One clock. Timers, randomness and goroutine starts come from the real
//     scheduler, unless the subscription's context comes from package testutil.
//     So production pipelines run on virtual time unchanged.
//
//  9. A programmer's mistake, such as a nil function or a negative count, panics
//     where it is made. The message names the function and the argument.
package observable
