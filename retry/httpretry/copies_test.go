package httpretry

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/internal/pipenet"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

// fate is what becomes of one copy of a request.
type fate struct {
	after time.Duration
	code  int
	err   error
}

var (
	hangs   = fate{after: 24 * time.Hour}
	breaks  = fate{err: io.ErrUnexpectedEOF}
	notSent = fate{err: &net.OpError{Op: "dial", Err: io.EOF}}
)

func gets(code int) fate { return fate{code: code} }

// scripted gives each copy the next fate, and a reply whose body is the copy's number.
func scripted(sent *atomic.Int32, fates ...fate) base {
	return func(r *http.Request) (*http.Response, error) {
		n := sent.Add(1)
		f := fates[n-1]
		select {
		case <-time.After(f.after):
		case <-r.Context().Done():
			return nil, r.Context().Err()
		}
		if f.err != nil {
			return nil, f.err
		}
		return &http.Response{StatusCode: f.code, Request: r, Body: io.NopCloser(strings.NewReader(fmt.Sprint(n)))}, nil
	}
}

// keyedIfPost returns a request that is safe to repeat.
func keyedIfPost(ctx context.Context, t *testing.T, method string) *http.Request {
	req := request(ctx, t, method, nowhere, strings.NewReader("payload"))
	if method == http.MethodPost {
		req.Header.Set("Idempotency-Key", "k")
	}
	return req
}

// withAndWithoutCheck runs a test on virtual time twice, since Check as a transport's check is to change nothing.
func withAndWithoutCheck(t *testing.T, name string, test func(*testing.T, *testutil.Harness, Option)) {
	for suffix, opt := range map[string]Option{"": {}, ", with a check": WithCheck(Check)} {
		t.Run(name+suffix, func(t *testing.T) {
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) { test(t, h, opt) })
		})
	}
}

func TestRetryThatMeetsAnEarlierCopy(t *testing.T) {
	for name, c := range map[string]struct {
		method string
		fates  []fate // the caller gets the last
	}{
		"409 after a timeout":           {"POST", []fate{hangs, gets(409), gets(409), gets(201)}},
		"409 after a reset":             {"POST", []fate{breaks, gets(409), gets(402)}},
		"409 after a gateway's timeout": {"POST", []fate{gets(504), gets(409), gets(201)}},
		"409 after a timeout and a 429": {"POST", []fate{hangs, gets(429), gets(409), gets(201)}},
		"409 to the end":                {"POST", []fate{hangs, gets(409), gets(409), gets(409)}},
		"409 at once":                   {"POST", []fate{gets(409)}},
		"409 after a 429":               {"POST", []fate{gets(429), gets(409)}},
		"409 after no connection":       {"POST", []fate{notSent, gets(409)}},
		"409 without a key":             {"PUT", []fate{hangs, gets(409)}},
		"another refusal":               {"POST", []fate{hangs, gets(422)}},
		"404 after a timeout":           {"DELETE", []fate{hangs, gets(404)}},
		"412 at once":                   {"PUT", []fate{gets(412)}},
		"412 after no connection":       {"PUT", []fate{notSent, gets(412)}},
		"412 to a read":                 {"GET", []fate{hangs, gets(412)}},
	} {
		withAndWithoutCheck(t, name, func(t *testing.T, h *testutil.Harness, opt Option) {
			var sent atomic.Int32
			rt := NewTransport(scripted(&sent, c.fates...), twice.WithMaxRetries(3).WithAttemptTimeout(time.Second), opt)
			code, body, err := fetch(rt, keyedIfPost(h.Context(), t, c.method))
			require.NoError(t, err)
			assert.Equal(t, c.fates[len(c.fates)-1].code, code)
			assert.Equal(t, fmt.Sprint(len(c.fates)), body)
		})
	}
}

func TestPreconditionThatAnEarlierCopyMayHaveBrokenIsAnError(t *testing.T) {
	for want, first := range map[string]fate{"context deadline exceeded": hangs, "unexpected EOF": breaks, "HTTP 502": gets(502)} {
		withAndWithoutCheck(t, want, func(t *testing.T, h *testutil.Harness, opt Option) {
			var sent atomic.Int32
			rt := NewTransport(scripted(&sent, first, gets(412)), twice.WithAttemptTimeout(time.Second), opt)
			_, _, err := fetch(rt, keyedIfPost(h.Context(), t, "PUT"))
			assert.ErrorContains(t, err, "HTTP 412 may be due to an earlier copy of the request, whose outcome is unknown: "+want)
			assert.EqualValues(t, 2, sent.Load())
		})
	}
}

