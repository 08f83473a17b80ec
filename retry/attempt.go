package retry

import (
	"context"

	"github.com/rebound-go/rebound/retry/internal/series"
)

// Attempt tells a task which try it is.
type Attempt struct {
	Number  int   // 1 at first
	LastErr error // the failure before this attempt; nil at first, and after parking
}

// AttemptFrom returns the attempt, under the nearest policy, that ctx belongs
// to. Outside any retry, its Number is 1. In a hook or a dead letter, it is the
// attempt that has just failed, and LastErr is its error.
func AttemptFrom(ctx context.Context) Attempt { return Attempt(series.AttemptFrom(ctx)) }
