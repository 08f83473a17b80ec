package retry

import (
	"time"

	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/observable"
)

// Permanent marks err as not worth retrying. The mark is found however deeply the error
// is wrapped. It stops only the innermost policy: an outer one sees a plain error.
// Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &permanent{wrapped{err}}
}

// After marks err with a hint to wait at least d, as a server's Retry-After
// does. The hint is cut to [Policy.WithMaxHint], and then stretched at random by
// up to a tenth, so that callers who were told the same time do not return
// together. After(nil, d) is nil.
func After(err error, d time.Duration) error {
	if err == nil {
		return nil
	}
	return &hinted{wrapped{err}, d}
}

// wrapped reads and matches exactly like the error inside.
type wrapped struct{ error }

func (w wrapped) Unwrap() error { return w.error }

type permanent struct{ wrapped }

// spent hides the Permanent marks inside it from outer policies.
type spent struct{ wrapped }

type hinted struct {
	wrapped
	delay time.Duration
}

// marks is what an error's tree has to say about retrying it.
type marks struct {
	permanent, panicked, misuse bool
	unrepeatable                bool
	open                        bool          // it has ErrOpen
	hint                        time.Duration // the longest
}

// read walks the tree once. errors.As would take a walk for each mark, and could
// not tell a live Permanent from a spent one.
func (m *marks) read(err error, isSpent bool) {
	for err != nil {
		m.open = m.open || err == ErrOpen //nolint:errorlint // This is the unwrapping.
		switch e := err.(type) {          //nolint:errorlint // This is the unwrapping.
		case *observable.PanicError:
			m.panicked = true
			return
		case fault.Misuse:
			m.misuse = true
		case *permanent:
			m.permanent = m.permanent || !isSpent
		case *fault.Once:
			m.unrepeatable = m.unrepeatable || !isSpent
		case *spent:
			isSpent = true
		case *hinted:
			m.hint = max(m.hint, e.delay)
		case interface{ Unwrap() []error }:
			for _, branch := range e.Unwrap() {
				m.read(branch, isSpent)
			}
		}
		single, ok := err.(interface{ Unwrap() error })
		if !ok {
			return
		}
		err = single.Unwrap()
	}
}

// spend returns err without its live Permanent marks: peeled off where they are
// outermost, so that the caller gets its own error back, and else covered up.
func spend(err error) error {
	switch marked := err.(type) { //nolint:errorlint // Only the outermost can be peeled.
	case *permanent:
		return spend(marked.error)
	case *fault.Once:
		return spend(marked.Unwrap())
	}
	var m marks
	m.read(err, false)
	if m.permanent || m.unrepeatable {
		return &spent{wrapped{err}}
	}
	return err
}

func isPanic(err error) bool {
	var m marks
	m.read(err, false)
	return m.panicked
}
