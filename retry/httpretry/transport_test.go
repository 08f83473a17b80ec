package httpretry

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

// These tests have no socket, so they run on virtual time.

type base func(*http.Request) (*http.Response, error)

func (b base) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Body != nil {
		defer func() { _ = req.Body.Close() }()
	}
	return b(req)
}

type countedBody struct {
	io.Reader
	closes int
}

func (b *countedBody) Close() error { b.closes++; return nil }

func reply(code int, body string) (*http.Response, error) {
	return &http.Response{StatusCode: code, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func request(ctx context.Context, t *testing.T, method, target string, body io.Reader) *http.Request {
	t.Helper()
	req, err := http.NewRequestWithContext(ctx, method, target, body)
	require.NoError(t, err)
	return req
}

// fetch returns the status and the whole body.
func fetch(rt http.RoundTripper, req *http.Request) (int, string, error) {
	resp, err := (&http.Client{Transport: rt}).Do(req)
	if err != nil {
		return 0, "", err
	}
	body, err := io.ReadAll(resp.Body)
	return resp.StatusCode, string(body), errors.Join(err, resp.Body.Close())
}

const nowhere = "http://user:secret@127.0.0.1/"

func TestOnlySafeRequestsAreRepeated(t *testing.T) {
	refused := &net.OpError{Op: "dial", Err: errors.New("refused")}
	for name, c := range map[string]struct {
		method, header string
		oneShot        bool
		failure        error
		want           int
	}{
		"PUT, 503":                  {method: "PUT", want: 3},
		"DELETE, reset":             {method: "DELETE", failure: io.ErrUnexpectedEOF, want: 3},
		"POST, 503":                 {method: "POST", want: 1},
		"PATCH, reset":              {method: "PATCH", failure: io.ErrUnexpectedEOF, want: 1},
		"POST with a key":           {method: "POST", header: "Idempotency-Key", want: 3},
		"POST with the other key":   {method: "POST", header: "X-Idempotency-Key", want: 3},
		"POST, refused":             {method: "POST", failure: refused, want: 3},
		"one-shot body, 503":        {method: "PUT", oneShot: true, want: 1},
		"one-shot body, refused":    {method: "POST", oneShot: true, failure: refused, want: 3},
		"one-shot body, read first": {method: "PUT", oneShot: true, failure: io.ErrUnexpectedEOF, want: 1},
	} {
		t.Run(name, func(t *testing.T) {
			req := request(t.Context(), t, c.method, nowhere, strings.NewReader("payload"))
			original := &countedBody{Reader: req.Body}
			if req.Body = original; c.oneShot {
				req.GetBody = nil
			}
			if c.header != "" {
				req.Header.Set(c.header, "k")
			}
			calls := 0
			_, _, err := fetch(NewTransport(base(func(r *http.Request) (*http.Response, error) {
				calls++
				assert.Equal(t, calls, retry.AttemptFrom(r.Context()).Number)
				if !errors.Is(c.failure, refused) || calls == 3 {
					body, _ := io.ReadAll(r.Body)
					assert.Equal(t, "payload", string(body))
				}
				if c.failure != nil {
					return nil, c.failure
				}
				return reply(503, "")
			}), twice), req)
			assert.ErrorIs(t, err, c.failure)
			assert.Equal(t, c.want, calls)
			assert.Equal(t, 1, original.closes)
			assert.Same(t, original, req.Body)
		})
	}
}

func TestGivingUpReturnsTheReply(t *testing.T) {
	slowHook := func(context.Context, retry.Event) { time.Sleep(time.Minute) }
	for _, p := range []retry.Policy{
		twice,
		twice.If(func(error) bool { return false }),
		twice.WithBackoff(backoff.Constant(2 * time.Hour)),
		retry.Forever().WithBudget(retry.NewBudget(retry.BudgetOptions{Burst: 1, PerSecond: 1e-9})),
		twice.WithMaxElapsed(time.Second).OnRetry(slowHook),
	} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			ctx, cancel := context.WithTimeout(h.Context(), time.Hour)
			defer cancel()
			busy := base(func(*http.Request) (*http.Response, error) { return reply(503, "busy") })
			code, body, err := fetch(NewTransport(busy, p), request(ctx, t, "GET", nowhere, nil))
			require.NoError(t, err)
			assert.Equal(t, 503, code)
			assert.Equal(t, "busy", body)
		})
	}
}

