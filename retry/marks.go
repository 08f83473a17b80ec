package retry

import (
	"time"

	"github.com/rebound-go/rebound/retry/internal/series"
)

// Permanent marks err as not worth retrying. The mark is found however deeply the error
// is wrapped. It stops only the innermost policy: an outer one sees a plain error.
// Permanent(nil) is nil.
func Permanent(err error) error { return series.Permanent(err) }

// After marks err with a hint to wait at least d, as a server's Retry-After
// does. The hint is cut to [Policy.WithMaxHint], and then stretched at random by
// up to a tenth, so that callers who were told the same time do not return
// together. After(nil, d) is nil.
func After(err error, d time.Duration) error { return series.After(err, d) }

// Outage marks err as known to mean that the service is down or overloaded, as a failure
// to dial or resolve and HTTP 429 and 503 are. A [Breaker] does not take an item with such
// an error for poison until much other work has succeeded. Outage(nil) is nil.
func Outage(err error) error { return series.Outage(err) }
