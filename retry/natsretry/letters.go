package natsretry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/rebound-go/rebound/retry/consumer"
)

// Letter is a dead letter that [ListDeadLetters] has found.
//
// A replay adds one to the message's count of replays, and is recorded in the stream
// STREAM_REPLAYED, which is created if it is missing. It does nothing if the letter has such
// a record by then. If it fails, the letter is listed again.
type Letter struct {
	DeadLetter
	Name   string // where it is stored
	Damage error  // why it cannot be read, and so cannot be replayed

	stored *storedMsg
	ledger *ledger
}

// ListDeadLetters yields the letters that are stored on subject when the loop begins, but for
// those that have been replayed as a [Letter]. It makes no consumer, and writes nothing. It waits
// for a server that is away until ctx ends. An error ends the listing; a damaged letter does not.
func ListDeadLetters(ctx context.Context, js jetstream.JetStream, subject string) iter.Seq2[Letter, error] {
	check(js != nil, "ListDeadLetters", "js is nil")
	check(subject != "", "ListDeadLetters", "subject is empty")
	return func(yield func(Letter, error) bool) {
		if err := list(ctx, js, subject, func(l Letter) bool { return yield(l, nil) }); err != nil {
			yield(Letter{}, explain("listing the dead letters on "+subject, err))
		}
	}
}

func list(ctx context.Context, js jetstream.JetStream, subject string, yield func(Letter) bool) error {
	if slices.ContainsFunc(strings.Split(subject, "."), func(token string) bool { return token == "*" || token == ">" }) {
		return errors.New("a wildcard could span several streams; list each subject by itself")
	}
	stream, err := ask(ctx, js, (&target{js: js, subject: subject}).find)
	if err != nil {
		return err
	}
	info := stream.CachedInfo()
	subject, known := transformed(info.Config.SubjectTransform, subject)
	if !known {
		return fmt.Errorf("the SubjectTransform of stream %s has a function, so their subject there is not known", info.Config.Name)
	}
	ledger := ledgerOf(js, info)
	for next := uint64(1); next <= info.State.LastSeq; {
		stored, err := firstStored(ctx, js, info.Config.Name, subject, next)
		if stored == nil || stored.Sequence > info.State.LastSeq {
			return err
		}
		replayed, err := ledger.has(ctx, keyOf(stored))
		if err != nil || !replayed && !yield(newLetter(info.Config.Name, stored, ledger)) {
			return err
		}
		next = stored.Sequence + 1
	}
	return nil
}

func newLetter(stream string, stored *storedMsg, ledger *ledger) Letter {
	name := fmt.Sprintf("message %d of %s", stored.Sequence, stream)
	header, unreadable := stored.headers()
	read, damage := readLetter(header, stored.Data)
	return Letter{read, name, explain(name, cmp.Or(unreadable, damage)), stored, ledger}
}

// ReplayToGroup gives the message to the consumer that gave up on it, and to no other, with a
// fresh count of retries. parkedIn is the stream that the consumer gives to [ParkIn]. It refuses
// a letter that names no consumer, or whose consumer has no parking there.
func (l Letter) ReplayToGroup(ctx context.Context, parkedIn string) error {
	return l.replay(ctx, func(js jetstream.JetStream) error {
		// The id of a message's letter is made from its origin. With the same time, a second
		// letter would be dropped as a copy of this one.
		from := l.Origin
		from.Time = cmp.Or(from.Time, l.stored.Time).Add(time.Nanosecond)
		return sendToGroup(ctx, &parking{js: js, stream: parkedIn}, from, l.ledger.root+keyOf(l.stored), l.forms())
	})
}

// ReplayToAll publishes the message on its origin as [Replay] does, so every consumer of that
// subject gets it. It too can fail with [ErrDuplicate].
func (l Letter) ReplayToAll(ctx context.Context) error {
	return l.replay(ctx, func(js jetstream.JetStream) error { return sendBack(ctx, js, l.Origin, l.forms()...) })
}

func (l Letter) replay(ctx context.Context, send func(jetstream.JetStream) error) error {
	check(l.ledger != nil, "Letter", "it did not come from ListDeadLetters")
	if l.Damage != nil {
		return l.Damage
	}
	return explain("replaying "+l.Name, l.ledger.once(ctx, keyOf(l.stored), func() error { return send(l.ledger.js) }))
}

// forms returns the message with its new count of replays, and then as it is, for a stream
// that has no room for that.
func (l Letter) forms() []*nats.Msg {
	counted := with(l.Message.Header, []consumer.Header{l.ReplayHeader()})
	return []*nats.Msg{{Header: counted, Data: l.Message.Data}, l.Message}
}
