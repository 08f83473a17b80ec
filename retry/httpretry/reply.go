package httpretry

import (
	"context"
	"io"
	"net/http"
	"sync"
)

// replyBody is a reply's body, whose Close also ends the request's context.
type replyBody struct {
	io.ReadCloser
	cancel context.CancelCauseFunc
	once   sync.Once
	err    error
}

// wrap returns what stands in for body, with the same abilities.
func (b *replyBody) wrap(body io.ReadCloser) io.ReadCloser {
	if body == nil || body == http.NoBody {
		b.cancel(nil)
		return http.NoBody
	}
	b.ReadCloser = body
	switch conn := body.(type) { // The reply to a protocol upgrade is the connection.
	case halfCloser:
		return struct {
			*replyBody
			halfCloser
		}{b, conn}
	case io.Writer:
		return struct {
			*replyBody
			io.Writer
		}{b, conn}
	}
	return b
}

type halfCloser interface {
	io.Writer
	CloseWrite() error
}

func (b *replyBody) Close() error {
	b.once.Do(func() {
		b.cancel(nil) // First, because some bodies will not close while a read is blocked.
		b.err = b.ReadCloser.Close()
	})
	return b.err
}
