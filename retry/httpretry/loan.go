package httpretry

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
)

// lentUpload is a body without a GetBody, which one attempt at a time borrows. A
// transport closes the body however it fares, so that is put off while another
// attempt may need it. A transport may read and close from other goroutines, even
// after it has returned.
type lentUpload struct {
	body   io.ReadCloser
	seeker io.Seeker // nil if the body can be read only once
	start  int64

	position sync.Mutex // held through a Read or Seek

	mu       sync.Mutex
	borrower *loan // the only one that may read
	onLoan   bool  // the borrower has not called Close
	read     bool
	broken   bool
	finished bool
	closed   bool
}

func newLentUpload(body io.ReadCloser) *lentUpload {
	u := &lentUpload{body: body}
	if seeker, ok := body.(io.Seeker); ok {
		start, err := seeker.Seek(0, io.SeekCurrent)
		if err == nil { // An *os.File may be a pipe.
			u.seeker, u.start = seeker, start
		}
	}
	return u
}

func (u *lentUpload) next() (io.ReadCloser, error) {
	u.mu.Lock()
	if u.isSpent() {
		u.mu.Unlock()
		return nil, errBodyRead
	}
	l, rewind := &loan{u}, u.read
	u.borrower, u.onLoan = l, true
	u.mu.Unlock()
	if !rewind {
		return l, nil
	}
	u.position.Lock()
	defer u.position.Unlock()
	if _, err := u.seeker.Seek(u.start, io.SeekStart); err != nil {
		_ = l.Close()
		return nil, fmt.Errorf("httpretry: cannot rewind the body: %w", err)
	}
	return l, nil
}

// isSpent needs the lock.
func (u *lentUpload) isSpent() bool { return u.read && u.seeker == nil }

func (u *lentUpload) canResend() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return !u.isSpent()
}

func (u *lentUpload) isBroken() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.broken
}

func (u *lentUpload) finish() { _ = u.closeAfter(func() { u.finished = true }) }

// closeAfter makes a change under the lock, and then closes the body if no
// attempt has it or can need it.
func (u *lentUpload) closeAfter(change func()) error {
	u.mu.Lock()
	change()
	due := !u.closed && !u.onLoan && (u.finished || u.isSpent())
	u.closed = u.closed || due
	u.mu.Unlock()
	if !due {
		return nil
	}
	return u.body.Close()
}

// loan is the body as one attempt sees it. It can be read after Close: HTTP/2
// closes the body when a connection turns out to be going away, and then reads it
// for another connection.
type loan struct{ from *lentUpload }

func (l *loan) Read(p []byte) (int, error) {
	u := l.from
	u.position.Lock()
	defer u.position.Unlock()
	if !l.beginRead() {
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := u.body.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		u.mu.Lock()
		u.broken = u.broken || !u.closed
		u.mu.Unlock()
	}
	return n, err
}

func (l *loan) beginRead() bool {
	u := l.from
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.borrower != l {
		return false
	}
	u.read = true
	return true
}

func (l *loan) Close() error {
	u := l.from
	return u.closeAfter(func() { u.onLoan = u.onLoan && u.borrower != l })
}
