package httpretry

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/internal/pipenet"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

// pausingBody is a reply's body that gives start at once, and then pauses before rest.
type pausingBody struct {
	io.Reader
	closed chan struct{}
}

func pausing(start string, pause time.Duration, rest io.Reader) *pausingBody {
	b := &pausingBody{closed: make(chan struct{})}
	b.Reader = io.MultiReader(strings.NewReader(start), readFunc(func([]byte) (int, error) {
		select {
		case <-time.After(pause):
			return 0, io.EOF
		case <-b.closed:
			return 0, http.ErrBodyReadAfterClose
		}
	}), rest)
	return b
}

// Close panics if it is called twice.
func (b *pausingBody) Close() error {
	close(b.closed)
	return nil
}

func (b *pausingBody) isClosed() bool {
	select {
	case <-b.closed:
		return true
	default:
		return false
	}
}

func unavailable(body io.ReadCloser) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusServiceUnavailable, Body: body}, nil
}

func TestLastReplyIsWholeWhenTimeRunsOutAfterTheHooks(t *testing.T) {
	late := twice.WithMaxElapsed(time.Second).OnRetry(func(context.Context, retry.Event) { time.Sleep(time.Minute) })
	for _, size := range []int{0, 10, drainBytes, drainBytes + 1, len(mebibyte)} {
		for _, pause := range []time.Duration{0, drainTime, 2 * drainTime, time.Hour} {
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
				slow := base(func(*http.Request) (*http.Response, error) {
					return unavailable(pausing(mebibyte[:size], pause, strings.NewReader("end")))
				})
				code, body, err := fetch(NewTransport(slow, late), request(h.Context(), t, "GET", nowhere, nil))
				require.NoError(t, err, "%d bytes, then %v", size, pause)
				assert.Equal(t, 503, code)
				assert.True(t, body == mebibyte[:size]+"end", "%d bytes, then %v: got %d", size, pause, len(body))
			})
		}
	}
}

func TestLastReplyKeepsTheErrorThatBrokeIt(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		broken := base(func(*http.Request) (*http.Response, error) {
			return unavailable(pausing("half", drainTime/2, iotest.ErrReader(io.ErrUnexpectedEOF)))
		})
		_, body, err := fetch(NewTransport(broken, twice.WithMaxElapsed(time.Millisecond)), request(h.Context(), t, "GET", nowhere, nil))
		assert.Equal(t, "half", body)
		assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
	})
}

func TestDiscardedReplyIsNotHeldThroughTheWait(t *testing.T) {
	for _, c := range []struct {
		size        int
		pause, held time.Duration
	}{{10, 0, 0}, {len(mebibyte), 0, drainTime}, {10, time.Hour, 2 * drainTime}} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			released := make(chan time.Duration, 1)
			busyOnce := base(func(r *http.Request) (*http.Response, error) {
				if retry.AttemptFrom(r.Context()).Number > 1 {
					return reply(200, "")
				}
				body := pausing(mebibyte[:c.size], c.pause, http.NoBody)
				go func() {
					<-body.closed
					released <- h.Elapsed()
				}()
				return unavailable(body)
			})
			code, _, err := fetch(NewTransport(busyOnce, twice.WithBackoff(backoff.Constant(time.Minute))), request(h.Context(), t, "GET", nowhere, nil))
			require.NoError(t, err)
			assert.Equal(t, 200, code)
			assert.Equal(t, c.held, <-released)
		})
	}
}

func TestBodyThatWillNotCloseDuringAReadDoesNotHoldUpTheRetry(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		stuck := stuckBody(make(chan struct{}))
		defer close(stuck)
		busyOnce := base(func(r *http.Request) (*http.Response, error) {
			if retry.AttemptFrom(r.Context()).Number > 1 {
				return reply(200, "")
			}
			return unavailable(stuck)
		})
		code, _, err := fetch(NewTransport(busyOnce, twice), request(h.Context(), t, "GET", nowhere, nil))
		require.NoError(t, err)
		assert.Equal(t, 200, code)
		assert.Equal(t, 2*drainTime, h.Elapsed())
	})
}

type stuckBody chan struct{}

func (b stuckBody) Read([]byte) (int, error) { return 0, b.Close() }

func (b stuckBody) Close() error {
	<-b
	return io.ErrClosedPipe
}

// From Go 1.27, net/http reads the rest of such a reply, and keeps its connection.
func TestReplyThatIsClosedUnreadCostsNoMoreConnectionsThanInTheBase(t *testing.T) {
	dials := func(wrap func(http.RoundTripper) http.RoundTripper) (n int) {
		synctest.Test(t, func(t *testing.T) {
			pool := new(http.Transport)
			network := pipenet.Serve(t, pool, answer(200, "unread"))
			for range 20 {
				resp, err := wrap(pool).RoundTrip(request(t.Context(), t, "GET", nowhere, nil))
				require.NoError(t, err)
				require.NoError(t, resp.Body.Close())
				synctest.Wait()
			}
			n = network.Dials()
		})
		return n
	}
	bare := dials(func(rt http.RoundTripper) http.RoundTripper { return rt })
	for _, p := range []retry.Policy{twice, twice.WithAttemptTimeout(time.Minute), twice.WithHedge(time.Minute, 1)} {
		assert.Equal(t, bare, dials(func(rt http.RoundTripper) http.RoundTripper { return NewTransport(rt, p) }))
	}
}

// contextBody is a body that only the end of its request's context can unblock.
type contextBody struct {
	ctx          context.Context
	turn         chan struct{} // Close waits for a Read
	errAtClosing error
}

func (b *contextBody) Read([]byte) (int, error) {
	b.turn <- struct{}{}
	<-b.ctx.Done()
	<-b.turn
	return 0, b.ctx.Err()
}

func (b *contextBody) Close() error {
	b.turn <- struct{}{}
	b.errAtClosing = b.ctx.Err()
	<-b.turn
	return nil
}

func TestClosingCancelsFirstOnlyDuringARead(t *testing.T) {
	for reading, want := range map[bool]error{false: nil, true: context.Canceled} {
		synctest.Test(t, func(t *testing.T) {
			body := &contextBody{turn: make(chan struct{}, 1)}
			resp, err := NewTransport(base(func(r *http.Request) (*http.Response, error) {
				body.ctx = r.Context()
				return &http.Response{StatusCode: http.StatusOK, Body: body}, nil
			}), twice.WithAttemptTimeout(time.Minute)).RoundTrip(request(t.Context(), t, "GET", nowhere, nil))
			require.NoError(t, err)
			if reading {
				go func(body io.Reader) { _, _ = io.ReadAll(body) }(resp.Body)
				synctest.Wait()
			}
			require.NoError(t, resp.Body.Close())
			assert.Equal(t, want, body.errAtClosing)
			assert.Error(t, body.ctx.Err(), "the context is released")
		})
	}
}
