package retry

import (
	"cmp"
	"math"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/retry/internal/limit"
)

// LimiterOptions configures a [Limiter].
type LimiterOptions struct {
	PerSecond  float64 // attempts started each second; 0 means no limit
	Burst      int     // attempts that may start together after a rest; 0 means 1
	Concurrent int     // attempts running at once; 0 means no limit
}

// Limiter keeps the attempts at a service within a rate and a number at once. Share
// one among all the policies that call the service. It is safe for concurrent use.
//
// It admits every attempt, first or not, in order of arrival. The wait holds no worker,
// and does not count toward the attempt's timeout. A call whose turn would come after its
// context's deadline fails at once. When an attempt fails with an [After] hint, the
// limiter admits nothing until then.
//
// A call inside an attempt that the same limiter admitted needs no second place under
// Concurrent. The first such call uses the attempt's turn, and the others take their own.
type Limiter struct {
	inside *limit.Limiter
}

// NewLimiter returns a limiter that has its whole burst.
func NewLimiter(opts LimiterOptions) *Limiter {
	check.AtLeast("retry.NewLimiter", "PerSecond", opts.PerSecond, 0)
	check.AtLeast("retry.NewLimiter", "Burst", opts.Burst, 0)
	check.AtLeast("retry.NewLimiter", "Concurrent", opts.Concurrent, 0)
	return &Limiter{limit.NewLimiter(opts.PerSecond, cmp.Or(opts.Burst, 1), cmp.Or(opts.Concurrent, math.MaxInt))}
}
