package consumer

import "time"

const sweepInterval = time.Second

// sweeps is how a member keeps a few waiting messages from holding on to the whole
// fetches that they came in. Once a second, it replaces those that the last sweep
// also saw by clones. It does not while most of what was fetched is still held, as in
// an outage: that would free nothing, and double the memory for a moment.
type sweeps struct {
	count int
	young int // bytes added since the last sweep
	old   int // bytes added before that, whose fetches may still be alive
}

func (m *Member[M]) sweepSoon() {
	if m.log.Clone != nil && !m.sweeper.Pending() {
		m.sweeper.Set(sweepInterval)
	}
}

func (l *logLink[M]) sweep() {
	l.spares = nil // What Save put in them points into old fetches too.
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.bytes*2 <= l.sweeps.old+l.sweeps.young {
		for _, p := range l.partitions {
			l.detach(p)
		}
		l.sweeps.old = 0
	}
	l.sweeps = sweeps{count: l.sweeps.count + 1, old: l.sweeps.old + l.sweeps.young}
	if l.sweeps.old > 0 && l.bytes > 0 {
		l.sweeper.Set(sweepInterval)
	}
}

func (l *logLink[M]) detach(p *Partition[M]) {
	isOld := func(arrived int) bool { return arrived >= 0 && arrived < l.sweeps.count }
	for d := range p.pending.All() {
		if isOld(d.arrived) {
			d.arrived = -1
			d.detach(&l.s.traits)
		}
	}
	for range p.backlog.Len() {
		r := p.backlog.Pop()
		p.backlog.Push(r)
		if !isOld(r.arrived) {
			continue
		}
		clones := make([]M, len(r.messages))
		for i, m := range r.messages {
			clones[i] = l.log.Clone(m)
		}
		r.messages, r.arrived = clones, -1
	}
}
