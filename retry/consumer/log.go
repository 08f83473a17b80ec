package consumer

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/retry/internal/each"
	"github.com/rebound-go/rebound/retry/internal/guard"
)

const (
	// orderedWindow is the most that the stage gets of a partition whose messages run one
	// at a time. The rest may as well stay in its backlog.
	orderedWindow = 32
	// maxStride is how many messages are taken, or counted out, under one lock.
	maxStride = 16
)

// logLink is a session's link to a Log: the side of the Member that runs on the
// subscription's queue.
type logLink[M any] struct {
	*Member[M]
	stride   int
	taken    []*delivery[M] // from one partition, and pending
	fed      int            // how many of those the stage has had
	released []*delivery[M] // they have left the stage, and still count as pending
	spares   each.Spares[delivery[M]]
	topUp    *engine.Timer // counts out a stride that is slow to fill
	probes   int
}

func openLog[M any](ctx context.Context, s *session[M]) (link[M], error) {
	adapter, err := s.source.log(ctx)
	if err != nil {
		return nil, err
	}
	m := &Member[M]{log: adapter, s: s, inspect: s.inspector(adapter.Size, adapter.Check), window: s.limits.MaxPending}
	if s.opts.Key == nil && s.byPartition {
		m.window = min(m.window, orderedWindow)
	}
	switch {
	case adapter.Position == nil || adapter.Run == nil:
		err = fault.Misuse("consumer: a Log needs Position and Run")
	case adapter.Save != nil && adapter.Clone == nil:
		err = fault.Misuse("consumer: a Log with Save needs Clone")
	}
	return &logLink[M]{Member: m, stride: min(m.window/2+1, maxStride)}, err
}

func (l *logLink[M]) start() {
	s := l.s
	s.traits.name, s.traits.key, s.traits.Clone, s.traits.Save = l.log.Name, l.log.Key, l.log.Clone, l.log.Save
	l.topUp, l.sweeper = s.work.NewTimer(l.countOut), s.work.NewTimer(l.sweep)
	s.inBackground(func(ctx context.Context) error { return l.log.Run(ctx, l.Member) })
}

func (l *logLink[M]) next() *delivery[M] {
	for {
		if l.fed == len(l.taken) && !l.take() {
			return nil
		}
		d := l.taken[l.fed]
		l.taken[l.fed] = nil
		l.fed++
		if !d.partition.closed {
			return d
		}
	}
}

// take fills taken from the partition whose turn it is, and reports whether any had
// a message.
func (l *logLink[M]) take() bool {
	l.s.setSupply(l.fill())
	if len(l.taken) > 0 {
		l.sweepSoon()
	}
	return len(l.taken) > 0
}

// fill is the part of take that needs the lock.
func (l *logLink[M]) fill() (backlog int, supply guard.Supply) {
	l.taken, l.fed = l.taken[:0], 0
	l.mu.Lock()
	defer l.mu.Unlock()
	l.awoken = false
	for len(l.taken) == 0 && !l.ready.Empty() {
		l.takeFrom(l.ready.Pop())
	}
	switch {
	case len(l.taken) > 0:
	case l.full > 0:
		supply = guard.AtLimit
	case l.backlog > l.early:
		supply = guard.Backlogged
	}
	return l.backlog - l.early, supply
}

func (l *logLink[M]) takeFrom(p *Partition[M]) {
	for len(l.taken) < l.stride && p.backlogCount > 0 && (p.pendingCount < p.window || p.probing) {
		due := p.due()
		wasParked := !due.IsZero()
		if wasParked && time.Now().Before(due) {
			p.early = true
			p.pause(true)
			l.s.scope.Post(p.awaitDue)
			break
		}
		if wasParked {
			p.window = l.s.limits.MaxPending
		}
		d := l.spares.Take()
		d.session, d.place.Value, d.wasParked = l.s, d, wasParked
		p.take(d)
		l.taken = append(l.taken, d)
	}
	p.review()
}

func (l *logLink[M]) release(d *delivery[M]) {
	p := d.partition
	l.released = append(l.released, d)
	p.released++
	if p.released >= l.stride || p.released == p.pendingCount {
		l.countOut()
	} else if !l.topUp.Pending() {
		l.topUp.Set(time.Millisecond)
	}
}

// left releases a message that was parked. Any other stays pending, and so holds
// back its partition's position.
func (l *logLink[M]) left(d *delivery[M]) {
	if d.finished.Load() {
		l.release(d)
	}
}

// countOut gives the room of the released messages back to their partitions.
func (l *logLink[M]) countOut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	wasOver := l.bytes >= l.s.limits.MaxBytes
	for _, d := range l.released {
		p := d.partition
		d.place.Remove()
		p.pendingCount--
		p.released--
		if !p.revoked {
			p.bytes -= d.size
			l.bytes -= d.size
			if p.released == 0 {
				p.review()
			}
		}
		l.recycle(d)
	}
	clear(l.released)
	l.released = l.released[:0]
	if wasOver && l.bytes < l.s.limits.MaxBytes {
		l.reviewAll()
	}
	l.s.wake()
}

func (l *logLink[M]) recycle(d *delivery[M]) {
	var none M
	d.message.Reset(none)
	d.unfit, d.partition = nil, nil
	d.finished = atomic.Bool{} // Nobody else can reach it now.
	l.spares.Put(d)
}

// probe lets one partition go beyond its limits by a message. They take turns, and
// one that has a backlog comes before one that would have to fetch.
func (l *logLink[M]) probe() {
	l.mu.Lock()
	defer l.mu.Unlock()
	pending, bytes := l.s.limits.ProbeLimits()
	candidates := slices.DeleteFunc(slices.Clone(l.partitions), func(p *Partition[M]) bool {
		return p.early || p.backlogCount == 0 || p.pendingCount >= pending
	})
	if len(candidates) == 0 && l.bytes < bytes {
		candidates = slices.DeleteFunc(slices.Clone(l.partitions), func(p *Partition[M]) bool {
			return p.early || !p.paused || p.pendingCount >= pending
		})
	}
	if len(candidates) == 0 {
		return
	}
	l.probes++
	p := candidates[l.probes%len(candidates)]
	p.probing = true
	p.review()
	l.s.wake()
}

func (l *logLink[M]) makingRoom() bool { return len(l.released) > 0 }

func (l *logLink[M]) settle() {}

func (l *logLink[M]) close(ctx context.Context) (lost, _ error) {
	if l.log.Close == nil {
		return nil, nil
	}
	return nil, l.log.Close(ctx)
}
