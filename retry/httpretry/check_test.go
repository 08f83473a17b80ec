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
	assert.Equal(t, []int{408, 429, 500, 502, 503, 504}, retried)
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
		"2.5":                              time.Second,
		"soon":                             time.Second,
	} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			_ = retry.Run(h.Context(), retry.MaxRetries(1).WithBackoff(backoff.Constant(time.Second)), func(context.Context) error {
				return Check(&http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {value}}})
			})
			assert.True(t, h.Elapsed() >= want && h.Elapsed() <= want+want/10, "%q waits %v", value, h.Elapsed())
		})
	}
}

func FuzzRetryAfter(f *testing.F) {
	for _, seed := range []string{"0", "9223372036", "9223372037", "+1", "Sat Jan  1 00:00:30 2000"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		got := retryAfter(value)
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
