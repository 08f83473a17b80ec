package engine

import "errors"

// Amend adds a failure, which s met after it had stopped, to the error of a subscription
// that is ending. If the rest of the subscription goes on, it does nothing.
func (s *Scope) Amend(failure error) {
	switch u := s.sub; {
	case u.cause != nil && u.err == nil:
		u.failure = errors.Join(failure, u.failure)
	case u.root.stopped:
		u.err = errors.Join(u.err, failure)
	}
}
