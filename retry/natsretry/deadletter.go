package natsretry

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/rebound-go/rebound/retry/consumer"
)

// DeadLetterTo returns a DeadLetter function that publishes the message on
// subject, which a stream must store. The copy has the whole payload and the
// user's headers, and the Rebound- headers that docs/brokers.md lists, or as many as
// the size limits leave room for. Headers that instruct the server or the client,
// such as Nats-Msg-Id, and those that the client cannot send, are kept under the
// prefix Rebound-Original-.
//
// The function returns nil only when the stream has confirmed the copy. It waits
// for a server that is away, and fails on a refusal: no such stream, a full one,
// one that would drop the copy or give it back to the same consumer, or a missing
// permission.
func DeadLetterTo(js jetstream.JetStream, subject string) func(context.Context, jetstream.Msg, error) error {
	check(js != nil, "DeadLetterTo", "js is nil")
	check(subject != "", "DeadLetterTo", "subject is empty")
	to := &target{js: js, subject: subject}
	return func(ctx context.Context, msg jetstream.Msg, failure error) error {
		return explain("storing a dead letter on "+subject, storeDeadLetter(ctx, to, msg, failure))
	}
}

func storeDeadLetter(ctx context.Context, to *target, msg jetstream.Msg, failure error) error {
	if msg.Subject() == to.subject {
		return errors.New("the message came from that subject, and would go round for ever")
	}
	from, err := originOf(msg)
	if err != nil {
		return err
	}
	// With this id the stream drops a second copy. The times tell apart two streams, or two consumers, of one name.
	id := fmt.Sprint(to.subject, " ", from.Partition, " ", from.Group, " ", from.Offset, " ", from.Time.UnixNano())
	if m := received(msg); m != nil {
		id += fmt.Sprint(" ", m.link.owner().info.Load().Created.UnixNano())
	}
	for header := range letterHeaders(msg, consumer.NewDeadLetter(ctx, from, failure), id) {
		_, err = to.store(ctx, &nats.Msg{Subject: to.subject, Header: header, Data: msg.Data()}, readBack(msg, to.subject))
		if !isTooLarge(err) {
			break
		}
	}
	return err
}

// readBack vetoes a letter on subject that the consumer of msg would receive.
func readBack(msg jetstream.Msg, subject string) veto {
	return func(stream *jetstream.StreamConfig) error {
		m := received(msg)
		if m == nil {
			return nil
		}
		owner := m.link.owner().info.Load()
		if stored, known := transformed(stream.SubjectTransform, subject); known && stream.Name == owner.Stream && reads(&owner.Config, stored) {
			return fmt.Errorf("consumer %s would read the letter, which would go round for ever; use a subject outside its filter", owner.Name)
		}
		return nil
	}
}

func originOf(msg jetstream.Msg) (consumer.Origin, error) {
	meta, err := msg.Metadata()
	if err != nil {
		return consumer.Origin{}, err
	}
	subject := msg.Subject()
	if m := received(msg); m != nil && m.parked != nil && subject == m.Msg.Subject() {
		subject = "" // The parked copy is damaged, and does not say where it came from.
	}
	offset := strconv.FormatUint(meta.Sequence.Stream, 10)
	return consumer.Origin{Address: subject, Partition: meta.Stream, Offset: offset, Group: meta.Consumer, Time: meta.Timestamp}, nil
}

// letterHeaders yields the headers of msg's dead letter, and then ever smaller sets.
// The id is among the first to go. The last set is never larger than the message's own.
func letterHeaders(msg jetstream.Msg, letter consumer.DeadLetter, id string) iter.Seq[nats.Header] {
	name := func(key string) string {
		return storedName(key, func(key string) bool { return key == "Status" && len(msg.Data()) == 0 })
	}
	return func(yield func(nats.Header) bool) {
		own := renamed(msg.Headers(), name)
		maps.DeleteFunc(own, func(key string, _ []string) bool { return consumer.IsDeadLetterHeader(key) })
		for added := range letter.Shrinking() {
			header := with(own, added)
			if len(added) == len(letter.Headers()) {
				header.Set(jetstream.MsgIDHeader, id)
			}
			if !yield(header) {
				return
			}
		}
		maps.DeleteFunc(own, func(key string, _ []string) bool { return strings.HasPrefix(key, originalPrefix) })
		yield(own)
	}
}

func isTooLarge(err error) bool {
	code := errorCode(err)
	return errors.Is(err, nats.ErrMaxPayload) || code == codeMessageTooLarge || code == codeHeadersTooLarge
}
