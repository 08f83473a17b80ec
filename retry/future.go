package retry

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/observable"
)

// Future is the outcome of [Async]. It is safe for concurrent use.
type Future[T any] struct {
	mu        sync.Mutex
	call      *call[T] // nil once the outcome is known
	done      chan struct{}
	listeners fifo.List[func()]
	value     T
	err       error
}

// Done returns a channel that closes when the outcome is known.
func (f *Future[T]) Done() <-chan struct{} {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.done == nil {
		f.done = make(chan struct{})
		if f.call == nil {
			close(f.done)
		}
	}
	return f.done
}

// Wait returns the outcome. ctx ends this wait, not the work.
func (f *Future[T]) Wait(ctx context.Context) (T, error) {
	check.NotNil("Future.Wait", "ctx", ctx != nil)
	done := f.Done()
	select {
	case <-done:
	case <-ctx.Done():
	}
	select {
	case <-done:
		return f.value, f.err
	default:
		var zero T
		return zero, fault.Cause(ctx)
	}
}

// Cancel ends the work as if its context had been cancelled. It does not wait.
func (f *Future[T]) Cancel() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.call != nil {
		f.call.cancel()
	}
}

// OnDone calls callback with the outcome, after Done has closed. Callbacks run
// in the order given, on the goroutine that finished the work; a panic there has
// no caller to go to, so it is logged to [slog.Default]. If the outcome is
// already known, callback runs at once, on the caller's goroutine.
func (f *Future[T]) OnDone(callback func(T, error)) {
	check.NotNil("Future.OnDone", "callback", callback != nil)
	notify := func() { callback(f.value, f.err) }
	if !f.listen(&fifo.Link[func()]{Value: notify}) {
		notify()
	}
}

// Observable returns the outcome as a stream. Subscribing does not start the
// work again, and leaving does not cancel it.
func (f *Future[T]) Observable() observable.Observable[T] {
	return observable.Observable[T](engine.New(func(s *engine.Scope, out engine.Sink[T]) {
		known := false
		emit := func() {
			known = true
			if f.err != nil {
				engine.End(s, out, f.err)
			} else {
				engine.Emit(s, out, engine.Accepted, []T{f.value})
			}
		}
		listener := &fifo.Link[func()]{Value: func() { s.Send(emit) }}
		if !f.listen(listener) {
			emit()
			return
		}
		s.OnDrain(func() {
			if !known && s.Drains(engine.Finite) {
				out.End(nil)
			}
		})
		s.OnStop(func() {
			f.mu.Lock()
			defer f.mu.Unlock()
			listener.Remove()
		})
	}))
}

// listen adds a listener, unless the outcome is known.
func (f *Future[T]) listen(listener *fifo.Link[func()]) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.call != nil {
		f.listeners.Push(listener)
	}
	return f.call != nil
}

func (f *Future[T]) resolve(value T, err error) {
	f.mu.Lock()
	f.value, f.err, f.call = value, err, nil
	if f.done != nil {
		close(f.done)
	}
	var listeners []func()
	for !f.listeners.Empty() {
		listeners = append(listeners, f.listeners.Pop())
	}
	f.mu.Unlock()
	// Deferred, so that a callback's runtime.Goexit does not skip the rest.
	for i := len(listeners) - 1; i >= 0; i-- {
		defer callListener(listeners[i])
	}
}

func callListener(listener func()) {
	if p, ok := errors.AsType[*observable.PanicError](fault.Contain(listener)); ok {
		slog.Error("retry: an OnDone callback panicked", "panic", strings.TrimPrefix(ErrorText(p), "panic: "), "stack", string(p.Stack))
	}
}
