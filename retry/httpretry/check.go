// Package httpretry retries HTTP requests. [NewTransport] does it for a whole
// client; [Check] sorts replies for a task that you retry yourself.
package httpretry

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/retry"
)

// StatusError is a reply whose status is not 2xx.
type StatusError struct{ Code int }

// Error returns text such as "HTTP 503 Service Unavailable".
func (e *StatusError) Error() string {
	return strings.TrimSpace(fmt.Sprintf("HTTP %d %s", e.Code, http.StatusText(e.Code)))
}

// Check returns nil for a 2xx reply, and otherwise a [*StatusError]. Statuses 408,
// 429, 500, 502, 503 and 504 can be retried, with Retry-After as a [retry.After]
// hint; all others are marked [retry.Permanent]. Check leaves the body alone.
func Check(resp *http.Response) error {
	check.NotNil("httpretry.Check", "resp", resp != nil)
	if resp.StatusCode/100 == 2 {
		return nil
	}
	err := &StatusError{Code: resp.StatusCode}
	if !isPassingStatus(resp.StatusCode) {
		return retry.Permanent(err)
	}
	if d := retryAfter(resp.Header.Get("Retry-After")); d > 0 {
		return retry.After(err, d)
	}
	return err
}

func isPassingStatus(code int) bool {
	switch code {
	case http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusInternalServerError,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	return false
}

// retryAfter reads seconds or a date. Anything else, or a date that is past, is 0.
func retryAfter(value string) time.Duration {
	value = strings.TrimSpace(value)
	if value != "" && strings.Trim(value, "0123456789") == "" {
		seconds, err := strconv.ParseInt(value, 10, 64)
		if errors.Is(err, strconv.ErrRange) || seconds > int64(math.MaxInt64/time.Second) {
			return math.MaxInt64
		}
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(value); err == nil {
		return max(time.Until(date), 0)
	}
	return 0
}
