package operators

import (
	"cmp"
	"context"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/observable"
)

// Catch goes on with f of the error when src fails. It does not see panics, the
// subscription's cancellation, or errors from downstream.
//
//	src     -a-#
//	f(err)     -b|
//	result  -a--b|
func Catch[T any](src observable.Observable[T], f func(error) observable.Observable[T]) observable.Observable[T] {
	in, fallback := source("operators.Catch", "src", src), projection("operators.Catch", f)
	return define(func(s *engine.Scope, out engine.Sink[T]) {
		in.Attach(s.Child(), out.Next, func(err error) {
			if err == nil || isPanic(err) {
				out.End(err)
			} else {
				work := s.AsInner()
				fallback(err).Into(work, out)
			}
		})
	})
}

// Finally calls f once for each subscription, however it ends. By then the source's
// goroutines have returned, so f may close what they used; the end goes downstream after
// it. f gets nil for completion, or the error, panic or cancellation; if a later stage
// such as Take stopped the stream, it gets [context.Canceled].
func Finally[T any](src observable.Observable[T], f func(error)) observable.Observable[T] {
	in := source("operators.Finally", "src", src)
	check.NotNil("operators.Finally", "f", f != nil)
	return define(func(s *engine.Scope, out engine.Sink[T]) {
		up, ended := s.Child(), false
		s.OnStop(func() {
			if !ended {
				cause := cmp.Or(s.Cause(), context.Canceled)
				up.Close(func() { f(cause) })
			}
		})
		in.Attach(up, out.Next, func(err error) {
			ended = true
			finish := func() {
				if f(err); !s.Stopped() {
					out.End(err)
				}
			}
			if up.Busy() {
				up.Close(finish)
			} else {
				finish()
			}
		})
	})
}
