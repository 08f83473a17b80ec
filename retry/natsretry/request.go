package natsretry

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/retry"
)

// requestTimeout limits each request to the server.
const requestTimeout = 2 * time.Second

// patience is the policy toward a server that is away.
var patience = retry.Forever().WithBackoff(backoff.Jitter(backoff.Exponential(100*time.Millisecond, 2*time.Second), 0.5))

// within makes one request under the time limit.
func within[T any](ctx context.Context, request func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return request(ctx)
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}
