package natsretry

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/consumer"
	"github.com/rebound-go/rebound/retry"
)

// DeadLetterTo returns a DeadLetter function that publishes the message on
// subject, which a stream must store. The copy has the whole payload and the
// user's headers, and the Rebound- headers that docs/brokers.md lists. Headers
// that instruct the server or the client, such as Nats-Msg-Id, are kept under the
// prefix Rebound-Original-.
//
// The function returns nil only when the stream has confirmed the copy. It waits
// for a server that is away, and fails on a refusal: no such stream, a full one,
// or a message with no room left for the headers.
func DeadLetterTo(js jetstream.JetStream, subject string) func(context.Context, jetstream.Msg, error) error {
	check.NotNil("natsretry.DeadLetterTo", "js", js != nil)
	check.That(subject != "", "natsretry.DeadLetterTo", "subject is empty")
	return func(ctx context.Context, msg jetstream.Msg, failure error) error {
		letter, err := deadLetter(ctx, subject, msg, failure)
		if err == nil {
			err = publish(ctx, js, letter)
		}
		if err != nil {
			return fmt.Errorf("natsretry: storing a dead letter on %s: %w", subject, err)
		}
		return nil
	}
}

func deadLetter(ctx context.Context, subject string, msg jetstream.Msg, failure error) (*nats.Msg, error) {
	if msg.Subject() == subject {
		return nil, errors.New("the message came from that subject, and would go round for ever")
	}
	meta, err := msg.Metadata()
	if err != nil {
		return nil, err
	}
	letter := nats.NewMsg(subject)
	letter.Data = msg.Data()
	for key, values := range msg.Headers() {
		if strings.HasPrefix(key, "Nats-") || key == "Status" && len(letter.Data) == 0 {
			key = "Rebound-Original-" + key
		}
		letter.Header[key] = append(letter.Header[key], values...)
	}
	from := consumer.Origin{Address: msg.Subject(), Partition: meta.Stream, Offset: strconv.FormatUint(meta.Sequence.Stream, 10)}
	for _, h := range consumer.Headers(ctx, from, failure) {
		letter.Header.Set(h.Key, h.Value)
	}
	// With this id the stream drops a second copy. The time tells apart two streams of one name.
	letter.Header.Set(jetstream.MsgIDHeader, fmt.Sprint(subject, " ", meta.Stream, " ", meta.Consumer, " ", from.Offset, " ", meta.Timestamp.UnixNano()))
	return letter, nil
}

// maxSilentPublishes is how many tries in a row may go unanswered while the
// stream can be looked up. It outlasts an election.
const maxSilentPublishes = 12

func publish(ctx context.Context, js jetstream.JetStream, letter *nats.Msg) error {
	silent := 0
	return retry.Run(ctx, patience, func(ctx context.Context) error {
		_, err := within(ctx, func(ctx context.Context) (*jetstream.PubAck, error) { return js.PublishMsg(ctx, letter) })
		if !mayPass(err) {
			return retry.Permanent(err)
		}
		// Silence is the same for an election, a missing stream and a missing permission.
		_, lookup := within(ctx, func(ctx context.Context) (string, error) { return js.StreamNameBySubject(ctx, letter.Subject) })
		if silent++; lookup != nil {
			silent = 0
		}
		switch {
		case errors.Is(lookup, jetstream.ErrStreamNotFound):
			return retry.Permanent(fmt.Errorf("no stream stores that subject: %w", err))
		case silent == maxSilentPublishes:
			return retry.Permanent(fmt.Errorf("the stream exists, but does not answer; check the user's permissions: %w", err))
		}
		return err
	})
}

func mayPass(err error) bool {
	const clusterUnavailable = 10008
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		return refusal.ErrorCode == clusterUnavailable
	}
	return isAny(err, context.DeadlineExceeded, nats.ErrTimeout, nats.ErrNoResponders, jetstream.ErrNoStreamResponse,
		nats.ErrReconnectBufExceeded, nats.ErrDisconnected)
}
