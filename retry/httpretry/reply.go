package httpretry

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/rebound-go/rebound/internal/sched"
)

const (
	drainBytes = 64 << 10
	drainTime  = 100 * time.Millisecond
)

// releasing returns body with a Close that also calls release, once.
func releasing(body io.ReadCloser, release func()) io.ReadCloser {
	if body == nil || body == http.NoBody {
		release()
		return http.NoBody
	}
	wrapped := &replyBody{body, sync.OnceValue(func() error {
		// First, because some bodies will not close while a read is blocked.
		release()
		return body.Close()
	})}
	if conn, ok := body.(io.Writer); ok { // the reply to a protocol upgrade
		return struct {
			*replyBody
			io.Writer
		}{wrapped, conn}
	}
	return wrapped
}

type replyBody struct {
	io.Reader
	close func() error
}

func (b *replyBody) Close() error { return b.close() }

var errDrained = errors.New("httpretry: the rest of this body was discarded for a retry that then had no time")

// drain reads body within the limits, closes it, and returns a copy of what it read.
func drain(ctx context.Context, body io.ReadCloser) io.ReadCloser {
	closeBody := func() { _ = body.Close() }
	defer closeBody()
	defer sched.From(ctx).AfterFunc(drainTime, closeBody).Stop()
	content, err := io.ReadAll(io.LimitReader(body, drainBytes+1))
	if err == nil && len(content) <= drainBytes {
		return io.NopCloser(bytes.NewReader(content))
	}
	rest, cut := io.Pipe()
	cut.CloseWithError(errDrained)
	return io.NopCloser(io.MultiReader(bytes.NewReader(content), rest))
}
