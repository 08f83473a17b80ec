package operators

import (
	"errors"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/observable"
)

// readAhead is how many values Zip and GroupBy hold for a side or a group that
// is not ready for them.
const readAhead = 64

// source opens an operator's argument, and refuses the zero Observable.
func source[T any](fn, arg string, o observable.Observable[T]) engine.Source[T] {
	return engine.Source[T](o).Must(fn, arg)
}

func define[T any](start func(*engine.Scope, engine.Sink[T])) observable.Observable[T] {
	return observable.Observable[T](engine.New(start))
}

// inline makes an operator that holds nothing back, and passes on its source's
// end as it is. stage returns, for one subscription, what to do with each value.
func inline[T, R any](fn string, src observable.Observable[T], stage func(out engine.Sink[R]) func(T)) observable.Observable[R] {
	in := source(fn, "src", src)
	return define(func(s *engine.Scope, out engine.Sink[R]) {
		in.Into(s, engine.Sink[T]{Next: stage(out), End: out.End})
	})
}

// conclude passes on a source's error at once, and its completion behind some last values.
func conclude[T any](s *engine.Scope, out engine.Sink[T], err error, last ...T) {
	if err != nil || len(last) == 0 {
		out.End(err)
		return
	}
	engine.Emit(s, out, engine.Accepted, last)
}

// isPanic spots a panic that travels as an error, as one that a task got from
// retry.Do does. It is no more to be caught than a panic in the stream itself.
func isPanic(err error) bool {
	_, ok := errors.AsType[*observable.PanicError](err)
	return ok
}

// latest is the newest value of a source, if it has had one.
type latest[T any] struct {
	value T
	ok    bool
}

func (l *latest[T]) set(v T) { l.value, l.ok = v, true }

// flush hands the value, if there is one, to next, and forgets it.
func (l *latest[T]) flush(next func(T)) {
	if was := *l; was.ok {
		*l = latest[T]{}
		next(was.value)
	}
}

// findable is false for a NaN, which could be put in a map but never deleted.
func findable[K comparable](k K) bool { return k == k } //nolint:gocritic // That is the test.
