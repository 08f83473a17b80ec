package httpretry

import (
	"context"
	"io"
	"net/http"
	"sync/atomic"
)

// cancelOnClose returns body, with the same abilities, and a Close that also calls cancel.
func cancelOnClose(body io.ReadCloser, cancel context.CancelCauseFunc) io.ReadCloser {
	if body == http.NoBody {
		cancel(nil)
		return body
	}
	wrapped := &cancellingBody{body: body, cancel: cancel}
	switch conn := body.(type) { // The reply to a protocol upgrade is the connection.
	case halfCloser:
		return struct {
			*cancellingBody
			halfCloser
		}{wrapped, conn}
	case io.Writer:
		return struct {
			*cancellingBody
			io.Writer
		}{wrapped, conn}
	}
	return wrapped
}

type halfCloser interface {
	io.Writer
	CloseWrite() error
}

type cancellingBody struct {
	body    io.ReadCloser
	cancel  context.CancelCauseFunc
	reading atomic.Bool
	closed  atomic.Bool
}

func (b *cancellingBody) Read(p []byte) (int, error) {
	b.reading.Store(true)
	defer b.reading.Store(false)
	if b.closed.Load() { // Close may have missed this read.
		return 0, http.ErrBodyReadAfterClose
	}
	return b.body.Read(p)
}

// Close cancels last if it can, because net/http drops the connection of a cancelled
// request. But some bodies will not close while a read is blocked.
func (b *cancellingBody) Close() error {
	defer b.cancel(nil)
	b.closed.Store(true)
	if b.reading.Load() {
		b.cancel(nil)
	}
	return b.body.Close()
}
