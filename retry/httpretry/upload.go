package httpretry

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
)

// errBodyRead means that a body which can be read only once has been.
var errBodyRead = errors.New("httpretry: cannot send the body again")

// An upload gives each attempt a request body, and sees that the caller's is
// closed. Its methods may run concurrently.
type upload interface {
	// next returns the whole body, for one more attempt.
	next() (io.ReadCloser, error)
	// canResend reports whether next would succeed now.
	canResend() bool
	// isBroken reports whether the body itself failed to be read.
	isBroken() bool
	// finish says that no attempt will follow.
	finish()
}

func hasBody(req *http.Request) bool { return req.Body != nil && req.Body != http.NoBody }

func newUpload(req *http.Request) upload {
	switch {
	case req.Body == nil:
		return noUpload{}
	case !hasBody(req):
		return noUpload{http.NoBody}
	case req.GetBody != nil:
		return &copiedUpload{first: req.Body, copy: req.GetBody}
	}
	return newLentUpload(req.Body)
}

type noUpload struct{ body io.ReadCloser }

func (u noUpload) next() (io.ReadCloser, error) { return u.body, nil }
func (noUpload) canResend() bool                { return true }
func (noUpload) isBroken() bool                 { return false }
func (noUpload) finish()                        {}

// copiedUpload is a body with a GetBody.
type copiedUpload struct {
	mu    sync.Mutex
	first io.ReadCloser // until an attempt takes it
	copy  func() (io.ReadCloser, error)
}

func (u *copiedUpload) next() (io.ReadCloser, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if body := u.first; body != nil {
		u.first = nil
		return body, nil
	}
	body, err := u.copy()
	if err != nil {
		return nil, fmt.Errorf("httpretry: cannot send the body again: %w", err)
	}
	return body, nil
}

func (*copiedUpload) canResend() bool { return true }
func (*copiedUpload) isBroken() bool  { return false }

func (u *copiedUpload) finish() {
	if u.first != nil {
		_ = u.first.Close()
	}
}
