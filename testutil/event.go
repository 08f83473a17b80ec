package testutil

import (
	"fmt"
	"time"

	"github.com/rebound-go/rebound/internal/check"
)

// Event is a value, or the end of a stream, at a virtual time.
type Event[T any] struct {
	At    time.Duration
	Value T
	Err   error
	Done  bool // a completion or an error
}

// Next is the value v at the given time.
func Next[T any](at time.Duration, v T) Event[T] { return Event[T]{At: at, Value: v} }

// Error is a failure with err at the given time.
func Error[T any](at time.Duration, err error) Event[T] {
	check.NotNil("testutil.Error", "err", err != nil)
	return Event[T]{At: at, Err: err, Done: true}
}

// Complete is completion at the given time.
func Complete[T any](at time.Duration) Event[T] { return Event[T]{At: at, Done: true} }

// String describes the event, as in "7 at 2s".
func (e Event[T]) String() string {
	switch {
	case e.Err != nil:
		return fmt.Sprintf("error %q at %v", e.Err, e.At)
	case e.Done:
		return fmt.Sprintf("completion at %v", e.At)
	}
	return fmt.Sprintf("%v at %v", e.Value, e.At)
}

func (e Event[T]) ends() bool { return e.Done || e.Err != nil }
