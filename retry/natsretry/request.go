package natsretry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/retry"
)

// requestTimeout limits each request to the server.
const requestTimeout = 2 * time.Second

// The server's error codes for which the client has no name.
const (
	codeNoPeers            = 10005
	codeClusterUnavailable = 10008
	codeMessageTooLarge    = 10054
	codeHeadersTooLarge    = 10097
	codeFilterTaken        = 10100
	codeMaxBytesRequired   = 10113
	codeStreamOffline      = 10118
	codeIDInProcess        = 10158
	codeTooManyRequests    = 10167
)

// patience is the policy toward a server that is away.
var patience = retry.Forever().WithBackoff(backoff.Jitter(backoff.Exponential(100*time.Millisecond, 2*time.Second), 0.5))

// within makes one request under the time limit.
func within[T any](ctx context.Context, request func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return request(ctx)
}

// ask makes a request to js's API until the server answers it. It fails at once where that
// API is not served, and when the user lacks the permission.
func ask[T any](ctx context.Context, js jetstream.JetStream, request func(context.Context) (T, error)) (T, error) {
	return retry.Do(ctx, patience, func(ctx context.Context) (T, error) {
		refusal := refusals(js.Conn(), apiPrefix(js))
		answer, err := within(ctx, request)
		if !mayPass(err) || isAny(err, nats.ErrNoResponders, jetstream.ErrJetStreamNotEnabled) {
			return answer, retry.Permanent(err)
		}
		if err := refusal(); err != nil {
			return answer, retry.Permanent(fmt.Errorf("check the user's permissions: %w", err))
		}
		return answer, err
	})
}

// pause waits for d, and reports whether ctx lasted.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// mayPass reports whether a request that failed with err may succeed later.
func mayPass(err error) bool {
	switch errorCode(err) {
	case codeClusterUnavailable, codeStreamOffline, codeIDInProcess, codeTooManyRequests, jetstream.JSErrCodeJetStreamNotEnabled:
		return true
	}
	return isSilence(err) || isAny(err, nats.ErrReconnectBufExceeded, nats.ErrDisconnected)
}

// isSilence reports whether nothing answered. That is the same for an election, a
// missing stream and a missing permission.
func isSilence(err error) bool {
	return isAny(err, context.DeadlineExceeded, nats.ErrTimeout, nats.ErrNoResponders, jetstream.ErrNoStreamResponse)
}

// refusals returns a function that gives the server's latest complaint since now, if
// it is about a permission to publish on a subject that begins with prefix. The
// server tells only the connection, and leaves the request itself unanswered.
func refusals(conn *nats.Conn, prefix string) func() error {
	before := conn.LastError()
	return func() error {
		err := conn.LastError()
		if errors.Is(err, before) || !errors.Is(err, nats.ErrPermissionViolation) || !strings.Contains(err.Error(), `Publish to "`+prefix) {
			return nil
		}
		return err
	}
}

// errorCode returns the code of the server's refusal, or 0.
func errorCode(err error) jetstream.ErrorCode {
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		return refusal.ErrorCode
	}
	return 0
}

// explain says what was being done, if it failed.
func explain(activity string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("natsretry: %s: %w", activity, err)
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}
