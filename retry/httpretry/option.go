package httpretry

import (
	"net/http"

	"github.com/rebound-go/rebound/internal/check"
)

// Option changes a transport that [NewTransport] makes.
type Option struct{ check func(*http.Response) error }

// WithCheck has f decide which replies are failures, in place of the transport's table of
// statuses. Nil accepts the reply. An error is retried, and its marks count: [retry.Permanent],
// [retry.After], [retry.Outage] and [retry.ErrSkip]. To keep the table, and Retry-After, for
// the replies that f has no opinion on, return what [Check] does.
//
// The transport's other rules still hold. A request that is not safe is not repeated, a write
// that may have met its own copy is treated as it is without f, and when the policy gives up the
// caller gets the reply and not f's error. If f panics, the caller gets an error. A 2xx or 3xx
// that f rejects may have taken effect, so it counts as a 5xx does for the write's later copies.
//
// f runs within the attempt and its timeout, and may run for several replies at once. It may
// read and close the body: what it reads is kept in memory, and the caller gets all of it.
func WithCheck(f func(*http.Response) error) Option {
	check.NotNil("httpretry.WithCheck", "check", f != nil)
	return Option{f}
}
