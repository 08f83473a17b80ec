package observable

import "github.com/rebound-go/rebound/internal/fault"

// PanicError reports that user code panicked, or called [runtime.Goexit]. A
// pointer to it is an error, which unwraps to the panic's value if that is an
// error too. It has two fields:
//
//	Value any    // what was passed to panic
//	Stack []byte // the stack of the goroutine at that moment
type PanicError = fault.PanicError
