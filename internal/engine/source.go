// Package engine runs subscriptions. Each has one serial queue and no goroutine
// of its own; docs/architecture.md explains the model and the rules that a
// stage must keep.
//
// Everything here must be called from the subscription's queue, unless its
// comment says "any goroutine".
package engine

// Source is a recipe for a stream: observable.Observable without its methods.
type Source[T any] struct {
	start func(*Scope, Sink[T])
}

// Sink receives a stream. Next may be called only while the scope is Ready.
// End may be called at any time; nil means completion.
type Sink[T any] struct {
	Next func(T)
	End  func(error)

	gatherer *Gatherer[T] // set in the sink of a blocking consumer
}

// New makes a Source that calls start for each subscription. start may run on
// the goroutine that called Subscribe, so it must reach user code, and the
// sink, only through a Pump, a Timer, a task or Soon.
func New[T any](start func(s *Scope, out Sink[T])) Source[T] {
	return Source[T]{start: start}
}

// Deferred is New for a start that runs user code. It is called as by Soon.
func Deferred[T any](start func(s *Scope, out Sink[T])) Source[T] {
	return New(func(s *Scope, out Sink[T]) {
		if s.spend() {
			start(s, out)
		} else {
			s.Post(func() { start(s, out) })
		}
	})
}

// Must returns src, and panics in the name of fn if it is the zero Source.
func (src Source[T]) Must(fn, arg string) Source[T] {
	if src.start == nil {
		panic(fn + ": " + arg + " is the zero Observable")
	}
	return src
}

// Into starts src in the caller's own scope. It suits a stage that holds nothing
// back and has no timer or task: whoever gets the end stops that scope, and so src.
func (src Source[T]) Into(s *Scope, out Sink[T]) { src.start(s, out) }

// Attach starts src in a child scope, which is stopped before end is called.
// Once the child has stopped, for any reason, neither function is called again.
func (src Source[T]) Attach(child *Scope, next func(T), end func(error)) {
	if child.Stopped() {
		return
	}
	src.start(child, Sink[T]{Next: next, End: func(err error) {
		if !child.Stopped() {
			child.Stop()
			end(err)
		}
	}})
}

// End ends out with err once s is ready, as a source with no values does.
func End[T any](s *Scope, out Sink[T], err error) {
	if s.step() {
		out.End(err)
		return
	}
	s.OnStop(func() { s.interrupted(err) })
	s.WhenReady(func() { out.End(err) })
}

// Finish is End for the result of a source's task. If a drain has ended sources of that
// kind, it has interrupted the task, and the source completes.
func Finish[T any](s *Scope, out Sink[T], kind Kind, err error) {
	if s.Drains(kind) {
		out.End(nil)
	} else {
		End(s, out, err)
	}
}
