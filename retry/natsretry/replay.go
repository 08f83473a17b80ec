package natsretry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/rebound-go/rebound/retry/consumer"
)

// ErrDuplicate is the failure of a replay that the stream has dropped, because it saw
// the message's Nats-Msg-Id within its duplicate window. Replay it after that window.
var ErrDuplicate = errors.New("the stream dropped it as a duplicate, since it has seen its Nats-Msg-Id within its duplicate window")

// DeadLetter is a dead letter that has been read.
type DeadLetter struct {
	consumer.DeadLetter
	// Message is the message that [Replay] publishes: on its first subject, with its
	// own headers and Nats-Msg-Id. Its other Nats- headers are left out, because they
	// were instructions for its first publish.
	Message *nats.Msg
}

// ReadDeadLetter reads a message that [DeadLetterTo] has stored, in this release or
// an earlier one. It fails for one that has no origin, is damaged, or is of a later
// format. Even then, the result has all that could be read.
func ReadDeadLetter(letter jetstream.Msg) (DeadLetter, error) {
	read, err := readLetter(letter.Headers(), letter.Data())
	if err != nil {
		err = fmt.Errorf("natsretry: %w", err)
	}
	return read, err
}

func readLetter(stored nats.Header, data []byte) (DeadLetter, error) {
	facts, err := consumer.ReadDeadLetter(stored.Get)
	header := renamed(stored, func(key string) string {
		own := ownName(key)
		if consumer.IsDeadLetterHeader(key) || strings.HasPrefix(own, serverPrefix) && key != originalPrefix+jetstream.MsgIDHeader {
			return ""
		}
		return own
	})
	return DeadLetter{facts, &nats.Msg{Subject: facts.Origin.Address, Header: header, Data: data}}, err
}

// Replay publishes a dead letter's message on the subject that it came from, and
// then acknowledges the letter. Every consumer of that subject sees it again. A header
// whose name the client cannot send keeps the name that it has in the letter.
//
// If Replay fails, the letter stays unacknowledged. It fails as [ReadDeadLetter] does,
// with [ErrDuplicate], if no stream would keep the message, and if a subject transform
// would send it elsewhere. It waits for a server that is away until ctx ends.
//
// Once the stream has confirmed the message, Replay returns nil. If the letter cannot be
// acknowledged then, it says so to slog.Default, and the letter may be delivered again. The
// replay is neither counted nor recorded; a [Letter] does both.
func Replay(ctx context.Context, js jetstream.JetStream, letter jetstream.Msg) error {
	read, err := ReadDeadLetter(letter)
	if err != nil {
		return err
	}
	if err := sendBack(ctx, js, read.Origin, read.Message); err != nil {
		return explain("replaying a dead letter", err)
	}
	ctx, cancel := afterReplay(ctx)
	defer cancel()
	if err := letter.DoubleAck(ctx); err != nil && !errors.Is(err, jetstream.ErrMsgAlreadyAckd) {
		slog.WarnContext(ctx, "a replayed dead letter is not acknowledged, so it may be delivered again", "subject", letter.Subject(), "error", err)
	}
	return nil
}

// afterReplay returns the context in which a replay is noted. It outlasts ctx, since to give
// up then would make a duplicate, and it outlasts an election.
func afterReplay(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), parkTime)
}

// sendBack publishes the first of a message's forms that fits on its origin.
func sendBack(ctx context.Context, js jetstream.JetStream, from consumer.Origin, forms ...*nats.Msg) error {
	subject := from.Address
	// The origin is text from a header, and must not become a command.
	switch {
	case strings.ContainsAny(subject, " \t\r\n\f"):
		return fmt.Errorf("its origin %.100q is not a subject", subject)
	case strings.HasPrefix(subject, "$JS.") || strings.HasPrefix(subject, "$SYS.") || strings.HasPrefix(subject, apiPrefix(js)):
		return fmt.Errorf("its origin %.100q is one of the server's own subjects", subject)
	}
	to := &target{js: js, subject: subject}
	before := to.settle(ctx)
	err := firstThatFits(forms, func(msg *nats.Msg) error {
		ack, err := to.store(ctx, &nats.Msg{Subject: subject, Header: renamed(msg.Header, sendableName), Data: msg.Data}, astray(ctx, js, from))
		// A duplicate of what was not there before is this replay, sent again after a lost answer.
		if err == nil && ack.Duplicate && (before == nil || ack.Sequence <= before.CachedInfo().State.LastSeq) {
			return ErrDuplicate
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("publishing on %.100q: %w", subject, err)
	}
	return nil
}

// sendToGroup stores the first of a message's forms that fits as a parked message that is due
// and has never run. The parking stream drops a second one with that id.
func sendToGroup(ctx context.Context, in *parking, from consumer.Origin, id string, forms []*nats.Msg) error {
	parked, err := consumer.ParkedReplay(from, time.Now())
	if err != nil {
		return err
	}
	lot := &lot{parking: in}
	if _, err := ask(ctx, in.js, func(ctx context.Context) (jetstream.Consumer, error) { return lot.find(ctx, from) }); err != nil {
		return fmt.Errorf("found no parking of consumer %.100q in stream %q: %w", from.Group, in.stream, err)
	}
	parked.Progress = lot.clock.toServer(parked.Progress)
	return firstThatFits(forms, func(msg *nats.Msg) error {
		header := parkedHeaders(msg.Header, parked)
		header.Set(jetstream.MsgIDHeader, id)
		return lot.store(ctx, &nats.Msg{Subject: lot.dueSubject(), Header: header, Data: msg.Data})
	})
}

func firstThatFits(forms []*nats.Msg, send func(*nats.Msg) error) (err error) {
	for _, msg := range forms {
		if err = send(msg); !isTooLarge(err) {
			break
		}
	}
	return err
}

// astray vetoes a replay that would not arrive where the message came from. A consumer
// sees only the subject that a transform has made, and not the one that was published.
func astray(ctx context.Context, js jetstream.JetStream, from consumer.Origin) veto {
	return func(stream *jetstream.StreamConfig) error {
		if !keeps(stream.SubjectTransform, from.Address) {
			return fmt.Errorf("the SubjectTransform of stream %s would change that subject", stream.Name)
		}
		if stream.Name == from.Partition {
			return nil
		}
		origin, err := within(ctx, func(ctx context.Context) (jetstream.Stream, error) { return js.Stream(ctx, from.Partition) })
		if err == nil && renamesAway(&origin.CachedInfo().Config, stream.Name, from.Address) {
			return fmt.Errorf("stream %s stores that subject, which the message got from a transform of stream %s", stream.Name, from.Partition)
		}
		return nil
	}
}
