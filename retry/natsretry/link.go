package natsretry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/rebound-go/rebound/retry/consumer"
)

// trustTime is how long after an answer the server is taken to be there.
const trustTime = 250 * time.Millisecond

var errReplaced = fmt.Errorf("natsretry: another consumer or stream has taken the name: %w", jetstream.ErrConsumerDeleted)

// link is what a subscription knows of one consumer on the server. It is safe for
// concurrent use.
type link struct {
	consumer      jetstream.Consumer
	hasDeadLetter bool
	lot           *lot // where its messages are parked, if anywhere
	readsLot      bool // its messages are the parked ones

	info  atomic.Pointer[jetstream.ConsumerInfo] // the latest
	first atomic.Pointer[jetstream.ConsumerInfo] // nil until the server has given one
	heard atomic.Pointer[time.Time]              // when the server last answered a pull
	end   atomic.Pointer[error]                  // see gone
}

func (l *link) config() *jetstream.ConsumerConfig { return &l.info.Load().Config }

// owner returns the link to the consumer that the messages first came from.
func (l *link) owner() *link {
	if l.readsLot {
		return l.lot.owner
	}
	return l
}

// ackWait is the shortest time after which the server may deliver a message again.
func (l *link) ackWait() time.Duration {
	config := l.config()
	return slices.Min(append([]time.Duration{config.AckWait}, config.BackOff...))
}

// inspect refreshes the consumer's settings. It returns an error only for what
// cannot heal: if the server is away, the settings last seen stand.
func (l *link) inspect(ctx context.Context) error {
	info, err := within(ctx, l.consumer.Info)
	// A server that is starting may not know of the consumer yet.
	if isGone(err) {
		pause(ctx, time.Second)
		info, err = within(ctx, l.consumer.Info)
	}
	switch {
	case isGone(err):
		l.end.Store(new(fmt.Errorf("natsretry: the consumer has been deleted: %w", err)))
		return l.gone()
	case isAny(err, nats.ErrConnectionClosed, nats.ErrAuthorization, jetstream.ErrConnectionClosed):
		return closed(err)
	case err != nil:
		info = l.consumer.CachedInfo()
	case !l.first.CompareAndSwap(nil, info) && l.isSuccessor(info):
		l.end.Store(&errReplaced)
		return errReplaced
	}
	if reason := l.objection(info); reason != "" {
		return errors.New("natsretry: refusing the consumer: " + reason)
	}
	l.info.Store(info)
	if l.mayInspect() && ctx.Err() == nil {
		consumer.Report(ctx, "look up "+info.Name, explain("looking up the consumer", err))
	}
	return nil
}

// gone returns an error once the consumer is known to be deleted. An ack could then
// hit another message, of a consumer that has taken its name.
func (l *link) gone() error {
	if err := l.end.Load(); err != nil {
		return *err
	}
	return nil
}

// mayInspect reports whether the server has ever described the consumer. If it has
// not, silence may mean no more than a missing permission.
func (l *link) mayInspect() bool { return l.first.Load() != nil }

// isSuccessor reports whether the consumer was created after it was first seen. An
// old server does not say what time it is.
func (l *link) isSuccessor(info *jetstream.ConsumerInfo) bool {
	first := l.first.Load()
	return !first.TimeStamp.IsZero() && info.Created.After(first.TimeStamp) && info.Created.After(first.Created)
}

// reach returns an error if the server is known not to answer. A jetstream.Consumer
// does not show its connection, so that takes a request.
func (l *link) reach(ctx context.Context) error {
	if heard := l.heard.Load(); !l.mayInspect() || heard != nil && time.Since(*heard) < trustTime {
		return nil
	}
	_, err := within(ctx, l.consumer.Info)
	if errorCode(err) != 0 {
		return nil // A refusal is an answer too.
	}
	return explain("looking up the consumer", err)
}

func (l *link) objection(info *jetstream.ConsumerInfo) string {
	if info == nil {
		return "it is an ordered consumer, which takes no explicit acks"
	}
	switch config := &info.Config; {
	case config.AckPolicy != jetstream.AckExplicitPolicy:
		return fmt.Sprintf("its AckPolicy is %v, which would acknowledge unfinished messages; it needs explicit acks", config.AckPolicy)
	case config.MaxDeliver > 0 && (config.MaxDeliver < consumer.MinDeliveries || !l.hasDeadLetter):
		return fmt.Sprintf("with MaxDeliver %d, restarts can use up a message's deliveries and lose it; set it to -1, or to %d or more with a DeadLetter",
			config.MaxDeliver, consumer.MinDeliveries)
	case len(config.PriorityGroups) > 0:
		return "it has PriorityGroups, and Consume pulls as a member of none"
	case config.HeadersOnly && l.hasDeadLetter:
		return "it is HeadersOnly, so a dead letter would lose its payload"
	}
	return ""
}

func isGone(err error) bool {
	return isAny(err, jetstream.ErrConsumerNotFound, jetstream.ErrStreamNotFound)
}

func closed(err error) error {
	return fmt.Errorf("natsretry: the connection is closed for good (by the program, for refused credentials, or out of reconnects): %w", err)
}
