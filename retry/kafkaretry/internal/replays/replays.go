// Package replays remembers which of a topic's dead letters have been replayed. What it
// writes is stored data, which docs/kafka.md describes.
package replays

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/retry/kafkaretry/internal/admin"
	"github.com/rebound-go/rebound/retry/kafkaretry/internal/scan"
)

// FormatHeader is on every record that a [Ledger] writes.
const FormatHeader = "Rebound-Replayed-Format"

const (
	// probeKey is the key of the record that shows that the ledger can be written.
	probeKey = "probe"
	// recordTime is how long the record of a replay is waited for. It outlasts an election.
	recordTime = 10 * time.Second
)

// Ledger is the topic that records the replays of a topic of dead letters, as far as one
// listing has read it. It is safe for concurrent use.
type Ledger struct {
	client         *kgo.Client
	letters, topic string
	store          func(context.Context, *kgo.Record) error
	writable       atomic.Bool // the last write was confirmed

	mu       sync.Mutex
	unread   map[int32]int64 // the first such offset, by partition
	replayed map[string]bool // by key
}

// Of returns the ledger of a topic of dead letters. store must return nil only for a
// record that the broker has confirmed.
func Of(client *kgo.Client, letters string, store func(context.Context, *kgo.Record) error) *Ledger {
	return &Ledger{client: client, letters: letters, topic: letters + ".replayed", store: store, unread: map[int32]int64{}, replayed: map[string]bool{}}
}

// keyOf has the time, which tells apart two letters at one offset of a topic that was
// truncated or made anew.
func keyOf(letter *kgo.Record) string {
	return fmt.Sprintf("%d-%d-%d", letter.Partition, letter.Offset, letter.Timestamp.UnixMilli())
}

// Unreplayed yields the letters that are there now, and have no record. An error is the
// last thing that it yields.
func (l *Ledger) Unreplayed(ctx context.Context) iter.Seq2[*kgo.Record, error] {
	return func(yield func(*kgo.Record, error) bool) {
		spans, err := scan.Spans(ctx, l.client, l.letters)
		if err == nil {
			err = l.catchUp(ctx)
		}
		if err != nil {
			yield(nil, err)
			return
		}
		for letter, err := range scan.Records(ctx, l.client, spans) {
			if (err != nil || !l.has(letter)) && !yield(letter, err) {
				return
			}
		}
	}
}

// Once calls replay and then records that, unless the letter has a record by now. It
// learns first whether it can write, and does not fail once replay has succeeded.
func (l *Ledger) Once(ctx context.Context, letter *kgo.Record, replay func() error) error {
	if err := l.catchUp(ctx); err != nil || l.has(letter) {
		return err
	}
	if err := l.prepare(ctx); err != nil {
		return fmt.Errorf("cannot record replays in %s: %w", l.topic, err)
	}
	if err := replay(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), recordTime)
	defer cancel()
	if err := l.write(ctx, keyOf(letter)); err != nil {
		slog.WarnContext(ctx, "a replay is not recorded, so its dead letter may be listed again",
			"topic", l.letters, "partition", letter.Partition, "offset", letter.Offset, "error", err)
	}
	return nil
}

func (l *Ledger) has(letter *kgo.Record) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.replayed[keyOf(letter)]
}

// catchUp reads the records that have come since it last did.
func (l *Ledger) catchUp(ctx context.Context) error {
	spans, err := scan.Spans(ctx, l.client, l.topic)
	if err == nil {
		err = l.read(ctx, spans)
	}
	if err != nil && !errors.Is(err, scan.ErrNoTopic) {
		return fmt.Errorf("cannot read the replays in %s: %w", l.topic, err)
	}
	return nil
}

func (l *Ledger) read(ctx context.Context, spans []scan.Span) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, s := range spans {
		spans[i].From = max(s.From, l.unread[s.Partition])
	}
	for r, err := range scan.Records(ctx, l.client, spans) {
		if err != nil {
			return err
		}
		l.replayed[string(r.Key)], l.unread[r.Partition] = r.Value != nil, r.Offset+1
	}
	return nil
}

// prepare returns nil if the last write was confirmed, or a probe now is. It creates a
// topic that is missing, as safe as that of the letters.
func (l *Ledger) prepare(ctx context.Context) error {
	if l.writable.Load() {
		return nil
	}
	err := admin.Ensure(ctx, l.client, l.topic, func() (admin.Blueprint, error) {
		found, err := admin.LookUp(ctx, l.client, l.letters)
		if err != nil {
			return admin.Blueprint{}, err
		}
		return admin.BlueprintOf(ctx, l.client, found, "min.insync.replicas")
	}, admin.Settings{"cleanup.policy": "compact"})
	if err != nil {
		return err
	}
	return l.write(ctx, probeKey)
}

func (l *Ledger) write(ctx context.Context, key string) error {
	err := l.store(ctx, &kgo.Record{
		Topic: l.topic, Key: []byte(key), Value: []byte(time.Now().UTC().Format(time.RFC3339)),
		Headers: []kgo.RecordHeader{{Key: FormatHeader, Value: []byte("1")}},
	})
	l.writable.Store(err == nil)
	return err
}
