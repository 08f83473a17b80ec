package natsretry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// probeKey is the key of the record that shows that a ledger can be written.
const probeKey = "probe"

// ledger is the stream that records the replays of a stream of dead letters. What it writes
// is stored data, which docs/jetstream.md describes. It is safe for concurrent use.
type ledger struct {
	js       jetstream.JetStream
	stream   string
	root     string // of its subjects
	replicas int
	writable atomic.Bool // the last write was confirmed
}

func ledgerOf(js jetstream.JetStream, letters *jetstream.StreamInfo) *ledger {
	name := letters.Config.Name
	return &ledger{js: js, stream: name + "_REPLAYED", root: "rebound.replayed." + name + "." + domainToken(letters.Domain), replicas: letters.Config.Replicas}
}

// keyOf has the time, which tells apart the letters of two streams of one name.
func keyOf(letter *storedMsg) string {
	return fmt.Sprintf("%d-%d", letter.Sequence, letter.Time.UnixNano())
}

func (l *ledger) has(ctx context.Context, key string) (bool, error) {
	record, err := firstStored(ctx, l.js, l.stream, l.root+key, 1)
	if err != nil && errorCode(err) != jetstream.JSErrCodeStreamNotFound {
		return false, fmt.Errorf("cannot read the replays in %s: %w", l.stream, err)
	}
	return record != nil, nil
}

// once calls replay and then records that, unless key has a record by now. It learns first
// whether it can write, and does not fail once replay has succeeded.
func (l *ledger) once(ctx context.Context, key string, replay func() error) error {
	if done, err := l.has(ctx, key); done || err != nil {
		return err
	}
	if err := l.prepare(ctx); err != nil {
		return fmt.Errorf("cannot record replays in %s: %w", l.stream, err)
	}
	if err := replay(); err != nil {
		return err
	}
	ctx, cancel := afterReplay(ctx)
	defer cancel()
	if err := l.write(ctx, key); err != nil {
		slog.WarnContext(ctx, "a replay is not recorded, so its dead letter may be listed again", "subject", l.root+key, "error", err)
	}
	return nil
}

// prepare returns nil if the last write was confirmed, or a probe now is. It creates a
// stream that is missing, with the replicas of the letters.
func (l *ledger) prepare(ctx context.Context) error {
	if l.writable.Load() {
		return nil
	}
	stream, err := ask(ctx, l.js, func(ctx context.Context) (jetstream.Stream, error) {
		stream, err := l.js.Stream(ctx, l.stream)
		if !errors.Is(err, jetstream.ErrStreamNotFound) {
			return stream, err
		}
		return l.js.CreateStream(ctx, jetstream.StreamConfig{
			Name: l.stream, Description: "The dead letters that have been replayed", Subjects: []string{l.root + "*"},
			Replicas: l.replicas, MaxMsgsPerSubject: 1,
		})
	})
	if err != nil {
		return err
	}
	if config := &stream.CachedInfo().Config; config.Retention == jetstream.InterestPolicy || !slices.Contains(config.Subjects, l.root+"*") {
		return fmt.Errorf("it must have the subject %s*, and not Interest retention", l.root)
	}
	return l.write(ctx, probeKey)
}

func (l *ledger) write(ctx context.Context, key string) error {
	_, err := publish(ctx, l.js, &nats.Msg{
		Subject: l.root + key, Header: nats.Header{"Rebound-Replayed-Format": {"1"}}, Data: []byte(time.Now().UTC().Format(time.RFC3339)),
	}, l.root)
	l.writable.Store(err == nil)
	return err
}
