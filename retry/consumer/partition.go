package consumer

import (
	"time"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/fifo"
)

// Partition is a member's ownership of one partition, from [Member.Assign] to
// [Member.Revoke]. It is safe for concurrent use, and its methods do not block.
type Partition[M any] struct {
	member    *Member[M]
	name      string
	setPaused func(bool)
	idle      chan struct{} // closed when it is revoked, and its handlers have returned

	// Touched only on the subscription's queue.
	scope    *engine.Scope // of its messages in the stage
	timer    *engine.Timer // for a parked message that is not yet due
	closed   bool          // the revocation has reached the queue
	released int           // pending messages that wait to be counted out

	// Under the member's lock.
	holding[M]
	inherited    Checkpoint // from an earlier owner
	wentBackFrom int64      // below this, two messages may have had one offset
	lag          int64      // as the Monitor has it
}

// holding is the messages that a Partition has.
type holding[M any] struct {
	backlog      fifo.Ring[*run[M]] // added, and not yet given to the stage
	backlogCount int
	// pending has the messages that were given to the stage, and not yet counted out.
	// Nothing is remembered of the others, however many finish behind a stuck one.
	pending      fifo.List[*delivery[M]]
	pendingCount int
	window       int // the most that may be pending
	bytes        int
	end          Position // behind all that it holds
	hasEnd       bool
	turn         fifo.Link[*Partition[M]]

	revoked, paused bool
	early           bool // the front of the backlog is not yet due
	probing         bool // one more message may be taken beyond the limits

	// As the member has counted them.
	full    bool
	waiting int // messages in the backlog, if it is early
}

// Add appends fetched messages, in the partition's order, and keeps the slice. next is
// where the partition goes on behind them. With no messages, Add only moves that
// position: to where the member begins, say, or past records that are not messages. After
// Revoke it does nothing.
func (p *Partition[M]) Add(messages []M, next Position) {
	m := p.member
	var r *run[M]
	if panicked := fault.Contain(func() { r = m.newRun(messages) }); panicked != nil {
		p.stopAt(messages[0], panicked)
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if p.revoked {
		return
	}
	p.sift(r, next)
	p.end, p.hasEnd, messages = next, true, r.messages
	if len(messages) == 0 {
		return
	}
	r.arrived = m.sweeps.count
	m.sweeps.young += r.bytes
	p.backlog.Push(r)
	p.backlogCount += len(messages)
	m.backlog += len(messages)
	p.bytes += r.bytes
	m.bytes += r.bytes
	if p.backlogCount == len(messages) && time.Now().Before(p.due()) {
		p.pause(true)
		p.early = true
		m.s.scope.Send(p.awaitDue)
	}
	p.review()
	m.wake()
}

// stopAt ends the stream with a panic in the adapter. No later Add moves the position past first.
func (p *Partition[M]) stopAt(first M, panicked error) {
	m := p.member
	_ = fault.Contain(func() { p.Add(nil, m.log.Position(first)) })
	m.s.scope.Send(func() { m.s.scope.Panic(panicked) })
	m.remove([]*Partition[M]{p})
}

// Finished returns the position to commit: that of the first message that is not
// finished, or else the last that Add was given. ok is false before any Add. It
// works after Revoke, and in the Log's Close.
func (p *Partition[M]) Finished() (_ Position, ok bool) {
	c, ok := p.Checkpoint()
	return c.Position, ok
}

func (p *Partition[M]) atLimit() bool {
	p.member.mu.Lock()
	defer p.member.mu.Unlock()
	return p.full || p.backlogCount > p.waiting
}

// unseen returns the position of the first message that the stage has not seen. The
// caller holds the lock, as it does for the methods below.
func (p *Partition[M]) unseen() Position {
	if p.backlogCount == 0 {
		return p.end
	}
	return p.backlog.Front().facts[0].position
}

// due returns when the front of the backlog may leave it.
func (p *Partition[M]) due() time.Time { return p.backlog.Front().firstRarity().due }

// excess estimates how many messages must finish before the partition has room.
func (p *Partition[M]) excess() int {
	m, held := p.member, p.backlogCount+p.pendingCount
	if held == 0 || p.probing && p.backlogCount == 0 {
		return 0
	}
	limits := &m.s.limits
	excess := max(held-limits.MaxPending+1, 0)
	if m.bytes >= limits.MaxBytes {
		excess = max(excess, 1)
	}
	if share := limits.MaxBytes / len(m.partitions); p.bytes > 0 && p.bytes >= share {
		excess = max(excess, int(float64(held)*float64(p.bytes-share)/float64(p.bytes))+1)
	}
	return excess
}

func (p *Partition[M]) pause(paused bool) {
	if p.paused != paused {
		p.paused = paused
		p.member.mu.Later(func() { p.setPaused(paused) })
	}
}

// review acts on a change in what the partition holds.
func (p *Partition[M]) review() {
	m := p.member
	full := p.excess() > 0
	if p.full && !full {
		for _, woken := range m.waiters {
			signal(woken)
		}
	}
	if !full && !p.early {
		p.pause(false)
	}
	if p.early {
		p.count(false, p.backlogCount)
	} else {
		p.count(full, 0)
	}
	if p.backlogCount > 0 && !p.early && (p.pendingCount < p.window || p.probing) && !p.turn.Linked() {
		m.ready.Push(&p.turn)
	}
}

// count keeps the member's tallies.
func (p *Partition[M]) count(full bool, waiting int) {
	m := p.member
	if full && !p.full {
		m.full++
	} else if p.full && !full {
		m.full--
	}
	m.early += waiting - p.waiting
	p.full, p.waiting = full, waiting
}

// take moves the front of the backlog to the pending messages, as d.
func (p *Partition[M]) take(d *delivery[M]) {
	m, r := p.member, p.backlog.Front()
	d.partition = p
	if r.pop(d); len(r.messages) == 0 {
		p.backlog.Pop()
	}
	p.pending.Push(&d.place)
	p.pendingCount++
	p.backlogCount--
	m.backlog--
	p.probing = false
}

func (p *Partition[M]) revoke() {
	if p.revoked {
		return
	}
	m := p.member
	p.revoked, p.end = true, p.unseen()
	m.backlog -= p.backlogCount
	m.bytes -= p.bytes
	p.backlog, p.backlogCount = fifo.Ring[*run[M]]{}, 0
	p.turn.Remove()
	p.setLag(nil)
	p.count(false, 0)
	p.pause(false)
	m.s.scope.Send(p.close)
}

// close cuts off the work of a revoked partition. It runs on the subscription's
// queue without the lock, as awaitDue does.
func (p *Partition[M]) close() {
	p.closed = true
	if p.timer != nil {
		p.timer.Stop()
	}
	if p.scope == nil {
		close(p.idle)
		return
	}
	p.scope.Close(func() { close(p.idle) })
}

// awaitDue lets an early partition go on, or sets the timer for that.
func (p *Partition[M]) awaitDue() {
	m := p.member
	m.mu.Lock()
	defer m.mu.Unlock()
	if p.revoked {
		return
	}
	if wait := time.Until(p.due()); wait > 0 {
		if p.timer == nil {
			p.timer = m.s.feed.NewTimer(p.awaitDue)
		}
		p.timer.Set(wait)
		m.sweepSoon()
		return
	}
	p.early = false
	p.review()
	m.s.wake()
}
