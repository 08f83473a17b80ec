package kafkaretry

import (
	"time"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/observable"
)

// maxSpares is how many finished deliveries are kept for use again.
const maxSpares = 1024

// records is the source for Each, with a lane for each assignment.
func (ps *partitions) records() observable.Observable[*delivery] {
	return observable.Observable[*delivery](engine.New(func(s *engine.Scope, out engine.Sink[*delivery]) {
		var pump engine.Pump
		var batch []*delivery
		ps.feed = s.Gated()
		pump.Start(ps.feed, func() {
			for pump.Next() {
				batch = ps.next(batch[:0])
				for i := 0; i < len(batch) && s.Ready(); i++ {
					out.Next(batch[i])
				}
				ps.feed.SetPaused(len(batch) == 0)
			}
		})
	}).InLanes(func(d *delivery, work *engine.Scope) *engine.Scope {
		if d.from.lane == nil {
			d.from.lane = work.Child()
		}
		return d.from.lane
	}))
}

func (ps *partitions) resumeFeed() { ps.feed.SetPaused(false) }

// next fills a batch from the partition whose turn it is.
func (ps *partitions) next(batch []*delivery) []*delivery {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.ready.Empty() {
		return batch
	}
	a := ps.ready.Pop()
	for range min(ps.batch, a.backlog.size, ps.window-a.pendingCount) {
		batch = append(batch, a.take(ps.spare()))
	}
	ps.lineUp(a)
	return batch
}

func (ps *partitions) spare() (d *delivery) {
	n := len(ps.spares)
	if n == 0 {
		return new(delivery)
	}
	d, ps.spares = ps.spares[n-1], ps.spares[:n-1]
	return d
}

func (ps *partitions) lineUp(a *assignment) {
	if a.backlog.size > 0 && a.pendingCount < ps.window && !a.turn.Linked() {
		ps.ready.Push(&a.turn)
	}
}

// release is called, on the queue, as a record's result is delivered. Counting out
// by the batch is much cheaper, and the timer covers a batch that is slow to fill.
func (ps *partitions) release(d *delivery) {
	ps.released = append(ps.released, d)
	if d.from.released++; d.from.released == ps.batch {
		ps.countOut()
	} else if !ps.topUp.Pending() {
		ps.topUp.Set(time.Millisecond)
	}
}

// countOut gives the room of the released records back to their partitions.
func (ps *partitions) countOut() {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for _, d := range ps.released {
		a := d.from
		d.place.Remove()
		*d = delivery{}
		a.pendingCount--
		a.released--
		if len(ps.spares) < maxSpares {
			ps.spares = append(ps.spares, d)
		}
		if a.held() == ps.limit-1 {
			ps.setPaused(a, false)
			select {
			case ps.drained <- struct{}{}:
			default:
			}
		}
		ps.lineUp(a)
	}
	ps.released = ps.released[:0]
	ps.resumeFeed()
}
