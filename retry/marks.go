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