func TestHedgedCopyThatMeetsAnother(t *testing.T) {
	const s = time.Second
	onlyOutages := func(err error) bool { return !strings.HasPrefix(err.Error(), "HTTP 4") }
	for name, c := range map[string]struct {
		method string
		fates  []fate // the second starts after a second
		winner int
		took   time.Duration
	}{
		"409":                      {"POST", []fate{{after: 5 * s, code: 201}, gets(409)}, 1, 5 * s},
		"404":                      {"DELETE", []fate{{after: 5 * s, code: 204}, gets(404)}, 1, 5 * s},
		"412":                      {"PUT", []fate{{after: 5 * s, code: 200}, gets(412)}, 1, 5 * s},
		"400, already exists":      {"PUT", []fate{{after: 5 * s, code: 200}, gets(400)}, 1, 5 * s},
		"the first is overtaken":   {"DELETE", []fate{{after: 2 * s, code: 404}, {after: 4 * s, code: 204}}, 2, 5 * s},
		"both answer at once":      {"DELETE", []fate{{after: 2 * s, code: 404}, {after: s, code: 204}}, 2, 2 * s},
		"the work is refused":      {"POST", []fate{{after: 5 * s, code: 402}, gets(409)}, 1, 5 * s},
		"the 409 comes last":       {"POST", []fate{{after: 2 * s, code: 402}, {after: 4 * s, code: 409}}, 1, 5 * s},
		"the work ends in a 409":   {"POST", []fate{{after: 5 * s, code: 409}, gets(409)}, 1, 5 * s},
		"the work's reply is lost": {"POST", []fate{{after: 5 * s, err: io.EOF}, gets(409), gets(201)}, 3, 5 * s},
		"the work times out":       {"POST", []fate{hangs, gets(409), gets(409), gets(201)}, 4, time.Minute},
		"a success does not wait":  {"PUT", []fate{hangs, gets(200)}, 2, s},
		"a read does not wait":     {"GET", []fate{hangs, gets(404)}, 2, s},
	} {
		withAndWithoutCheck(t, name, func(t *testing.T, h *testutil.Harness, opt Option) {
			var sent atomic.Int32
			p := twice.WithHedge(s, 1).WithAttemptTimeout(time.Minute)
			if len(c.fates) == 2 {
				p = p.If(onlyOutages)
			}
			code, body, err := fetch(NewTransport(scripted(&sent, c.fates...), p, opt), keyedIfPost(h.Context(), t, c.method))
			require.NoError(t, err)
			assert.Equal(t, c.fates[c.winner-1].code, code)
			assert.Equal(t, fmt.Sprint(c.winner), body)
			assert.Equal(t, c.took, h.Elapsed())
		})
	}
}

func TestRefusalDoesNotSpeakForACopyThatIsCutOff(t *testing.T) {
	hedged := retry.MaxRetries(0).WithHedge(time.Second, 1)
	for _, p := range []retry.Policy{hedged, hedged.WithAttemptTimeout(time.Minute)} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			ctx, cancel := context.WithTimeout(h.Context(), time.Hour)
			defer cancel()
			_, _, err := fetch(NewTransport(scripted(new(atomic.Int32), hangs, gets(409)), p), keyedIfPost(ctx, t, "POST"))
			assert.ErrorIs(t, err, context.DeadlineExceeded)
		})
	}
}

func TestRefusalDoesNotWaitForACopyThatPanicked(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var sent atomic.Int32
		_, _, err := fetch(NewTransport(base(func(*http.Request) (*http.Response, error) {
			if sent.Add(1) == 1 {
				time.Sleep(time.Minute)
				panic("broken base")
			}
			return reply(404, "")
		}), twice.WithHedge(time.Second, 1)), keyedIfPost(h.Context(), t, "DELETE"))
		assert.ErrorAs(t, err, new(*observable.PanicError))
	})
}

// On the real clock, the copies' replies and the hedge's timer race.
func TestHedgedWritesThatRaceGetTheSuccess(t *testing.T) {
	for range 100 {
		var sent atomic.Int32
		refused := make(chan struct{}, 3)
		code, _, err := fetch(NewTransport(base(func(*http.Request) (*http.Response, error) {
			if sent.Add(1) == 1 {
				<-refused
				return reply(201, "")
			}
			refused <- struct{}{}
			return reply(409, "")
		}), retry.MaxRetries(0).WithHedge(time.Microsecond, 3)), keyedIfPost(t.Context(), t, "POST"))
		require.NoError(t, err)
		require.Equal(t, 201, code)
	}
}

// When a connection that has been used before breaks, net/http itself repeats a request that has a key.
func TestCopyThatTheBaseSentIsAnEarlierCopy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int32
		pool := new(http.Transport)
		pipenet.Serve(t, pool, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			switch calls.Add(1) {
			case 2:
				panic(http.ErrAbortHandler)
			case 3:
				w.WriteHeader(http.StatusConflict)
			}
		})
		for range 2 {
			code, _, err := fetch(NewTransport(pool, twice.WithMaxRetries(1)), keyedIfPost(t.Context(), t, "POST"))
			require.NoError(t, err)
			assert.Equal(t, 200, code)
		}
		assert.EqualValues(t, 4, calls.Load())
	})
}

func TestCheckRetriesAConflictWithAnEarlierAttempt(t *testing.T) {
	for name, c := range map[string]struct {
		method  string
		fates   []fate
		refused bool
	}{
		"after a timeout": {"POST", []fate{hangs, gets(409), gets(201)}, false},
		"at once":         {"POST", []fate{gets(409)}, true},
		"without a key":   {"PUT", []fate{hangs, gets(409)}, true},
	} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			var sent atomic.Int32
			err := retry.Run(h.Context(), twice.WithAttemptTimeout(time.Second), func(ctx context.Context) error {
				resp, err := scripted(&sent, c.fates...).RoundTrip(keyedIfPost(ctx, t, c.method))
				if err != nil {
					return err
				}
				defer func() { _ = resp.Body.Close() }()
				return Check(resp)
			})
			if c.refused {
				assert.Equal(t, &StatusError{Code: 409}, err, name)
			} else {
				assert.NoError(t, err, name)
			}
			assert.EqualValues(t, len(c.fates), sent.Load(), name)
		})
	}
}
