package main

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/internal/pipenet"
	"github.com/rebound-go/rebound/retry"
)

func postLine(ctx context.Context, to endpoint, number int) error {
	return retry.Run(ctx, retry.MaxRetries(5).WithAttemptTimeout(attemptTimeout), func(ctx context.Context) error {
		return to.post(ctx, line{number: number, text: []byte("1")})
	})
}

func TestLineThatMeetsItsOwnEarlierCopyIsDelivered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int32
		to := newEndpoint("http://127.0.0.1", 1)
		pipenet.Serve(t, to.transport, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			switch calls.Add(1) {
			case 2: // The connection has been used before, so net/http would repeat the request unseen.
				panic(http.ErrAbortHandler)
			case 3:
				w.WriteHeader(http.StatusConflict)
			}
		})
		require.NoError(t, postLine(t.Context(), to, 1))
		assert.NoError(t, postLine(t.Context(), to, 2))
		assert.EqualValues(t, 4, calls.Load())
	})
}

func TestSilentHTTP2ConnectionIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		to := newEndpoint("http://127.0.0.1", 1)
		network := pipenet.ServeHTTP2(t, to.transport, func(http.ResponseWriter, *http.Request) {})
		require.NoError(t, postLine(t.Context(), to, 1))
		network.Silence()
		assert.NoError(t, postLine(t.Context(), to, 2))
		assert.Equal(t, 2, network.Dials())
	})
}

func TestErrorThatQuotesAURLIsPrintedWithoutItsSecrets(t *testing.T) {
	failure := &url.Error{Op: "Get", URL: "https://127.0.0.1/secret?token=secret", Err: io.ErrUnexpectedEOF}
	var stderr strings.Builder
	books := newLedger(io.Discard, &stderr)
	require.NoError(t, books.fail(line{number: 1}, failure))
	watch := newWatch(books, time.Minute)
	watch.failed(failure)
	watch.changed(true)
	run(t.Context(), []string{"-to", newSink(t, acceptAll).URL}, iotest.ErrReader(failure), io.Discard, &stderr)
	assert.Equal(t, 3, strings.Count(stderr.String(), `Get "https://127.0.0.1": unexpected EOF`), stderr.String())
	assert.NotContains(t, stderr.String(), "secret")
}
