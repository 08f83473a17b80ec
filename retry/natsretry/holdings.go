package natsretry

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rebound-go/rebound/internal/fifo"
)

// holdings are the messages that were fetched and whose results have not been
// delivered, by their sequence in the stream. All methods suit any goroutine.
type holdings struct {
	limit int
	freed chan struct{} // has a token after room is made

	mu   sync.Mutex
	held map[uint64]*delivery
	// The last few finished messages whose ack got no answer, and so may come again.
	unconfirmed      map[uint64]*delivery
	unconfirmedOrder fifo.Ring[uint64]
}

func newHoldings(limit int) *holdings {
	return &holdings{limit: limit, freed: make(chan struct{}, 1), held: map[uint64]*delivery{}, unconfirmed: map[uint64]*delivery{}}
}

// awaitRoom returns how many more messages may be held, or 0 if ctx has ended.
func (h *holdings) awaitRoom(ctx context.Context) int {
	for ctx.Err() == nil {
		h.mu.Lock()
		room := h.limit - len(h.held)
		h.mu.Unlock()
		if room > 0 {
			return room
		}
		select {
		case <-h.freed:
		case <-ctx.Done():
		}
	}
	return 0
}

// add holds d, unless it is a redelivery of a message that is held or finished.
// An error cannot heal.
func (h *holdings) add(d *delivery) (isNew bool, _ error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	finished := h.unconfirmed[d.sequence]
	switch known := cmp.Or(finished, h.held[d.sequence]); {
	case known == nil:
		h.held[d.sequence] = d
		return true, nil
	case known.stored != d.stored:
		return false, errReplaced
	case finished != nil:
		if finished.repeats++; finished.repeats == 3 {
			return false, errors.New("natsretry: the server delivers, but keeps missing acks; check the user's permissions")
		}
		_ = d.msg.Ack()
	}
	return false, nil
}

func (h *holdings) release(d *delivery) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.held, d.sequence)
	if !d.acked.Load() {
		h.unconfirmed[d.sequence] = d
		if h.unconfirmedOrder.Push(d.sequence); h.unconfirmedOrder.Len() > max(h.limit, 1024) {
			delete(h.unconfirmed, h.unconfirmedOrder.Pop())
		}
	}
	select {
	case h.freed <- struct{}{}:
	default:
	}
}

// unacknowledged returns, in the stream's order, what the server still waits to hear about.
func (h *holdings) unacknowledged() []*delivery {
	h.mu.Lock()
	all := slices.AppendSeq(slices.Collect(maps.Values(h.held)), maps.Values(h.unconfirmed))
	h.mu.Unlock()
	all = slices.DeleteFunc(all, func(d *delivery) bool { return d.acked.Load() })
	slices.SortFunc(all, func(a, b *delivery) int { return cmp.Compare(a.sequence, b.sequence) })
	return all
}

// keepAlive tells the server, three times in each ackWait, that the held messages
// are in progress. It goes on through a cancellation, until stop is called.
func (h *holdings) keepAlive(ackWait func() time.Duration) (stop func()) {
	stopping := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for {
			select {
			case <-stopping:
				return
			case <-time.After(min(ackWait()/3, watchInterval)):
			}
			h.mu.Lock()
			held := slices.Collect(maps.Values(h.held))
			h.mu.Unlock()
			for _, d := range held {
				_ = d.msg.InProgress() // A miss costs a redelivery, which add ignores.
			}
		}
	})
	return func() {
		close(stopping)
		running.Wait()
	}
}
