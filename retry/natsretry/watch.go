package natsretry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	watchInterval = 2 * time.Second
	// maxSilentPulls is how many pulls in a row may go unanswered while the
	// consumer itself answers. A server drops a forbidden request without a word.
	maxSilentPulls = 4
)

var errReplaced = fmt.Errorf("natsretry: another consumer or stream has taken the name: %w", jetstream.ErrConsumerDeleted)

// watch returns the error that cannot heal, once there is one. The server tells
// only a waiting pull that its consumer was deleted, so watch has to ask.
func (f *fetcher) watch(ctx context.Context) (struct{}, error) {
	var silent int
	var pullsBefore int64
	for {
		var failure error
		select {
		case <-ctx.Done():
			return struct{}{}, ctx.Err()
		case <-time.After(watchInterval):
		case err := <-f.fatal:
			return struct{}{}, err
		case failure = <-f.trouble:
		}
		answered, err := f.inspect(ctx)
		if pulls := f.pulls.Load(); !answered || pulls != pullsBefore {
			silent, pullsBefore = 0, pulls
		} else if errors.Is(failure, jetstream.ErrNoHeartbeat) {
			silent++
		}
		switch {
		case err != nil:
			return struct{}{}, err
		case isAny(failure, jetstream.ErrInvalidOption, nats.ErrPermissionViolation):
			return struct{}{}, fmt.Errorf("natsretry: the server refuses to be pulled from: %w", failure)
		case silent == maxSilentPulls:
			return struct{}{}, fmt.Errorf("natsretry: the consumer exists, but pulls go unanswered; check the user's permissions: %w", failure)
		}
	}
}

// fail has watch return err.
func (f *fetcher) fail(err error) {
	if errors.Is(err, errReplaced) {
		f.void.Store(true)
	}
	select {
	case f.fatal <- err:
	default:
	}
}

// inspect refreshes the consumer's settings. It returns an error only for what
// cannot heal: if the server is away, the settings last seen stand.
func (f *fetcher) inspect(ctx context.Context) (answered bool, _ error) {
	info, err := within(ctx, f.consumer.Info)
	if isGone(err) {
		// A server that is starting may not know of the consumer yet.
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
		info, err = within(ctx, f.consumer.Info)
	}
	switch {
	case isGone(err):
		return false, fmt.Errorf("natsretry: the consumer has been deleted: %w", err)
	case isAny(err, nats.ErrConnectionClosed, nats.ErrAuthorization, jetstream.ErrConnectionClosed):
		return false, fmt.Errorf("natsretry: the connection is closed for good (by the program, for refused credentials, or out of reconnects): %w", err)
	case err != nil:
		info = f.consumer.CachedInfo()
	case !f.firstSeen.CompareAndSwap(nil, &info.TimeStamp) && f.isNewer(info):
		f.void.Store(true)
		return false, errReplaced
	}
	if reason := f.objection(info); reason != "" {
		return false, errors.New("natsretry: refusing the consumer: " + reason)
	}
	f.config.Store(&info.Config)
	return err == nil, nil
}

// isNewer reports whether the consumer was created after it was first seen. An old
// server does not say what time it is.
func (f *fetcher) isNewer(info *jetstream.ConsumerInfo) bool {
	seen := *f.firstSeen.Load()
	return !seen.IsZero() && info.Created.After(seen)
}

func (f *fetcher) objection(info *jetstream.ConsumerInfo) string {
	switch {
	case info == nil:
		return "it is an ordered consumer, which takes no explicit acks"
	case info.Config.AckPolicy != jetstream.AckExplicitPolicy:
		return fmt.Sprintf("its AckPolicy is %v, which would acknowledge unfinished messages; it needs explicit acks", info.Config.AckPolicy)
	case info.Config.MaxDeliver > 0:
		return fmt.Sprintf("with MaxDeliver %d, restarts can use up a message's deliveries and lose it; set it to -1, and let the policy limit attempts", info.Config.MaxDeliver)
	case len(info.Config.PriorityGroups) > 0:
		return "it has PriorityGroups, and Consume pulls as a member of none"
	case info.Config.HeadersOnly && f.needsPayload:
		return "it is HeadersOnly, so a dead letter would lose its payload"
	}
	return ""
}

// ackWait is the shortest time after which the server may deliver a message again.
func ackWait(config *jetstream.ConsumerConfig) time.Duration {
	return max(slices.Min(append([]time.Duration{config.AckWait}, config.BackOff...)), 10*time.Millisecond)
}

func isGone(err error) bool {
	return isAny(err, jetstream.ErrConsumerNotFound, jetstream.ErrStreamNotFound)
}
