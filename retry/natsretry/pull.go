package natsretry

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/rebound-go/rebound/retry/consumer"
)

const (
	// A pull for one message stays open this long: longer as the consumer stays idle.
	minPull, maxPull = 100 * time.Millisecond, time.Second
	// clientGrace is how long after a pull's expiry the client stops waiting for an answer.
	clientGrace = time.Second

	// batchTime lets a large batch through a slow link.
	batchTime = 10 * time.Second
	// linger is how long a batch may still take to come once it is no longer wanted.
	linger = time.Second

	maxBatch = 512
	// maxBatchBytes keeps well below what makes a server drop a slow connection.
	maxBatchBytes = 16 << 20
	// maxClusterBatch is lower because a cluster is given no limit in bytes. Its notice
	// that the limit is met, or that the batch is, overtakes the messages while they are
	// being replicated, and the client then drops them all.
	maxClusterBatch = 128
)

var errNoAnswer = errors.New("the server does not answer")

// puller fetches from one consumer, one pull at a time.
//
// The client drops what is on its way when a pull is abandoned, and those messages
// then wait out AckWait. So a puller asks only in ways that the server soon ends: for
// a batch of messages that are known to be there, or else briefly for a single one.
type puller struct {
	*link
	wait    time.Duration // for the next single message
	backlog int           // on the server, behind the last message
	size    int           // of the largest recent messages
	highest uint64        // the stream sequence of the last first delivery

	discarded   error // why a message seems to have been discarded by the client
	singlyUntil time.Time
	silentPulls int
	delivered   uint64 // by the consumer, at the last silent pull
}

func newPuller(l *link) *puller { return &puller{link: l, wait: minPull, size: 1} }

// pull makes one request. It returns errCutShort if the client ended it for no known reason.
func (p *puller) pull(ctx context.Context, room consumer.Room, deliver func(jetstream.Msg)) error {
	n := p.batchSize(room)
	p.backlog = 0
	if n > 1 {
		return p.pullBatch(ctx, n, deliver)
	}
	return p.pullOne(ctx, deliver)
}

func (p *puller) batchSize(room consumer.Room) int {
	if p.discarded != nil {
		return 1
	}
	info := p.info.Load()
	n := min(room.Messages, p.backlog, min(room.Bytes, maxBatchBytes)/p.size, maxBatch, cmp.Or(info.Config.MaxRequestBatch, maxBatch))
	if info.Cluster != nil {
		return min(n, maxClusterBatch)
	}
	return n
}

// expiry shortens a pull's time to what the consumer allows.
func (p *puller) expiry(wanted time.Duration) time.Duration {
	return min(wanted, cmp.Or(p.config().MaxRequestExpires, wanted))
}

// pullOne has no heartbeat, so a server that is at MaxWaiting says so.
func (p *puller) pullOne(ctx context.Context, deliver func(jetstream.Msg)) error {
	wait, start := p.expiry(p.wait), time.Now()
	batch, err := p.consumer.Fetch(1, jetstream.FetchMaxWait(wait))
	if err != nil {
		return err
	}
	got, _, err := p.read(ctx, batch, deliver)
	p.wait = min(2*p.wait, maxPull)
	if got > 0 || ctx.Err() != nil {
		p.wait = minPull
	}
	switch took := time.Since(start); {
	case got > 0 || err != nil:
		return err
	case took >= wait+clientGrace:
		return errNoAnswer
	case took < wait*9/10:
		return errCutShort
	}
	return nil
}

func (p *puller) pullBatch(ctx context.Context, n int, deliver func(jetstream.Msg)) error {
	limit, start := p.expiry(batchTime), time.Now()
	open, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(linger, cancel) })()

	opts := []jetstream.FetchOpt{jetstream.FetchContext(open), jetstream.FetchHeartbeat(limit / 10)}
	if info := p.info.Load(); info.Cluster == nil && info.Config.MaxRequestMaxBytes == 0 {
		opts = append(opts, jetstream.FetchMaxBytes(maxBatchBytes))
	}
	batch, err := p.consumer.Fetch(n, opts...)
	if err != nil {
		return err
	}
	got, bytes, err := p.read(ctx, batch, deliver)
	if err == nil && got < n && bytes < maxBatchBytes/2 && time.Since(start) < limit/2 {
		return errCutShort
	}
	return err
}

// read delivers a pull's messages as they come.
func (p *puller) read(ctx context.Context, batch jetstream.MessageBatch, deliver func(jetstream.Msg)) (got, bytes int, _ error) {
	largest := 1
	for msg := range batch.Messages() {
		meta, err := msg.Metadata()
		if err != nil {
			continue // The batch ends with this error.
		}
		size := len(msg.Data())
		got, bytes, largest = got+1, bytes+size, max(largest, size)
		p.backlog = int(meta.NumPending)
		if p.isOurs(ctx, meta) {
			deliver(newMessage(msg, p.link, meta))
		}
	}
	if got > 0 {
		p.size = max(largest, p.size-p.size/8)
	}
	if largest > maxBatchBytes/2 {
		p.discarded = nil // This is what cut the last batch short.
	}
	switch err := batch.Error(); {
	case p.replaced.Load():
		return got, bytes, errReplaced
	case err != nil:
		return got, bytes, &pullError{err}
	}
	return got, bytes, nil
}

// isOurs reports whether a message comes from the consumer that the subscription
// began with. When sequences start again, it asks the server.
func (p *puller) isOurs(ctx context.Context, meta *jetstream.MsgMetadata) bool {
	if meta.NumDelivered == 1 {
		if meta.Sequence.Stream <= p.highest {
			_ = p.inspect(ctx) // The watch ends the stream with any error.
		}
		p.highest = meta.Sequence.Stream
	}
	return !p.replaced.Load()
}
