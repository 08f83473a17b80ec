package natsretry

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/rebound-go/rebound/retry"
)

const (
	maxBatch = 512
	pullTime = 10 * time.Second
	// linger keeps a pull open after the end, for the messages that are on their
	// way. The client would drop them, and they would wait out AckWait.
	linger = 100 * time.Millisecond
)

// fetcher is one subscription's link to the consumer.
type fetcher struct {
	consumer     jetstream.Consumer
	held         *holdings
	needsPayload bool
	trouble      chan error // from fetch to watch

	config        atomic.Pointer[jetstream.ConsumerConfig]
	pulls         atomic.Int64 // that the server answered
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
	config := f.config.Load()
	limit := min(pullTime, cmp.Or(config.MaxRequestExpires, pullTime))
	open, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(linger, cancel) })()

	size := min(room, maxBatch, cmp.Or(config.MaxRequestBatch, maxBatch))
	batch, err := f.consumer.Fetch(size, jetstream.FetchContext(open), jetstream.FetchHeartbeat(limit/10))
	if err != nil {
		return err
	}
	got := false
	for msg := range batch.Messages() {
		meta, err := msg.Metadata()
		if err != nil {
			continue // The batch ends with this error.
		}
		got = true
		if d := (&delivery{msg: msg, sequence: meta.Sequence.Stream}); f.held.add(d) {
			_ = emit(d) // After the end, d is only held, to be handed back.
		}
	}
	if err := batch.Error(); err != nil && !got {
		return err
	}
	f.pulls.Add(1)
	return nil
}

// handBack is the teardown.
func (f *fetcher) handBack(ctx context.Context) error {
	if f.stopKeepAlive == nil {
		return nil
	}
	f.stopKeepAlive()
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
