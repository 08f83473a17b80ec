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
	// A pull stays open for minPull just after a message, and longer as the consumer
	// stays idle. One for messages that are known to be there has maxPull to get them.
	minPull, maxPull = 100 * time.Millisecond, time.Second
	// clientGrace is how long after a pull's expiry the client drops what has not come.
	clientGrace = time.Second

	maxBatch = 512
	// A pull's bytes start low, for a slow link. They stay well below what makes a
	// server drop a slow connection.
	firstBatchBytes, maxBatchBytes = 256 << 10, 16 << 20
	// maxClusterBatch is lower because a cluster is given no limit in bytes. Its notice
	// that such a pull is over overtakes the messages while they are being replicated,
	// and the client then drops them all.
	maxClusterBatch = 128
)

var (
	errNoAnswer = errors.New("the server does not answer")
	errCutShort = errors.New("the pull ended early")
)

// pullError is how a pull ended, after it was sent.
type pullError struct{ error }

func (e *pullError) Unwrap() error { return e.error }

// puller fetches from one consumer, one pull at a time.
//
// The client drops what is on its way when a pull is abandoned, and those messages
// then wait out AckWait. So pulls are short, and each is seen to its end. They have
// no heartbeat, so that a server at MaxWaiting says so.
type puller struct {
	*link
	wait    time.Duration // for the next pull, if there is no backlog
	backlog int           // on the server, behind the last message
	size    int           // of the largest recent messages
	budget  int           // the bytes that come in good time
	count   uint64        // the last message's deliveries
	highest uint64        // the stream sequence of the last first delivery
	gaps    gaps

	discarded   error // why a message seems to have been discarded by the client
	singlyUntil time.Time
	silentPulls int
	delivered   uint64 // by the consumer, at the last silent pull
}

// newPuller needs a link that has the consumer's info.
func newPuller(l *link) *puller {
	return &puller{link: l, wait: minPull, size: 1, budget: firstBatchBytes, gaps: gapsAfter(l.info.Load().Delivered)}
}

// pull makes one request. It returns errCutShort if that ended early for no known reason.
func (p *puller) pull(ctx context.Context, room consumer.Room, deliver func(jetstream.Msg)) error {
	info, n, wait := p.info.Load(), p.batchSize(room), p.wait
	if p.backlog > 0 {
		wait = maxPull
	}
	wait = min(wait, cmp.Or(info.Config.MaxRequestExpires, wait))
	opts := []jetstream.FetchOpt{jetstream.FetchMaxWait(wait)}
	if n > 1 && info.Cluster == nil {
		opts = append(opts, jetstream.FetchMaxBytes(p.byteLimit()))
	}
	start := time.Now()
	batch, err := p.consumer.Fetch(n, opts...)
	if err != nil {
		return err
	}
	got, bytes := p.read(ctx, batch, deliver)
	took := time.Since(start)

	p.wait = min(2*p.wait, maxPull)
	if got > 0 || ctx.Err() != nil {
		p.wait = minPull
	}
	if took < maxPull/4 {
		p.budget = max(p.budget, 2*bytes)
	} else if got > 0 && took > wait+clientGrace/4 {
		p.budget = bytes / 2
	}

	switch {
	case batch.Error() != nil:
		return &pullError{batch.Error()}
	case got == 0 && took >= wait+clientGrace:
		return errNoAnswer
	case got < n && bytes < p.byteLimit()/2 && took < wait*9/10:
		return errCutShort
	}
	return nil
}

// batchSize asks for no more messages than are known to be there, so that the server
// can end the pull at once.
func (p *puller) batchSize(room consumer.Room) int {
	info := p.info.Load()
	n := min(room.Messages, p.backlog, min(room.Bytes, p.budget, p.byteLimit())/p.size, maxBatch, cmp.Or(info.Config.MaxRequestBatch, maxBatch))
	switch {
	case n < 1 || p.discarded != nil:
		return 1
	case info.Cluster != nil:
		return min(n, maxClusterBatch)
	}
	return n
}

// byteLimit is the most that a batch may have.
func (p *puller) byteLimit() int {
	return min(maxBatchBytes, cmp.Or(p.config().MaxRequestMaxBytes, maxBatchBytes))
}

// read delivers a pull's messages as they come.
func (p *puller) read(ctx context.Context, batch jetstream.MessageBatch, deliver func(jetstream.Msg)) (got, bytes int) {
	largest := 1
	p.backlog = 0
	for msg := range batch.Messages() {
		meta, err := msg.Metadata()
		if err != nil {
			continue // The batch ends with this error.
		}
		size := len(msg.Data())
		got, bytes, largest = got+1, bytes+size, max(largest, size)
		p.backlog, p.count = int(meta.NumPending), meta.NumDelivered
		if p.isOurs(ctx, meta) {
			p.gaps.note(meta)
			deliver(newMessage(msg, p.link, meta))
		}
	}
	p.gaps.report(ctx, p.info.Load())
	if got > 0 {
		p.size = max(largest, p.size-p.size/8)
	}
	if largest > p.byteLimit()/4 {
		p.discarded = nil // This is what cut the last batch short.
	}
	return got, bytes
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
	return p.gone() == nil
}
