package httpretry

import (
	"bytes"
	"context"
	"io"
	"sync/atomic"
	"time"

	"github.com/rebound-go/rebound/internal/sched"
)

const (
	drainBytes = 64 << 10
	drainTime  = 100 * time.Millisecond
)

// drainedBody is the body of a reply that is about to be retried. Reading it to
// its end frees its connection for the retry. Nothing is thrown away, because the
// policy may yet find that it has no time left, and the caller then gets this reply.
type drainedBody struct {
	body    io.ReadCloser
	filled  chan struct{}
	content io.Reader   // all of body; set before filled is closed
	whole   atomic.Bool // content no longer depends on body
	expiry  sched.Timer
}

// drain reads body for up to drainBytes and drainTime. If there is more, it closes
// body after another drainTime, by when the wait has begun, unless keep is called.
func drain(ctx context.Context, body io.ReadCloser) *drainedBody {
	d, clock := &drainedBody{body: body, filled: make(chan struct{})}, sched.From(ctx)
	filling, stop := context.WithCancel(ctx)
	clock.Go(func() {
		defer stop()
		d.fill()
	})
	sched.Sleep(filling, clock, drainTime)
	d.expiry = clock.AfterFunc(drainTime, func() { _ = body.Close() })
	return d
}

func (d *drainedBody) fill() {
	defer close(d.filled)
	start, err := io.ReadAll(io.LimitReader(d.body, drainBytes+1))
	switch {
	case err != nil:
		d.content = io.MultiReader(bytes.NewReader(start), failedReader{err})
	case len(start) > drainBytes:
		d.content = io.MultiReader(bytes.NewReader(start), d.body)
	default:
		d.content = bytes.NewReader(start)
		d.whole.Store(true)
		_ = d.body.Close()
	}
}

// keep saves the body for the caller, and reports whether that was in time.
func (d *drainedBody) keep() bool { return d.expiry.Stop() || d.whole.Load() }

func (d *drainedBody) Read(p []byte) (int, error) {
	<-d.filled
	return d.content.Read(p)
}

func (d *drainedBody) Close() error {
	d.expiry.Stop()
	return d.body.Close()
}

type failedReader struct{ err error }

func (r failedReader) Read([]byte) (int, error) { return 0, r.err }
