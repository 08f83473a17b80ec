package natsretry

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
)

// maxSilentPulls is how many pulls in a row may go unanswered while the consumer is
// in good health. A server drops a forbidden request without a word.
const maxSilentPulls = 5

// receive makes one pull, and works out what its failure means.
func (p *puller) receive(ctx context.Context, room consumer.Room, deliver func(jetstream.Msg)) error {
	err := p.pull(ctx, room, deliver)
	switch {
	case ctx.Err() != nil:
		return nil
	case p.gone() != nil:
		return retry.Permanent(p.gone())
	case isDiscard(err):
		p.noteDiscard(err)
	case err != nil && !isCrowded(err):
		return p.diagnose(ctx, err)
	case time.Now().After(p.singlyUntil):
		p.discarded = nil
	}
	p.silentPulls = 0
	p.heard.Store(new(time.Now()))
	// A large message cuts a batch short too, which only the next pull can show.
	if !errors.Is(err, errCutShort) {
		consumer.Report(ctx, "read "+p.info.Load().Name, p.discarded)
	}
	if isCrowded(err) {
		pause(ctx, p.wait)
	}
	return nil
}

// isCrowded reports whether the pull was one too many for MaxWaiting.
func isCrowded(err error) bool {
	return err != nil && strings.Contains(err.Error(), "Exceeded MaxWaiting")
}

// isDiscard reports whether a pull ended with a status that no server sends. The
// client takes a message with an empty body and a header named Status for one, and
// drops it with the rest of its batch.
func isDiscard(err error) bool {
	if _, ended := errors.AsType[*pullError](err); !ended {
		return errors.Is(err, errCutShort)
	}
	return !strings.Contains(err.Error(), "Exceeded Max") && !isAny(err,
		nats.ErrNoResponders, jetstream.ErrConsumerDeleted, jetstream.ErrConsumerLeadershipChanged, jetstream.ErrServerShutdown)
}

// noteDiscard turns to single pulls for as long as the message keeps coming, so
// that it takes no others with it.
func (p *puller) noteDiscard(cause error) {
	p.singlyUntil = time.Now().Add(2 * p.ackWait())
	p.wait = minPull
	info := p.info.Load()
	p.discarded = fmt.Errorf("natsretry: the client discards a message of stream %s, above sequence %d, as it does one with an empty body and a header named Status; delete it from the stream (%w)",
		info.Stream, info.AckFloor.Stream, cause)
}

// diagnose marks a failed pull's error as permanent if it cannot heal.
func (p *puller) diagnose(ctx context.Context, failure error) error {
	before := p.info.Load()
	if err := p.inspect(ctx); err != nil {
		return retry.Permanent(err)
	}
	info := p.info.Load()
	p.silentPulls++
	if !errors.Is(failure, errNoAnswer) || info == before || !hasQuorum(info.Cluster) || info.Delivered.Consumer != p.delivered {
		p.silentPulls, p.delivered = 0, info.Delivered.Consumer
	}
	switch {
	case isAny(failure, jetstream.ErrInvalidOption, nats.ErrPermissionViolation):
		return retry.Permanent(fmt.Errorf("natsretry: the server refuses to be pulled from: %w", failure))
	case p.silentPulls == maxSilentPulls:
		return retry.Permanent(errors.New("natsretry: the consumer exists, but pulls go unanswered; check the user's permissions"))
	}
	return explain("pulling from "+info.Name, failure)
}

// hasQuorum reports whether a consumer's leader has lately heard from enough of its
// replicas to deliver.
func hasQuorum(cluster *jetstream.ClusterInfo) bool {
	if cluster == nil {
		return true
	}
	present := 1
	for _, replica := range cluster.Replicas {
		if !replica.Offline && replica.Active > 0 && replica.Active < 3*time.Second {
			present++
		}
	}
	return cluster.Leader != "" && 2*present > 1+len(cluster.Replicas)
}
