package consumer

import (
	"slices"
	"time"
)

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
	pending, runs := l.beginSweep()
	for _, d := range pending {
		d.arrived = -1
		d.message.Detach(&l.s.traits.Copier)
	}
	for _, r := range runs { // Only the queue touches a run's messages.
		clones := make([]M, len(r.messages))
		for i, m := range r.messages {
			clones[i] = l.log.Clone(m)
		}
		r.messages, r.arrived = clones, -1
	}
}

// beginSweep returns what is to be replaced by clones.
func (l *logLink[M]) beginSweep() (pending []*delivery[M], runs []*run[M]) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.bytes*2 <= l.sweeps.old+l.sweeps.young {
		for _, p := range l.partitions {
			pending, runs = slices.AppendSeq(pending, p.pending.All()), append(runs, p.backlog.Slice()...)
		}
		l.sweeps.old = 0
	}
	isOld := func(arrived int) bool { return arrived >= 0 && arrived < l.sweeps.count }
	pending = slices.DeleteFunc(pending, func(d *delivery[M]) bool { return !isOld(d.arrived) })
	runs = slices.DeleteFunc(runs, func(r *run[M]) bool { return !isOld(r.arrived) })
	l.sweeps = sweeps{count: l.sweeps.count + 1, old: l.sweeps.old + l.sweeps.young}
	if l.sweeps.old > 0 && l.bytes > 0 {
		l.sweeper.Set(sweepInterval)
	}
	return pending, runs
}
