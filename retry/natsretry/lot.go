package natsretry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
)

// noMaxBytes says why no parking stream can have MaxBytes.
const noMaxBytes = "parking is impossible on an account that requires max_bytes, since a stream with schedules would remove waiting messages at that limit"

// lot is one durable consumer's part of a parking stream, as one subscription uses it.
type lot struct {
	*parking
	address        // known once it is open, like domain
	domain  string // the stream's
	owner   *link
	clock   serverClock
	closed  atomic.Bool
	// timedOut is when a Park last got no answer. Those that follow fail at once for a
	// while, so that a stop does not wait for each message in turn.
	timedOut atomic.Pointer[time.Time]
}

func newLot(p *parking, owner *link) (*lot, error) {
	switch info := owner.info.Load(); {
	case info.Config.Durable == "":
		return nil, errors.New("natsretry: refusing the consumer: it is not durable, so nothing would read its parked messages after a restart")
	case info.Stream == p.stream:
		return nil, fmt.Errorf("natsretry: refusing to park in %s: the consumer reads that stream, and parking needs one of its own", p.stream)
	}
	return &lot{parking: p, owner: owner}, nil
}

// plainAddress has no domain. Earlier releases parked there in a domain too.
func (l *lot) plainAddress() address { return addressOf(l.stream, "", l.owner.info.Load()) }

// open returns the consumers of the messages that are due: the lot's own, and then that of
// its plain address, if that differs and has been used. It creates what is missing, and
// waits for a server that is away.
func (l *lot) open(ctx context.Context) ([]jetstream.Consumer, error) {
	activity := "setting up parking in " + l.stream
	defer consumer.Report(ctx, activity, nil)
	due, err := retry.Do(ctx, patience, func(ctx context.Context) ([]jetstream.Consumer, error) {
		refusal := refusals(l.js.Conn(), apiPrefix(l.js))
		due, err := l.setUp(ctx)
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

func (l *lot) setUp(ctx context.Context) ([]jetstream.Consumer, error) {
	stream, err := l.openStream(ctx)
	if err != nil {
		return nil, err
	}
	l.address = addressOf(l.stream, l.domain, l.owner.info.Load())
	due, err := l.openReader(ctx, stream, l.address)
	plain := l.plainAddress()
	if err != nil || plain == l.address {
		return []jetstream.Consumer{due}, err
	}
	if _, err := findReader(ctx, stream, plain); errors.Is(err, jetstream.ErrConsumerNotFound) {
		if used, err := holds(ctx, stream, plain.prefix+">"); !used {
			return []jetstream.Consumer{due}, err
		}
	}
	former, err := l.openReader(ctx, stream, plain)
	return []jetstream.Consumer{due, former}, err
}

func (l *lot) openStream(ctx context.Context) (jetstream.Stream, error) {
	stream, err := within(ctx, l.lookUp)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = within(ctx, l.create)
	}
	if err != nil {
		return nil, err
	}
	info := stream.CachedInfo()
	l.domain = info.Domain
	if needed := replicasOf(l.owner.info.Load()); info.Config.Replicas < needed {
		return nil, fmt.Errorf("refusing the stream: its Replicas is %d, and the consumer has %d", info.Config.Replicas, needed)
	}
	return stream, l.checkStream(&info.Config)
}

func (l *lot) openReader(ctx context.Context, stream jetstream.Stream, at address) (jetstream.Consumer, error) {
	due, err := findReader(ctx, stream, at)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		due, err = within(ctx, func(ctx context.Context) (jetstream.Consumer, error) {
			return stream.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{
				Durable: at.reader, FilterSubject: at.dueSubject(), AckWait: l.owner.ackWait(), MaxAckPending: l.owner.config().MaxAckPending,
			})
		})
	}
	if err != nil {
		return nil, err
	}
	return due, checkReader(due, at)
}

