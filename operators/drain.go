package operators

import (
	"cmp"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/observable"
)

// DrainOn is the graceful stop. When signal emits or completes, the sources of src
// take nothing more, every stage delivers what it holds, and the stream completes.
// For a context, the signal is observable.FromChan(ctx.Done()).
//
//	src     -a--b--c--d-    Batch of 5
//	signal  ------x
//	result  ------(y|)      y = [a b]
//
// In a drain:
//
//   - The context of a running Create, Generate, FromFunc or Unfold ends. A value that
//     the function still returns is delivered, and its error is ignored.
//   - [Concat] starts no later source, nothing resubscribes, and a retry that is in
//     its wait completes. Signals are not drained.
//   - A Subject or a [Share] first delivers what it has accepted for this subscriber.
//   - An inner stream, a group, or the fallback of [Catch] is work for an accepted
//     value, so it runs to its end, retries and all. But live sources complete even
//     there: Create, FromChan, Subject, Interval, Never, and a Share that was built before
//     that work began. [Repeat], [RepeatEvery] and retry's WithRetryOnComplete start no new
//     round. So write finite work with Generate, FromFunc, FromSeq or Unfold, and operators
//     with [Process].
//   - If the producer of such an inner Create returns an error, its work was cut short. The
//     drain goes on, and the subscription then ends with an error that says so. No stage
//     sees that error, and the inner streams of [SwitchMap] do not cause it.
//
// If signal fails, src is drained too, and the stream then ends with that error.
func DrainOn[T, U any](src observable.Observable[T], signal observable.Observable[U]) observable.Observable[T] {
	in, stop := source("operators.DrainOn", "src", src), source("operators.DrainOn", "signal", signal)
	return define(func(s *engine.Scope, out engine.Sink[T]) {
		var signalErr error
		up := s.Child()
		stop.Signal(s, func(err error) {
			signalErr = err
			if isPanic(err) {
				out.End(err)
			} else {
				up.Drain()
			}
		})
		in.Attach(up, out.Next, func(err error) { out.End(cmp.Or(err, signalErr)) })
	})
}
