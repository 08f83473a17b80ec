package httpretry

import (
	"bytes"
	"context"
	"io"
	"sync"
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
	body    io.Reader
	release func() // closes body
	filled  chan struct{}
	content io.Reader   // all of body; set before filled is closed
	whole   atomic.Bool // content no longer depends on body
	expiry  sched.Timer
	clock   sched.Scheduler
}

// drain reads body for up to drainBytes and drainTime. If there is more, it closes
// body after another drainTime, by when the wait has begun, unless keep is called.
func drain(ctx context.Context, body io.ReadCloser) *drainedBody {
	d := &drainedBody{body: body, filled: make(chan struct{}), clock: sched.From(ctx)}
	d.release = sync.OnceFunc(func() { _ = body.Close() })
	d.runBriefly(ctx, d.fill)
	d.expiry = d.clock.AfterFunc(drainTime, d.release)
	return d
}

// runBriefly starts f, and waits for it for no longer than drainTime.
func (d *drainedBody) runBriefly(ctx context.Context, f func()) {
	running, stop := context.WithCancel(ctx)
	d.clock.Go(func() {
		defer stop()
		f()
	})
	sched.Sleep(running, d.clock, drainTime)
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
		d.release()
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
	select {
	case <-d.filled:
		d.release()
	default: // Some bodies will not close while a read is blocked.
		d.runBriefly(context.Background(), d.release)
	}
	return nil
}

type failedReader struct{ err error }

func (r failedReader) Read([]byte) (int, error) { return 0, r.err }
