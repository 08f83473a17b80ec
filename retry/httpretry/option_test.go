package httpretry

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/internal/testkit"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

var errBusy = errors.New("busy")

func always(err error) Option { return WithCheck(func(*http.Response) error { return err }) }

func TestCheckReplacesTheTable(t *testing.T) {
	for name, c := range map[string]struct {
		method  string
		code    int
		verdict error
		last    string // the number of the reply that the caller gets
		opens   bool
	}{
		"nil accepts a 503":        {"GET", 503, nil, "1", false},
		"an error retries a 200":   {"GET", 200, errBusy, "3", true},
		"and a 404 to a write":     {"PUT", 404, errBusy, "3", true},
		"but no unsafe request":    {"POST", 200, errBusy, "1", true},
		"Permanent":                {"GET", 503, retry.Permanent(errBusy), "1", false},
		"an error with no ==":      {"GET", 200, unhashable{}, "3", true},
		"a skip":                   {"GET", 503, retry.ErrSkip, "1", false},
		"a skip of an unsafe call": {"POST", 404, retry.ErrSkip, "1", false},
	} {
		t.Run(name, func(t *testing.T) {
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
				b := retry.NewBreaker(retry.BreakerOptions{})
				for i := range 10 {
					rt := NewTransport(scripted(new(atomic.Int32), gets(c.code), gets(c.code), gets(c.code)), twice.WithBreaker(b), always(c.verdict))
					code, body, err := fetch(rt, request(h.Context(), t, c.method, nowhere, nil))
					require.NoError(t, err)
					assert.Equal(t, c.code, code)
					assert.True(t, body == c.last || i == 9 && c.opens, "reply %s", body)
				}
				assert.Equal(t, c.opens, b.IsOpen())
			})
		})
	}
}

type unhashable []int

func (unhashable) Error() string { return "unhashable" }

func TestMarksOfACheckCount(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		get := func(p retry.Policy, verdict error) {
			_, _, err := fetch(NewTransport(scripted(new(atomic.Int32), gets(200), gets(200)), p, always(verdict)), request(h.Context(), t, "GET", nowhere, nil))
			require.NoError(t, err)
		}
		get(retry.MaxRetries(1), retry.After(errBusy, time.Minute))
		assert.InDelta(t, 63, h.Elapsed().Seconds(), 3)

		b := retry.NewBreaker(retry.BreakerOptions{Check: func(context.Context) error { return nil }})
		for _, verdict := range []error{errBusy, retry.Outage(errBusy)} {
			assert.False(t, b.IsOpen())
			for range 10 {
				get(retry.Policy{}.WithBreaker(b), verdict)
			}
		}
		assert.True(t, b.IsOpen(), "only known errors overrule a health check so soon")

		h.Advance(time.Minute)
		get(retry.Policy{}.WithBreaker(b), retry.ErrSkip)
		assert.True(t, b.IsOpen(), "a skip shows nothing")
	})
}

func TestCallerGetsTheBodyThatACheckHasRead(t *testing.T) {
	for _, limit := range []int64{0, 10, 2 << 20} {
		for _, verdict := range []error{nil, errBusy} {
			bothProtocols(t, func(t *testing.T, s *server) {
				rt := NewTransport(s.Client().Transport, twice.WithAttemptTimeout(time.Minute), WithCheck(func(resp *http.Response) error {
					start, err := io.ReadAll(io.LimitReader(resp.Body, limit))
					assert.NoError(t, errors.Join(err, resp.Body.Close()))
					assert.Len(t, start, min(int(limit), len(mebibyte)))
					return verdict
				}))
				_, body, err := fetch(rt, request(t.Context(), t, "GET", s.URL, nil))
				require.NoError(t, err)
				assert.True(t, body == mebibyte, "got %d bytes", len(body))
			}, answer(200, mebibyte))
		}
	}
}

func readsAll(resp *http.Response) error {
	_, err := io.ReadAll(resp.Body)
	return err
}

func TestCallerSeesTheBreakThatACheckMet(t *testing.T) {
	rt := NewTransport(base(func(*http.Request) (*http.Response, error) {
		return &http.Response{Body: io.NopCloser(iotest.TimeoutReader(strings.NewReader("start")))}, nil
	}), retry.Policy{}, WithCheck(readsAll))
	_, body, err := fetch(rt, request(t.Context(), t, "GET", nowhere, nil))
	assert.Equal(t, "start", body)
	assert.ErrorIs(t, err, iotest.ErrTimeout)
}

func TestAttemptTimeoutEndsTheReadOfACheck(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		rt := NewTransport(base(func(r *http.Request) (*http.Response, error) {
			return &http.Response{Body: io.NopCloser(readFunc(func([]byte) (int, error) {
				<-r.Context().Done()
				return 0, r.Context().Err()
			}))}, nil
		}), retry.Policy{}.WithAttemptTimeout(time.Second), WithCheck(readsAll))
		_, _, err := fetch(rt, request(h.Context(), t, "GET", nowhere, nil))
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, time.Second, h.Elapsed())
	})
}

func TestCheckThatPanicsClosesTheReply(t *testing.T) {
	for _, p := range []retry.Policy{twice, twice.WithAttemptTimeout(time.Minute), twice.WithHedge(time.Minute, 1)} {
		body := &countedBody{Reader: strings.NewReader("")}
		rt := NewTransport(base(func(*http.Request) (*http.Response, error) { return &http.Response{Body: body}, nil }),
			p, WithCheck(func(*http.Response) error { panic("broken check") }))
		_, _, err := fetch(rt, request(t.Context(), t, "GET", nowhere, nil))
		assert.ErrorAs(t, err, new(*observable.PanicError))
		assert.Equal(t, 1, body.closes)
	}
	testkit.Mistakes(t, map[string]func(){"check is nil": func() { WithCheck(nil) }})
}

func TestSuccessThatACheckRejectsMayHaveDoneTheWork(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		rt := NewTransport(scripted(new(atomic.Int32), gets(202), gets(409), gets(201)), twice, WithCheck(func(resp *http.Response) error {
			return map[int]error{202: errBusy}[resp.StatusCode]
		}))
		code, _, err := fetch(rt, keyedIfPost(h.Context(), t, "POST"))
		require.NoError(t, err)
		assert.Equal(t, 201, code)
	})
}
