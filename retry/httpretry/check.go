// Package httpretry retries HTTP requests. [NewTransport] does it for a whole client;
// [Check] turns a reply into an error, for a task that you retry yourself.
package httpretry

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/retry"
)

// StatusError is a reply whose status is not 2xx.
type StatusError struct{ Code int }

// Error returns text such as "HTTP 503 Service Unavailable".
func (e *StatusError) Error() string {
	return strings.TrimSpace(fmt.Sprintf("HTTP %d %s", e.Code, http.StatusText(e.Code)))
}

// Is has a [retry.Breaker] take 429 and 503 to mean an outage, as if [retry.Outage] had marked them.
func (e *StatusError) Is(target error) bool {
	return target == fault.ErrOutage && e != nil && (e.Code == http.StatusTooManyRequests || e.Code == http.StatusServiceUnavailable)
}

// Check returns nil for a 2xx reply, and otherwise a [*StatusError]. Statuses 408,
// 429, 500, 502, 503, 504, 520 to 524 and 529 can be retried, with Retry-After as
// a [retry.After] hint, and so can a 403 or 413 that has such a hint. So can a 409 to a
// request with an idempotency key, if its context is that of an attempt after the first,
// since an earlier one may still be under way. All others are marked [retry.Permanent].
// Check leaves the body alone.
func Check(resp *http.Response) error {
	check.NotNil("httpretry.Check", "resp", resp != nil)
	switch {
	case resp.StatusCode/100 == 2:
		return nil
	case mayPass(resp) || resp.StatusCode == http.StatusConflict && isKeyedRetry(resp.Request):
		return retryable(resp)
	}
	return retry.Permanent(&StatusError{Code: resp.StatusCode})
}

func isKeyedRetry(req *http.Request) bool {
	return req != nil && effectOf(req) == keyedWrite && retry.AttemptFrom(req.Context()).Number > 1
}

// retryable returns resp as a failure, with its hint.
func retryable(resp *http.Response) error {
	err := &StatusError{Code: resp.StatusCode}
	if d := retryAfter(resp.Header); d > 0 {
		return retry.After(err, d)
	}
	return err
}

// mayPass reports whether resp is a failure that waiting may mend.
func mayPass(resp *http.Response) bool {
	if resp.StatusCode == http.StatusForbidden || resp.StatusCode == http.StatusRequestEntityTooLarge {
		return retryAfter(resp.Header) > 0 // This is how some servers report a quota.
	}
	return isPassingStatus(resp.StatusCode)
}

func isPassingStatus(code int) bool {
	switch code {
	case http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusInternalServerError,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout,
		520, 521, 522, 523, 524, // A CDN got no good answer from its origin.
		529: // The service is overloaded.
		return true
	}
	return false
}
