package httpretry

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

func TestAttemptsValuesReachTheBase(t *testing.T) {
	type spanKey struct{}
	traced := twice.OnAttempt(func(ctx context.Context, a retry.Attempt) (context.Context, func(error)) {
		return context.WithValue(ctx, spanKey{}, a.Number), func(error) {}
	})
	for _, p := range []retry.Policy{traced, traced.WithAttemptTimeout(time.Hour), traced.WithHedge(time.Hour, 1)} {
		var spans []any
		ctx := context.WithValue(t.Context(), spanKey{}, "the caller's")
		_, _, err := fetch(NewTransport(base(func(r *http.Request) (*http.Response, error) {
			spans = append(spans, r.Context().Value(spanKey{}))
			return reply(503, "")
		}), p), request(ctx, t, "GET", nowhere, nil))
		require.NoError(t, err)
		assert.Equal(t, []any{1, 2, 3}, spans)
	}
}

func TestBodyOutlivesAContextFromOnAttempt(t *testing.T) {
	scoped := twice.OnAttempt(func(ctx context.Context, _ retry.Attempt) (context.Context, func(error)) {
		ctx, cancel := context.WithCancel(ctx)
		return ctx, func(error) { cancel() }
	})
	bothProtocols(t, func(t *testing.T, s *server) {
		_, body, err := s.get(t, scoped)
		require.NoError(t, err)
		assert.Equal(t, len(mebibyte), len(body))
	}, answer(200, mebibyte))
}

func TestRequestInsideAnAttemptNeedsNoSecondPlace(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		p := twice.WithAttemptTimeout(time.Hour).WithLimiter(retry.NewLimiter(retry.LimiterOptions{Concurrent: 1}))
		inner := NewTransport(base(func(*http.Request) (*http.Response, error) { return reply(200, "fine") }), p)
		_, body, err := fetch(NewTransport(inner, p), request(h.Context(), t, "GET", nowhere, nil))
		require.NoError(t, err)
		assert.Equal(t, "fine", body)
		assert.Zero(t, h.Elapsed())
	})
}

func TestFailuresThatCannotBeRepeatedOpenTheBreaker(t *testing.T) {
	for name, c := range map[string]struct {
		code    int
		failure error
		opens   bool
	}{
		"503":      {code: 503, opens: true},
		"reset":    {failure: io.ErrUnexpectedEOF, opens: true},
		"404":      {code: 404},
		"hopeless": {failure: &net.AddrError{Err: "invalid port"}},
	} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			breaker, calls := retry.NewBreaker(retry.BreakerOptions{}), 0
			rt := NewTransport(base(func(*http.Request) (*http.Response, error) {
				calls++
				if c.failure != nil {
					return nil, c.failure
				}
				return reply(c.code, "")
			}), twice.WithBreaker(breaker))
			for range 10 {
				code, _, err := fetch(rt, request(h.Context(), t, "POST", nowhere, nil))
				assert.ErrorIs(t, err, c.failure, name)
				assert.Equal(t, c.code, code, name)
			}
			assert.Equal(t, 10, calls, name)
			assert.Equal(t, c.opens, breaker.IsOpen(), name)
		})
	}
}

func TestOpenBreakerFailsAtOnceAndClosesTheBody(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		breaker, status, calls := retry.NewBreaker(retry.BreakerOptions{}), 503, 0
		rt := NewTransport(base(func(*http.Request) (*http.Response, error) {
			calls++
			return reply(status, "")
		}), retry.MaxRetries(0).WithBreaker(breaker))
		for range 10 {
			_, _, _ = fetch(rt, request(h.Context(), t, "GET", nowhere, nil))
		}
		for _, copied := range []bool{true, false} {
			req, body := request(h.Context(), t, "PUT", nowhere, strings.NewReader("x")), new(countedBody)
			req.Body = body
			if !copied {
				req.GetBody = nil
			}
			_, _, err := fetch(rt, req)
			assert.ErrorIs(t, err, retry.ErrOpen)
			assert.Equal(t, 1, body.closes)
		}
		assert.Equal(t, 10, calls)
		assert.Zero(t, h.Elapsed())

		status = 200
		h.Advance(time.Minute)
		code, _, err := fetch(rt, request(h.Context(), t, "POST", nowhere, nil))
		require.NoError(t, err)
		assert.Equal(t, 200, code)
		assert.False(t, breaker.IsOpen())
	})
}

func TestBreakerThatOpensDuringTheWaitLeavesNoCutReply(t *testing.T) {
	for _, text := range []string{"busy", mebibyte} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			busy := base(func(*http.Request) (*http.Response, error) { return unavailable(pausing(text, 0, http.NoBody)) })
			p := retry.MaxRetries(0).WithBreaker(retry.NewBreaker(retry.BreakerOptions{Cooldown: backoff.Constant(time.Hour)}))
			time.AfterFunc(time.Second, func() {
				for range 10 {
					_, _, _ = fetch(NewTransport(busy, p), request(h.Context(), t, "GET", nowhere, nil))
				}
			})
			patient := p.WithMaxRetries(1).WithBackoff(backoff.Constant(time.Minute))
			_, body, err := fetch(NewTransport(busy, patient), request(h.Context(), t, "GET", nowhere, nil))
			if len(text) > drainBytes {
				assert.ErrorIs(t, err, retry.ErrOpen)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, text, body)
		})
	}
}