func TestEndsWithoutAReplyAreErrors(t *testing.T) {
	thenHang := base(func(r *http.Request) (*http.Response, error) {
		if retry.AttemptFrom(r.Context()).Number == 1 && r.Method == http.MethodGet {
			return reply(503, "")
		}
		<-r.Context().Done()
		return nil, r.Context().Err()
	})
	for _, c := range []struct {
		method  string
		timeout time.Duration
		took    time.Duration
	}{{"GET", time.Second, 2 * time.Second}, {"POST", time.Second, time.Second}, {"GET", 0, time.Minute}} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			ctx, cancel := context.WithTimeout(h.Context(), time.Minute)
			defer cancel()
			_, _, err := fetch(NewTransport(thenHang, twice.WithAttemptTimeout(c.timeout)), request(ctx, t, c.method, nowhere, nil))
			var failure *url.Error
			require.ErrorAs(t, err, &failure)
			assert.True(t, failure.Timeout())
			assert.NotContains(t, err.Error(), "secret")
			assert.Equal(t, c.took, h.Elapsed())
		})
	}
}

func TestStalledBodyIsDrainedForATenthOfASecond(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		stalled := base(func(r *http.Request) (*http.Response, error) {
			if retry.AttemptFrom(r.Context()).Number > 1 {
				return &http.Response{StatusCode: http.StatusOK}, nil
			}
			body, _ := io.Pipe()
			return &http.Response{StatusCode: http.StatusBadGateway, Body: body}, nil
		})
		get := func(p retry.Policy) (int, error) {
			code, _, err := fetch(NewTransport(stalled, p), request(h.Context(), t, "GET", nowhere, nil))
			return code, err
		}
		code, err := get(twice)
		require.NoError(t, err)
		assert.Equal(t, 200, code)
		assert.Equal(t, 100*time.Millisecond, h.Elapsed())

		code, _ = get(twice.WithBackoff(backoff.Constant(950 * time.Millisecond)).WithMaxElapsed(time.Second))
		assert.Equal(t, 200, code, "the drain does not cost the retry")
	})
}

func TestBodyIsClosedWhenNothingIsSent(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	body := new(countedBody)
	_, err := NewTransport(base(nil), twice).RoundTrip(request(ctx, t, "PUT", nowhere, body)) //nolint:bodyclose // There is no reply.
	assert.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, 1, body.closes)
}

func TestBlankIdempotencyKeyIsNoKey(t *testing.T) {
	for _, name := range []string{"Idempotency-Key", "X-Idempotency-Key"} {
		for _, c := range []struct {
			values []string
			want   int
		}{{[]string{""}, 1}, {[]string{" \t"}, 1}, {[]string{`""`}, 1}, {[]string{"", ""}, 1}, {[]string{`"k"`}, 3}, {nil, 3}} {
			req, calls := request(t.Context(), t, "POST", nowhere, nil), 0
			req.Header[name] = c.values
			_, _, err := fetch(NewTransport(base(func(*http.Request) (*http.Response, error) {
				calls++
				return reply(500, "")
			}), twice), req)
			require.NoError(t, err)
			assert.Equal(t, c.want, calls, "%s: %q", name, c.values)
		}
	}
}

func TestBaseThatChangesTheRequestGetsAFreshOneEachTime(t *testing.T) {
	req := request(t.Context(), t, "GET", nowhere, nil)
	_, _, err := fetch(NewTransport(base(func(r *http.Request) (*http.Response, error) {
		r.Header.Add("Via", "base")
		r.URL.Path += "v1"
		assert.Equal(t, []string{"base"}, r.Header["Via"])
		assert.Equal(t, "/v1", r.URL.Path)
		return reply(503, "")
	}), twice), req)
	require.NoError(t, err)
	assert.Empty(t, req.Header["Via"])
}

func TestReplyNamesTheRequestThatItAnswers(t *testing.T) {
	req, redirected := request(t.Context(), t, "GET", nowhere, nil), request(t.Context(), t, "GET", nowhere+"moved", nil)
	for _, want := range []*http.Request{req, redirected} {
		resp, err := NewTransport(base(func(r *http.Request) (*http.Response, error) {
			if want == redirected {
				r = redirected
			}
			return &http.Response{StatusCode: http.StatusOK, Request: r}, nil
		}), twice).RoundTrip(req)
		require.NoError(t, err)
		assert.Same(t, want, resp.Request)
		assert.NoError(t, resp.Body.Close())
	}
}

func TestBaseThatReturnsNothingIsNamed(t *testing.T) {
	silent := base(func(*http.Request) (*http.Response, error) { return nil, nil })
	_, _, err := fetch(NewTransport(silent, twice), request(t.Context(), t, "GET", nowhere, nil))
	assert.ErrorContains(t, err, "httpretry.base returned neither a reply nor an error")
}
