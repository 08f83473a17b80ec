package natsretry

import (
	"context"
	"errors"
	"fmt"
	"strings"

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
	facts, err := consumer.ReadDeadLetter(letter.Headers().Get)
	header := renamed(letter.Headers(), func(key string) string {
		own := ownName(key)
		if consumer.IsDeadLetterHeader(key) || strings.HasPrefix(own, serverPrefix) && key != originalPrefix+jetstream.MsgIDHeader {
			return ""
		}
		return own
	})
	msg := &nats.Msg{Subject: facts.Origin.Address, Header: header, Data: letter.Data()}
	if err != nil {
		err = fmt.Errorf("natsretry: %w", err)
	}
	return DeadLetter{facts, msg}, err
}

// Replay publishes a dead letter's message on the subject that it came from, and
// then acknowledges the letter. Every consumer of that subject sees it again. A header
// whose name the client cannot send keeps the name that it has in the letter.
//
// If Replay fails, the letter stays unacknowledged. It fails as [ReadDeadLetter] does,
// with [ErrDuplicate], if no stream would keep the message, and if a subject transform
// would send it elsewhere. It waits for a server that is away until ctx ends.
func Replay(ctx context.Context, js jetstream.JetStream, letter jetstream.Msg) error {
	read, err := ReadDeadLetter(letter)
	if err != nil {
		return err
	}
	subject := read.Message.Subject
	// The origin is text from a header, and must not become a command.
	switch {
	case strings.ContainsAny(subject, " \t\r\n\f"):
		return fmt.Errorf("natsretry: the dead letter's origin %.100q is not a subject", subject)
	case strings.HasPrefix(subject, "$JS.") || strings.HasPrefix(subject, "$SYS.") || strings.HasPrefix(subject, apiPrefix(js)):
		return fmt.Errorf("natsretry: the dead letter's origin %.100q is one of the server's own subjects", subject)
	}
	read.Message.Header = renamed(read.Message.Header, sendableName)
	ack, err := (&target{js: js, subject: subject}).store(ctx, read.Message, astray(ctx, js, read.Origin))
	if err == nil && ack.Duplicate {
		err = ErrDuplicate
	}
	if err != nil {
		return explain("replaying a dead letter on "+subject, err)
	}
	return explain("acknowledging a dead letter that has been replayed", letter.DoubleAck(ctx))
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
