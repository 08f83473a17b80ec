package httpretry

import (
	"context"
	"math"
	"math/big"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

var (
	noDelay = backoff.Constant(0)
	twice   = retry.MaxRetries(2).WithBackoff(noDelay)
)

func TestCheckSortsEveryStatus(t *testing.T) {
	var retried []int
	for code := 100; code < 600; code++ {
		calls := 0
		err := retry.Run(t.Context(), twice, func(context.Context) error {
			calls++
			return Check(&http.Response{StatusCode: code})
		})
		if calls > 1 {
			retried = append(retried, code)
		}
		if code/100 == 2 {
			assert.NoError(t, err)
			continue
		}
		var status *StatusError
		require.ErrorAs(t, err, &status)
		assert.Equal(t, code, status.Code)
	}
	assert.Equal(t, []int{408, 429, 500, 502, 503, 504, 520, 521, 522, 523, 524, 529}, retried)
}

// waitAfter returns how long a policy with a backoff of 1 s waits after the reply.
func waitAfter(t *testing.T, code int, header http.Header) (wait time.Duration) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		_ = retry.Run(h.Context(), retry.MaxRetries(1).WithBackoff(backoff.Constant(time.Second)), func(context.Context) error {
			return Check(&http.Response{StatusCode: code, Header: header})
		})
		wait = h.Elapsed()
	})
	return wait
}

func assertHinted(t *testing.T, want, got time.Duration, about any) {
	t.Helper()
	assert.True(t, got >= want && got <= want+want/10, "%v waits %v, not %v", about, got, want)
}

func TestRetryAfterMakesAQuotaPass(t *testing.T) {
	for code, want := range map[int]time.Duration{403: time.Minute, 413: time.Minute, 401: 0, 404: 0, 301: 0} {
		assertHinted(t, want, waitAfter(t, code, http.Header{"Retry-After": {"60"}}), code)
	}
}

func TestRetryAfterIsReadOnTheServersClock(t *testing.T) {
	for _, header := range []http.Header{
		{"Date": {"Fri, 31 Dec 1999 23:55:00 GMT"}, "Retry-After": {"Fri, 31 Dec 1999 23:56:00 GMT"}},
		{"Date": {"Sat, 01 Jan 2000 00:05:00 GMT"}, "Retry-After": {"Sat, 01 Jan 2000 00:06:00 GMT"}},
		{"Date": {"today"}, "Retry-After": {"Sat, 01 Jan 2000 00:01:00 GMT"}},
		{"Retry-After": {"5", "60", ""}},
	} {
		assertHinted(t, time.Minute, waitAfter(t, 503, header), header)
	}
}

func TestRetryAfterInAllItsForms(t *testing.T) {
	// Virtual time starts on Saturday, 1 January 2000.
	for value, want := range map[string]time.Duration{
		"120":                              2 * time.Minute,
		" 007 ":                            7 * time.Second,
		"Sat, 01 Jan 2000 00:00:30 GMT":    30 * time.Second,
		"Saturday, 01-Jan-00 00:00:30 GMT": 30 * time.Second,
		"Sat Jan  1 00:00:30 2000":         30 * time.Second,
		"9999999999":                       time.Hour,
		strings.Repeat("9", 40):            time.Hour,
		"Fri, 31 Dec 9999 23:59:59 GMT":    time.Hour,
		"Fri, 31 Dec 1999 23:59:59 GMT":    time.Second,
		"-5":                               time.Second,
		"2.5":                              2500 * time.Millisecond,
		"30, 120":                          2 * time.Minute,
		"Sat, 01 Jan 2000 00:00:30 UTC":    30 * time.Second,
		"Sat, 1 Jan 2000 00:00:30 GMT":     30 * time.Second,
		"Sat, 01 Jan 2000 02:00:30 +0200":  30 * time.Second,
		"2000-01-01T00:00:30Z":             30 * time.Second,
		"1.2.3":                            time.Second,
		"Inf":                              time.Second,
		"soon":                             time.Second,
	} {
		assertHinted(t, want, waitAfter(t, 429, http.Header{"Retry-After": {value}}), value)
	}
}

func FuzzRetryAfter(f *testing.F) {
	for _, seed := range []string{"0", "9223372036", "9223372037", "+1", "Sat Jan  1 00:00:30 2000"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		got := retryAfter(http.Header{"Retry-After": {value}})
		require.GreaterOrEqual(t, got, time.Duration(0))
		if seconds, ok := new(big.Int).SetString(value, 10); ok && value[0] >= '0' {
			want := time.Duration(math.MaxInt64)
			if ns := seconds.Mul(seconds, big.NewInt(1e9)); ns.IsInt64() {
				want = time.Duration(ns.Int64())
			}
			require.Equal(t, want, got)
		}
	})
}
