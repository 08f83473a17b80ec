package httpretry

import (
	"fmt"
	"io"
	"net/http"
	"sync"
)

// upload gives each attempt a body, and sees that the caller's is closed.
type upload struct {
	req     *http.Request
	started bool
	loan    *loan // of a body that cannot be made again
}

func (u *upload) next() (io.ReadCloser, error) {
	first := !u.started
	u.started = true
	switch {
	case !hasBody(u.req) || first && u.req.GetBody != nil:
		return u.req.Body, nil
	case u.req.GetBody == nil:
		u.loan = &loan{body: u.req.Body}
		return u.loan, nil
	}
	body, err := u.req.GetBody()
	if err != nil {
		return nil, fmt.Errorf("httpretry: cannot send the body again: %w", err)
	}
	return body, nil
}

// reclaim reports whether next can give a whole body again.
func (u *upload) reclaim() bool { return u.loan == nil || u.loan.recall() }

func (u *upload) finish() {
	switch {
	case u.loan != nil:
		u.loan.giveUp()
	case !u.started && u.req.Body != nil:
		_ = u.req.Body.Close()
	}
}

// loan lends a body to one attempt. A transport closes the body even when it
// could not connect, so that is put off while the body is unread and may be
// needed again. The transport may read and close from other goroutines.
type loan struct {
	body io.ReadCloser

	mu       sync.Mutex
	gone     bool // it has been read from, or no attempt will follow
	returned bool // the borrower may read no more
}

func (l *loan) Read(p []byte) (int, error) {
	l.mu.Lock()
	returned := l.returned
	l.gone = l.gone || !returned
	l.mu.Unlock()
	if returned {
		return 0, http.ErrBodyReadAfterClose
	}
	return l.body.Read(p)
}

func (l *loan) Close() error { return l.set(&l.returned) }

func (l *loan) giveUp() { _ = l.set(&l.gone) }

func (l *loan) recall() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.returned = l.returned || !l.gone
	return !l.gone
}

// set raises one of the two flags, and closes the body when that makes both.
func (l *loan) set(flag *bool) error {
	l.mu.Lock()
	before := l.gone && l.returned
	*flag = true
	after := l.gone && l.returned
	l.mu.Unlock()
	if after && !before {
		return l.body.Close()
	}
	return nil
}
