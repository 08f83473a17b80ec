package observable

import (
	"fmt"

	"github.com/rebound-go/rebound/internal/fault"
)

// PanicError reports that user code panicked, or called [runtime.Goexit].
type PanicError struct {
	Value any    // what was passed to panic
	Stack []byte // the stack of the goroutine at that moment
}

func init() {
	fault.NewPanic = func(value any, stack []byte) error { return &PanicError{value, stack} }
}

// Error returns the panic's value as text, without the stack.
func (e *PanicError) Error() string { return fmt.Sprintf("panic: %v", e.Value) }

// Unwrap returns the panic's value if that is an error.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}
