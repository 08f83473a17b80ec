// Package fault builds the errors that every part of the library reports in
// the same way: panics, cancellation and misuse.
package fault

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
)

// PanicError is observable.PanicError, which is documented there.
type PanicError struct {
	Value any    // what was passed to panic
	Stack []byte // the stack of the goroutine at that moment
}

// Error returns the panic's value as text, without the stack.
func (e *PanicError) Error() string { return fmt.Sprintf("panic: %v", e.Value) }

// Unwrap returns the panic's value if that is an error.
func (e *PanicError) Unwrap() error {
	if e == nil {
		return nil
	}
	err, _ := e.Value.(error)
	return err
}

var errGoexit = errors.New("runtime.Goexit was called")

// Recovered turns the result of recover, in a function that did not return,
// into an error. Call it while unwinding, so that the stack shows the cause.
func Recovered(value any) error {
	if value == nil {
		value = errGoexit
	}
	return &PanicError{value, debug.Stack()}
}

// Contain calls f, and returns its panic as an error.
func Contain(f func()) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = Recovered(value)
		}
	}()
	f()
	return nil
}

// IsPanic reports whether err has a PanicError.
func IsPanic(err error) bool {
	_, panicked := errors.AsType[*PanicError](err)
	return panicked
}

// Cause returns nil while ctx lasts, and then an error that matches both
// ctx.Err() and context.Cause(ctx).
func Cause(ctx context.Context) error {
	err := ctx.Err()
	if err == nil {
		return nil
	}
	cause := context.Cause(ctx)
	if errors.Is(cause, err) {
		return cause
	}
	return fmt.Errorf("%w: %w", err, cause)
}

// Echoes reports whether err only repeats a cancellation, that of ctx or of a
// context below it. One that joins it with something else says more than that.
func Echoes(ctx context.Context, err error) bool {
	return Only(err, func(part error) bool {
		return errors.Is(part, context.Canceled) || errors.Is(part, ctx.Err()) || errors.Is(part, context.Cause(ctx))
	})
}

// Only reports whether err is of some kind, and so is every error that is joined in it.
func Only(err error, isOfKind func(error) bool) bool {
	for e := err; e != nil; e = errors.Unwrap(e) {
		if joined, ok := e.(interface{ Unwrap() []error }); ok {
			return !slices.ContainsFunc(joined.Unwrap(), func(part error) bool { return !Only(part, isOfKind) })
		}
	}
	return isOfKind(err)
}

// WithLast returns an error that matches err and, if there is one, the failure
// that was being retried when err cut in.
func WithLast(err, last error) error {
	if last == nil {
		return err
	}
	return fmt.Errorf("%w (last failure: %w)", err, last)
}

// Misuse is a mistake in a program that shows only once it runs. Trying again
// cannot mend it, so nothing retries it.
type Misuse string

func (m Misuse) Error() string { return string(m) }

// Unrepeatable marks the failure of work that must not be tried again. Unlike
// retry.Permanent, it says nothing about the cause, which may well be an outage.
func Unrepeatable(err error) error { return &Once{err} }

// Once is the mark that Unrepeatable makes. It reads and matches like the error inside.
type Once struct{ error }

func (o *Once) Unwrap() error { return o.error }
