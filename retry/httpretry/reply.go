package httpretry

import (
	"context"
	"io"
	"net/http"
)

// cancelOnClose returns body, with the same abilities, and a Close that also calls cancel.
func cancelOnClose(body io.ReadCloser, cancel context.CancelCauseFunc) io.ReadCloser {
	if body == http.NoBody {
		cancel(nil)
		return body
	}
	wrapped := &cancellingBody{body, cancel}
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
	io.ReadCloser
	cancel context.CancelCauseFunc
}

func (b *cancellingBody) Close() error {
	b.cancel(nil) // First, because some bodies will not close while a read is blocked.
	return b.ReadCloser.Close()
}
