package httpretry

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

// trickle gives text after a pause, unless ctx ends first.
func trickle(ctx context.Context, pause time.Duration, text string) io.Reader {
	return io.MultiReader(readFunc(func([]byte) (int, error) {
		select {
		case <-time.After(pause):
			return 0, io.EOF
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}), strings.NewReader(text))
}

func unavailable(body io.Reader) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusServiceUnavailable, Body: io.NopCloser(body)}, nil
}

func TestLastReplyIsWholeWhenTimeRunsOutAfterTheHooks(t *testing.T) {
	late := twice.WithMaxElapsed(time.Second).OnRetry(func(context.Context, retry.Event) { time.Sleep(time.Minute) })
	for _, size := range []int{0, 10, drainBytes, drainBytes + 1, len(mebibyte)} {
		for _, pause := range []time.Duration{0, drainTime, 2 * drainTime, time.Hour} {
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
				slow := base(func(r *http.Request) (*http.Response, error) {
					return unavailable(io.MultiReader(trickle(r.Context(), 0, mebibyte[:size]), trickle(r.Context(), pause, "end")))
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
		broken := base(func(r *http.Request) (*http.Response, error) {
			return unavailable(io.MultiReader(trickle(r.Context(), drainTime/2, "half"), iotest.ErrReader(io.ErrUnexpectedEOF)))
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
				context.AfterFunc(r.Context(), func() { released <- h.Elapsed() })
				return unavailable(trickle(r.Context(), c.pause, mebibyte[:c.size]))
			})
			code, _, err := fetch(NewTransport(busyOnce, twice.WithBackoff(backoff.Constant(time.Minute))), request(h.Context(), t, "GET", nowhere, nil))
			require.NoError(t, err)
			assert.Equal(t, 200, code)
			assert.Equal(t, c.held, <-released)
		})
	}
}
