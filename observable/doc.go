// Package observable has Rebound's stream type, its sources, and the ways to
// consume one. Package operators transforms streams, and package retry retries them.
//
// A subscription is one run of a stream. Its callbacks run one at a time, from a list
// that is called its queue. Values flow downstream, from a source through stages to a
// consumer. A hot source, such as a [Subject], runs whether or not anybody is subscribed.
// A drain is the graceful stop that operators.DrainOn describes.
//
// # The contract
//
// These rules hold for every stream in the library.
//
//  1. Cold. Building a pipeline runs nothing. Each subscription starts afresh,
//     with its own state. The one exception is that a value which [FromChan]
//     received as a subscription ended goes to its next subscriber. Observables
//     and retry policies are immutable, and safe for concurrent use.
//
//  2. Serial. Values arrive one at a time and in order, then at most one end:
//     completion or an error.
//
//  3. A function that takes a [context.Context] may block. So may [FromSeq]
//     iterators, the release of [Using], [Observable.ForEach] callbacks and
//     [Observable.All] loops. Every other callback runs on the subscription's
//     queue, one at a time: it needs no lock against the others, should be quick,
//     and must never wait for its own subscription. Subscribe, retry.Async and
//     Cancel run no user code on the caller's goroutine. ForEach, All, ToSlice and
//     First may run the stages, the iterator and the task of [FromFunc] on it.
//
//  4. Bounded. A slow consumer pauses its source, and no queue grows without a
//     limit. A paused source's end waits behind its values. operators.Timeout,
//     operators.UntilIdle, an attempt's timeout and retry's WithResetAfter do not
//     count time during which their consumer has paused them, or another
//     subscriber or group holds up their source. All other clocks run on.
//
//  5. An accepted value is not lost. A source has accepted a value once emit has
//     returned nil for it, once Publish has returned nil while this subscriber
//     was there, or once it was received from a channel. Such a value is lost
//     only to a cancellation, to a panic, to an operator that drops values (Zip
//     drops those that it cannot pair), or to an error or early end downstream
//     of a stage that you asked to hold it. To stop without loss, use
//     operators.DrainOn or the Stop of retry.Each.
//
//     A source's own error discards nothing: Batch, Buffer, Delay, KeepLatest,
//     ConcatMap, MergeMap, MapConcurrent, MapUnordered, GroupBy, Window and
//     retry.Each first deliver what they hold, inner streams to their end. Other
//     operators that drop or combine values pass an error on at once.
//
//  6. Nothing outlives its subscription. Cancelling stops timers, cancels
//     contexts and discards held values at once. The end is reported once every
//     goroutine that the subscription started has returned from user code. A
//     context that ends is an error that matches ctx.Err(), never a completion.
//
//  7. A panic in user code ends the subscription with a [*PanicError]. Nothing
//     retries or catches it, and held values may be discarded. A panic in a
//     ForEach callback or an All loop is the exception: the source is stopped,
//     and it unwinds on the caller's goroutine as usual. If a stage that runs on
//     the caller's goroutine calls [runtime.Goexit], the stream is stopped and
//     waited for, and then the caller's goroutine ends. In retry.Each, a panic over
//     one item ends only that item. A panic that no call returns, as under Subscribe or
//     after a loop has left, is logged to [log/slog.Default].
//
//  8. One clock. Timers, randomness and goroutine starts come from the real
//     scheduler, unless the subscription's context comes from package testutil.
//     So production pipelines run on virtual time unchanged.
//
//  9. A programmer's mistake, such as a nil function or a negative count, panics
//     where it is made. The message names the function and the argument.
package observable
