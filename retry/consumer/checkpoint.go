package consumer

import (
	"slices"
	"sort"
)

// Checkpoint is all that a commit can say of a partition. An adapter that stores it whole,
// and gives it to the next owner's [Partition.Resume], has no finished message run again.
// For that, offsets must rise, and a log that goes back must go on in a higher epoch.
type Checkpoint struct {
	// Position is that of the first message that is not finished.
	Position
	// Beyond has the later offsets that are finished, in order. Any may be left out.
	Beyond []Span
	// LastEpoch is at least the Epoch of every message in Beyond.
	LastEpoch int32
}

// Span is the offsets from From up to, and not including, To.
type Span struct{ From, To int64 }

// Checkpoint is [Partition.Finished], with the finished messages beyond that position.
func (p *Partition[M]) Checkpoint() (c Checkpoint, ok bool) {
	p.member.mu.Lock()
	defer p.member.mu.Unlock()
	unseen := p.unseen()
	c.Position, c.LastEpoch = unseen, unseen.Epoch
	from, stuck := unseen.Offset, false
	for d := range p.pending.All() {
		if d.finished.Load() {
			continue
		}
		if stuck {
			c.add(from, d.position.Offset)
		} else {
			c.Position = d.position
		}
		from, stuck = d.position.Offset+1, true
	}
	c.add(from, unseen.Offset)
	for _, s := range p.inherited.Beyond {
		c.add(max(s.From, unseen.Offset), s.To)
		c.LastEpoch = max(c.LastEpoch, p.inherited.LastEpoch)
	}
	if c.Offset < p.wentBackFrom {
		c.Beyond = nil
	}
	p.setLag(c.Beyond)
	return c, p.hasEnd
}

func (c *Checkpoint) add(from, to int64) {
	switch n := len(c.Beyond); {
	case from >= to:
	case n > 0 && c.Beyond[n-1].To == from:
		c.Beyond[n-1].To = to
	default:
		c.Beyond = append(c.Beyond, Span{from, to})
	}
}

// setLag tells the Monitor. The caller holds the lock.
func (p *Partition[M]) setLag(beyond []Span) {
	var lag int64
	for _, s := range beyond {
		lag += s.To - s.From
	}
	if p.revoked {
		lag = 0
	}
	if s, change := p.member.s, lag-p.lag; change != 0 && s.watch.Counts() {
		p.lag = lag
		s.work.Send(func() { s.watch.AddCommitLag(change) })
	}
}

// Resume begins the partition at the group's commit. Call it before Add, which then passes over
// the messages in c.Beyond. It stops doing so if one of them has an Epoch above c.LastEpoch,
// since the log has then been truncated, and has used those offsets again.
func (p *Partition[M]) Resume(c Checkpoint) {
	p.Add(nil, c.Position)
	p.member.mu.Lock()
	defer p.member.mu.Unlock()
	p.inherited, p.inherited.Beyond = c, slices.Clone(c.Beyond)
}

// Skips reports whether Add would pass over a message. An adapter needs it only if it
// does some work on messages before it adds them.
func (p *Partition[M]) Skips(at Position) bool {
	p.member.mu.Lock()
	defer p.member.mu.Unlock()
	return p.inherited.has(at)
}

func (c *Checkpoint) has(at Position) bool {
	i := sort.Search(len(c.Beyond), func(i int) bool { return c.Beyond[i].To > at.Offset })
	return i < len(c.Beyond) && c.Beyond[i].From <= at.Offset && at.Epoch <= c.LastEpoch
}

// heed forgets Beyond if the log has something of a later epoch at or before its end.
func (c *Checkpoint) heed(at Position) {
	if n := len(c.Beyond); n > 0 && at.Epoch > c.LastEpoch && at.Offset <= c.Beyond[n-1].To {
		c.Beyond = nil
	}
}

// sift takes the messages out of r that an earlier owner has finished, and notes whether the log
// has gone back. The caller holds the lock.
func (p *Partition[M]) sift(r *run[M], next Position) {
	first := next
	if len(r.facts) > 0 {
		first = r.facts[0].position
	}
	if p.hasEnd && first.Offset < p.end.Offset {
		p.wentBackFrom, p.inherited.Beyond = max(p.wentBackFrom, p.end.Offset), nil
	}
	c := &p.inherited
	if n := len(c.Beyond); n == 0 || c.Beyond[n-1].To <= p.unseen().Offset {
		c.Beyond = nil
		return
	}
	r.keep(func(at Position) bool {
		c.heed(Position{at.Offset + 1, at.Epoch})
		return !c.has(at)
	})
	c.heed(next)
}
