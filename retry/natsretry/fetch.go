package natsretry

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/rebound-go/rebound/retry"
)

const (
	maxBatch = 512
	// maxBatchBytes keeps well below what makes a server drop a slow connection.
	maxBatchBytes = 16 << 20
	pullTime      = 10 * time.Second
	// linger keeps a pull open after the end, for the messages that are on their
	// way. The client would drop them, and they would wait out AckWait.
	linger = 100 * time.Millisecond
)

// fetcher is one subscription's link to the consumer.
type fetcher struct {
	consumer     jetstream.Consumer
	held         *holdings
	needsPayload bool
	trouble      chan error // a pull's failure, for watch to look into
	fatal        chan error // for watch to report

	config        atomic.Pointer[jetstream.ConsumerConfig]
	pulls         atomic.Int64              // that the server answered
	firstSeen     atomic.Pointer[time.Time] // on the server's clock
	void          atomic.Bool               // the consumer was replaced, so an ack would hit another message
	singlyUntil   time.Time
	stopKeepAlive func()
}

// fetch emits messages until ctx ends.
func (f *fetcher) fetch(ctx context.Context, emit func(*delivery) error) error {
	if _, err := f.inspect(ctx); err != nil {
		return err
	}
	f.stopKeepAlive = f.held.keepAlive(func() time.Duration { return ackWait(f.config.Load()) })
	p := patience.OnRetry(func(ctx context.Context, e retry.Event) {
		select {
		case f.trouble <- e.Err:
		case <-ctx.Done():
		}
	})
	for {
		room := f.held.awaitRoom(ctx)
		if err := retry.Run(ctx, p, func(ctx context.Context) error { return f.pull(ctx, room, emit) }); err != nil {
			return err
		}
	}
}

// pull makes one request for up to room messages. It fails only if it got none.
func (f *fetcher) pull(ctx context.Context, room int, emit func(*delivery) error) error {
	config, start := f.config.Load(), time.Now()
	limit := min(pullTime, cmp.Or(config.MaxRequestExpires, pullTime))
	open, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(linger, cancel) })()

	size, budget := 1, min(maxBatchBytes, cmp.Or(config.MaxRequestMaxBytes, maxBatchBytes))
	opts := []jetstream.FetchOpt{jetstream.FetchContext(open), jetstream.FetchHeartbeat(limit / 10)}
	if start.After(f.singlyUntil) {
		size = min(room, maxBatch, cmp.Or(config.MaxRequestBatch, maxBatch))
		opts = append(opts, jetstream.FetchMaxBytes(budget))
	}
	batch, err := f.consumer.Fetch(size, opts...)
	if err != nil {
		return err
	}
	got, bytes := 0, 0
	for msg := range batch.Messages() {
		got, bytes = got+1, bytes+len(msg.Data())
		f.take(msg, emit)
	}
	err = batch.Error()
	// A batch is cut short by a message that is larger than the budget, or that the
	// client takes for a status, which drops those behind it. Single pulls get past both.
	if got < size && bytes < budget/2 && time.Since(start) < limit/2 && !isOutage(err) {
		f.singlyUntil = time.Now().Add(2 * config.AckWait)
	}
	if err != nil && got == 0 {
		return err
	}
	f.pulls.Add(1)
	return nil
}

func (f *fetcher) take(msg jetstream.Msg, emit func(*delivery) error) {
	meta, err := msg.Metadata()
	if err != nil {
		return // The batch ends with this error.
	}
	d := &delivery{msg: msg, sequence: meta.Sequence.Stream, stored: meta.Timestamp.UnixNano(), void: &f.void}
	if isNew, err := f.held.add(d); err != nil {
		f.fail(err)
	} else if isNew {
		_ = emit(d) // After the end, d is only held, to be handed back.
	}
}

func isOutage(err error) bool {
	return isAny(err, jetstream.ErrNoHeartbeat, jetstream.ErrConsumerLeadershipChanged, jetstream.ErrServerShutdown, nats.ErrNoResponders)
}

// handBack is the teardown.
func (f *fetcher) handBack(ctx context.Context) error {
	if f.stopKeepAlive == nil {
		return nil
	}
	f.stopKeepAlive()
	if f.void.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var acks sync.WaitGroup
	handedBack := false
	for _, d := range f.held.unacknowledged() {
		if d.finished.Load() {
			acks.Go(func() { d.acknowledge(ctx) })
		} else if d.msg.Nak() == nil {
			handedBack = true
		}
	}
	acks.Wait()
	if handedBack {
		_, _ = f.consumer.Info(ctx) // A round trip, so that the process may exit after it.
	}
	return nil
}