// find opens the lot of the consumer that an origin names, and returns its reader. It creates
// nothing, so it fails for a consumer that has never had this parking.
func (l *lot) find(ctx context.Context, from consumer.Origin) (jetstream.Consumer, error) {
	stream, err := l.lookUp(ctx)
	if err != nil {
		return nil, err
	}
	info := stream.CachedInfo()
	l.domain = info.Domain
	l.address = addressOf(l.stream, l.domain, &jetstream.ConsumerInfo{Stream: from.Partition, Name: from.Group})
	due, err := findReader(ctx, stream, l.address)
	if err != nil {
		return nil, err
	}
	return due, cmp.Or(l.checkStream(&info.Config), checkReader(due, l.address))
}

func checkReader(due jetstream.Consumer, at address) error {
	if config := &due.CachedInfo().Config; config.FilterSubject != at.dueSubject() || config.DeliverPolicy != jetstream.DeliverAllPolicy || config.HeadersOnly {
		return fmt.Errorf("refusing its consumer %s: it must deliver all messages on %s, whole, and no others", at.reader, at.dueSubject())
	}
	return nil
}

func findReader(ctx context.Context, stream jetstream.Stream, at address) (jetstream.Consumer, error) {
	return within(ctx, func(ctx context.Context) (jetstream.Consumer, error) { return stream.Consumer(ctx, at.reader) })
}

// holds reports whether the stream has a message that the filter matches.
func holds(ctx context.Context, stream jetstream.Stream, filter string) (bool, error) {
	return within(ctx, func(ctx context.Context) (bool, error) {
		info, err := stream.Info(ctx, jetstream.WithSubjectFilter(filter))
		return err == nil && len(info.State.Subjects) > 0, err
	})
}

// lookUp also learns what time it is on the server.
func (l *lot) lookUp(ctx context.Context) (jetstream.Stream, error) {
	asked := time.Now()
	stream, err := l.js.Stream(ctx, l.stream)
	if err == nil {
		l.clock.note(asked, stream.CachedInfo().TimeStamp)
	}
	return stream, err
}

// create makes a stream with as many replicas as the owner has.
func (l *lot) create(ctx context.Context) (jetstream.Stream, error) {
	info, err := l.owner.consumer.Info(ctx)
	if err != nil {
		return nil, err
	}
	_, err = l.js.CreateStream(ctx, jetstream.StreamConfig{
		Name: l.stream, Description: "Messages that wait for a retry", Subjects: []string{rootOf(l.stream, domainOf(l.js)) + ">"},
		Retention: jetstream.WorkQueuePolicy, Replicas: replicasOf(info), AllowMsgSchedules: true, AllowRollup: true,
	})
	switch {
	case errorCode(err) == codeMaxBytesRequired:
		return nil, fmt.Errorf("%s: %w", noMaxBytes, err)
	case err != nil && !errors.Is(err, jetstream.ErrStreamNameAlreadyInUse): // Another member may have been first.
		return nil, err
	}
	return l.lookUp(ctx)
}

// domainOf returns the domain in which js would create a stream, or "" if it has none
// or that cannot be told.
func domainOf(js jetstream.JetStream) string {
	if opts := js.Options(); opts.Domain != "" || opts.APIPrefix != "" {
		return opts.Domain
	}
	return js.Conn().ConnectedDomain()
}

func replicasOf(info *jetstream.ConsumerInfo) int {
	if info.Config.Replicas > 0 || info.Cluster == nil {
		return max(info.Config.Replicas, 1)
	}
	return 1 + len(info.Cluster.Replicas)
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
	subjects := rootOf(l.stream, l.domain) + ">"
	switch {
	case config.Retention == jetstream.InterestPolicy:
		reason = "with Interest retention it would drop a message that waits"
	case config.MaxAge > 0:
		reason = "its MaxAge would remove a message that waits for longer"
	case config.MaxBytes > 0:
		reason = "it has MaxBytes; " + noMaxBytes
	case config.MaxMsgs > 0 || config.MaxMsgsPerSubject > 0:
		reason = "at its MaxMsgs, or its MaxMsgsPerSubject, it would remove messages that wait"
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
	case !slices.Contains(config.Subjects, subjects) && !slices.Contains(config.Subjects, rootOf(l.stream, "")+">"):
		reason = "its Subjects lack " + subjects
	default:
		return nil
	}
	return errors.New("refusing the stream: " + reason)
}
