package series

import (
	"errors"
	"net"
	"syscall"
	"time"

	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/retry/internal/guard"
)

// Permanent is retry.Permanent.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &permanent{wrapped{err}}
}

// After is retry.After.
func After(err error, d time.Duration) error {
	if err == nil {
		return nil
	}
	return &hinted{wrapped{err}, d}
}

// Outage is retry.Outage.
func Outage(err error) error {
	if err == nil {
		return nil
	}
	return &outageMark{wrapped{err}}
}

type outageMark struct{ wrapped }

func (*outageMark) Is(target error) bool { return target == fault.ErrOutage }

// meansOutage reports whether err itself, and not what it wraps, is known to mean an outage.
func meansOutage(err error) bool {
	switch e := err.(type) { //nolint:errorlint // The caller unwraps.
	case *net.OpError:
		return e.Op == "dial"
	case *net.DNSError:
		return true
	case syscall.Errno:
		return e == syscall.ECONNREFUSED
	case interface{ Is(error) bool }:
		return e.Is(fault.ErrOutage)
	}
	return false
}

// isSkip reports whether err is ErrSkip, and is not joined with any other.
func isSkip(err error) bool {
	switch err.(type) { //nolint:errorlint // Most errors wrap nothing, and this is twice as fast for those.
	case interface{ Unwrap() error }, interface{ Unwrap() []error }:
	default:
		return err == Public.Skip //nolint:errorlint // The same.
	}
	if !errors.Is(err, Public.Skip) || IsPanic(err) {
		return false
	}
	for part := range fault.Tree(err) {
		if _, ofSomeItems := Public.Named(part); ofSomeItems {
			return false
		}
	}
	return fault.Only(err, func(part error) bool { return errors.Is(part, Public.Skip) })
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
	outage                      bool
	open                        bool          // it has ErrOpen
	untried                     bool          // a guard turned away the first attempt of a call
	retryAfter                  time.Duration // of a guard that turned a call away
	hint                        time.Duration // the longest
}

// read walks the tree once. errors.As would take a walk for each mark, and could
// not tell a live Permanent from a spent one.
func (m *marks) read(err error, isSpent bool) {
	for err != nil {
		m.open = m.open || err == Public.Reasons[guard.Open] //nolint:errorlint // This is the unwrapping.
		switch e := err.(type) {                             //nolint:errorlint // This is the unwrapping.
		case *fault.PanicError:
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
			retryAfter, untried := Public.RetryAfter(err)
			m.retryAfter, m.untried = max(m.retryAfter, retryAfter), m.untried || untried
			for _, branch := range e.Unwrap() {
				m.read(branch, isSpent)
			}
		case *net.OpError, *net.DNSError, syscall.Errno, interface{ Is(error) bool }:
			m.outage = m.outage || meansOutage(err)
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

// IsPanic reports whether err has a panic.
func IsPanic(err error) bool {
	var m marks
	m.read(err, false)
	return m.panicked
}