func TestRetryAfterToAPostHoldsTheLimiter(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var sent []time.Duration
		rt := NewTransport(base(func(*http.Request) (*http.Response, error) {
			sent = append(sent, h.Elapsed())
			return &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"60"}}}, nil
		}), twice.WithLimiter(retry.NewLimiter(retry.LimiterOptions{PerSecond: 1000})))
		for range 2 {
			code, _, err := fetch(rt, request(h.Context(), t, "POST", nowhere, nil))
			require.NoError(t, err)
			assert.Equal(t, 429, code)
		}
		require.Len(t, sent, 2)
		assertHinted(t, time.Minute, sent[1], "the second POST")
	})
}

func TestOnlySafeRequestsAreHedged(t *testing.T) {
	asIs := func(*http.Request) {}
	for name, c := range map[string]struct {
		method string
		change func(*http.Request)
		want   int32
	}{
		"GET":             {"GET", func(r *http.Request) { r.Body, r.GetBody = nil, nil }, 3},
		"PUT":             {"PUT", asIs, 3},
		"POST":            {"POST", asIs, 1},
		"POST with a key": {"POST", func(r *http.Request) { r.Header.Set("Idempotency-Key", "k") }, 3},
		"stream":          {"PUT", func(r *http.Request) { r.GetBody = nil }, 1},
		"file":            {"PUT", func(r *http.Request) { r.Body, r.GetBody = fileOf(t, "payload"), nil }, 1},
		"trailer":         {"PUT", func(r *http.Request) { r.Trailer = http.Header{"Sum": nil} }, 1},
	} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			var calls atomic.Int32
			req := request(h.Context(), t, c.method, nowhere, strings.NewReader("payload"))
			c.change(req)
			_, _, err := fetch(NewTransport(base(func(r *http.Request) (*http.Response, error) {
				calls.Add(1)
				if r.Body != nil {
					body, _ := io.ReadAll(r.Body)
					assert.Equal(t, "payload", string(body), name)
				}
				time.Sleep(time.Minute)
				return reply(200, "")
			}), twice.WithHedge(time.Second, 2)), req)
			require.NoError(t, err, name)
			assert.Equal(t, c.want, calls.Load(), name)
		})
	}
}

func TestHedgeClosesEveryReplyButTheOneItReturns(t *testing.T) {
	type outcome struct {
		after time.Duration
		code  int // 0 is a reset
	}
	const s = time.Second
	for name, c := range map[string]struct {
		copies  []outcome // one starts each second
		retries int
		want    int // the index of the reply that the caller gets
	}{
		"the second wins":         {[]outcome{{9 * s, 200}, {s / 2, 200}}, 0, 1},
		"the first wins":          {[]outcome{{3 * s, 200}, {9 * s, 200}}, 0, 0},
		"a success after a 503":   {[]outcome{{9 * s, 200}, {s, 503}}, 0, 0},
		"a success after a reset": {[]outcome{{2 * s, 0}, {9 * s, 200}}, 0, 1},
		"both fail":               {[]outcome{{2 * s, 503}, {9 * s, 503}}, 0, 1},
		"a retry after both fail": {[]outcome{{2 * s, 503}, {9 * s, 503}, {0, 200}}, 1, 2},
	} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			var mu sync.Mutex
			var bodies []*pausingBody
			rt := NewTransport(base(func(*http.Request) (*http.Response, error) {
				mu.Lock()
				i := len(bodies)
				body := pausing(mebibyte[i:], 0, http.NoBody)
				bodies = append(bodies, body)
				mu.Unlock()
				time.Sleep(c.copies[i].after) // It ignores its context, so a loser gets a reply too.
				if c.copies[i].code == 0 {
					_ = body.Close()
					return nil, io.ErrUnexpectedEOF
				}
				return &http.Response{StatusCode: c.copies[i].code, Body: body}, nil
			}), twice.WithMaxRetries(c.retries).WithHedge(s, 1))
			resp, err := rt.RoundTrip(request(h.Context(), t, "GET", nowhere, nil))
			require.NoError(t, err, name)
			require.Len(t, bodies, len(c.copies), name)
			for i, body := range bodies {
				assert.Equal(t, i != c.want, body.isClosed(), "%s: body %d", name, i)
			}
			text, err := io.ReadAll(resp.Body)
			assert.NoError(t, err, name)
			assert.Equal(t, len(mebibyte)-c.want, len(text), name)
			assert.NoError(t, resp.Body.Close())
		})
	}
}

func TestHedgesWinnerIsReadWholeAndItsLoserHangsUp(t *testing.T) {
	hungUp := make(chan struct{}, 1)
	bothProtocols(t, func(t *testing.T, s *server) {
		_, body, err := s.get(t, twice.WithHedge(20*time.Millisecond, 1))
		require.NoError(t, err)
		assert.Equal(t, 512<<10, len(body))
		<-hungUp
	}, func(_ http.ResponseWriter, r *http.Request) {
		<-r.Context().Done()
		hungUp <- struct{}{}
	}, answer(200, mebibyte[:512<<10]))
}

func TestPostIsNotRepeatedWhenItOpensOrProbesTheBreaker(t *testing.T) {
	for _, isOutage := range []func(error) bool{nil, func(error) bool { return true }} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			breaker, calls := retry.NewBreaker(retry.BreakerOptions{IsOutage: isOutage, Cooldown: backoff.Constant(0)}), 0
			rt := NewTransport(base(func(*http.Request) (*http.Response, error) {
				calls++
				return reply(503, "")
			}), twice.WithBackoff(backoff.Constant(time.Minute)).WithBreaker(breaker))
			for sent := 1; sent <= 15; sent++ {
				code, _, err := fetch(rt, request(h.Context(), t, "POST", nowhere, nil))
				require.NoError(t, err)
				require.Equal(t, [2]int{503, sent}, [2]int{code, calls})
				h.Advance(time.Minute)
			}
			assert.True(t, breaker.IsOpen())
		})
	}
}
