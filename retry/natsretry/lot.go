package natsretry

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
)

// lot is one durable consumer's part of a parking stream, as one subscription uses
// it. The names here are part of the stored format, which docs/jetstream.md describes.
type lot struct {
	*parking
	owner  *link
	prefix string // of its subjects
	name   string // of the consumer that reads what is due
	closed atomic.Bool
	// timedOut is when a Park last got no answer. Those that follow fail at once for a
	// while, so that a stop does not wait for each message in turn.
	timedOut atomic.Pointer[time.Time]
}

func (p *parking) root() string { return "rebound.parked." + p.stream + "." }

func newLot(p *parking, owner *jetstream.ConsumerInfo) (*lot, error) {
	switch {
	case owner.Config.Durable == "":
		return nil, errors.New("natsretry: refusing the consumer: it is not durable, so nothing would read its parked messages after a restart")
	case owner.Stream == p.stream:
		return nil, fmt.Errorf("natsretry: refusing to park in %s: the consumer reads that stream, and parking needs one of its own", p.stream)
	}
	path := owner.Stream + "." + owner.Name
	// The checksum tells apart owners whose names join or shorten to the same text.
	name := fmt.Sprintf("%.30s_%.30s_%08x", owner.Stream, owner.Name, crc32.ChecksumIEEE([]byte(path)))
	return &lot{parking: p, prefix: p.root() + path + ".", name: name}, nil
}

func (l *lot) dueSubject() string { return l.prefix + "due" }

// open returns the consumer of the messages that are due. It creates what is
// missing, and waits for a server that is away.
func (l *lot) open(ctx context.Context, owner *link) (jetstream.Consumer, error) {
	activity := "setting up parking in " + l.stream
	defer consumer.Report(ctx, activity, nil)
	due, err := retry.Do(ctx, patience, func(ctx context.Context) (jetstream.Consumer, error) {
		refusal := refusals(l.js.Conn(), apiPrefix(l.js))
		due, err := l.setUp(ctx, owner)
		// A cluster places no replica on a node that is away.
		if !mayPass(err) && errorCode(err) != codeNoPeers {
			return due, retry.Permanent(err)
		}
		if err := refusal(); err != nil {
			return nil, retry.Permanent(fmt.Errorf("check the user's permissions: %w", err))
		}
		consumer.Report(ctx, activity, explain(activity, err))
		return nil, err
	})
	return due, explain(activity, err)
}

func (l *lot) setUp(ctx context.Context, owner *link) (jetstream.Consumer, error) {
	stream, err := within(ctx, l.lookUp)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = within(ctx, func(ctx context.Context) (jetstream.Stream, error) { return l.create(ctx, owner) })
	}
	if err != nil {
		return nil, err
	}
	if err := l.checkStream(&stream.CachedInfo().Config); err != nil {
		return nil, err
	}
	due, err := within(ctx, func(ctx context.Context) (jetstream.Consumer, error) { return stream.Consumer(ctx, l.name) })
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		due, err = within(ctx, func(ctx context.Context) (jetstream.Consumer, error) {
			return stream.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{
				Durable: l.name, FilterSubject: l.dueSubject(), AckWait: owner.ackWait(), MaxAckPending: owner.config().MaxAckPending,
			})
		})
	}
	if err != nil {
		return nil, err
	}
	return due, l.checkConsumer(&due.CachedInfo().Config)
}

func (l *lot) lookUp(ctx context.Context) (jetstream.Stream, error) {
	return l.js.Stream(ctx, l.stream)
}

// create makes a stream with as many replicas as the owner has.
func (l *lot) create(ctx context.Context, owner *link) (jetstream.Stream, error) {
	info, err := owner.consumer.Info(ctx)
	if err != nil {
		return nil, err
	}
	replicas := max(info.Config.Replicas, 1)
	if info.Cluster != nil {
		replicas = max(replicas, 1+len(info.Cluster.Replicas))
	}
	stream, err := l.js.CreateStream(ctx, jetstream.StreamConfig{
		Name: l.stream, Description: "Messages that wait for a retry", Subjects: []string{l.root() + ">"},
		Retention: jetstream.WorkQueuePolicy, Replicas: replicas, AllowMsgSchedules: true, AllowRollup: true,
	})
	if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		return l.lookUp(ctx) // Another member was first.
	}
	return stream, err
}

// inspect returns an error if the stream's settings have changed for the worse.
func (l *lot) inspect(ctx context.Context) error {
	stream, err := within(ctx, l.lookUp)
	if err != nil {
		return nil // The link to the consumer notices a stream that is away or deleted.
	}
	return explain("parking in "+l.stream, l.checkStream(&stream.CachedInfo().Config))
}

func (l *lot) checkStream(config *jetstream.StreamConfig) error {
	var reason string
	switch {
	case config.Retention == jetstream.InterestPolicy:
		reason = "with Interest retention it would drop a message that waits"
	case config.MaxAge > 0:
		reason = "its MaxAge would remove a message that waits for longer"
	case config.MaxMsgs > 0 || config.MaxBytes > 0 || config.MaxMsgsPerSubject > 0:
		reason = "at its MaxMsgs, MaxBytes or MaxMsgsPerSubject it would remove messages that wait"
	case config.Storage == jetstream.MemoryStorage:
		reason = "with memory Storage it would lose its messages at a restart"
	case config.PersistMode == jetstream.AsyncPersistMode:
		reason = "with an async PersistMode it would confirm messages that a crash loses"
	case !config.AllowMsgSchedules:
		reason = "it lacks AllowMsgSchedules, which needs nats-server 2.12 or later"
	case config.NoAck:
		reason = "with NoAck it confirms nothing"
	case config.SubjectTransform != nil:
		reason = "its SubjectTransform could hide messages from their consumer"
	case !slices.Contains(config.Subjects, l.root()+">"):
		reason = "its Subjects lack " + l.root() + ">"
	default:
		return nil
	}
	return errors.New("refusing the stream: " + reason)
}

func (l *lot) checkConsumer(config *jetstream.ConsumerConfig) error {
	if config.FilterSubject != l.dueSubject() || config.DeliverPolicy != jetstream.DeliverAllPolicy || config.HeadersOnly {
		return fmt.Errorf("refusing its consumer %s: it must deliver all messages on %s, whole, and no others", l.name, l.dueSubject())
	}
	return nil
}
