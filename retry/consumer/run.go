package consumer

import "time"

// run is what is left of the messages of one Add, and what the adapter has said about
// them. That is asked beforehand, so that none of its code runs under the member's lock.
type run[M any] struct {
	messages []M
	facts    []fact
	rarities []rarity // nil if every one would be zero
	bytes    int
	arrived  int // the sweep after which it was added, or -1 once it is detached
}

type fact struct {
	position Position
	size     int
}

type rarity struct {
	due   time.Time // of a parked message
	unfit error
}

func (m *Member[M]) newRun(messages []M) *run[M] {
	r := &run[M]{messages: messages, facts: make([]fact, len(messages))}
	for i, message := range messages {
		var rare rarity
		f := &r.facts[i]
		f.position = m.log.Position(message)
		f.size, rare.unfit = m.inspect(message)
		r.bytes += f.size
		if m.log.Due != nil {
			rare.due = m.log.Due(message)
		}
		if rare.unfit == nil && rare.due.IsZero() {
			continue
		}
		if r.rarities == nil {
			r.rarities = make([]rarity, len(messages))
		}
		r.rarities[i] = rare
	}
	return r
}

// keep drops the messages whose positions wanted rejects.
func (r *run[M]) keep(wanted func(Position) bool) {
	n := 0
	for i, f := range r.facts {
		if !wanted(f.position) {
			r.bytes -= f.size
			continue
		}
		r.messages[n], r.facts[n] = r.messages[i], f
		if r.rarities != nil {
			r.rarities[n] = r.rarities[i]
		}
		n++
	}
	clear(r.messages[n:])
	r.messages, r.facts = r.messages[:n], r.facts[:n]
}

func (r *run[M]) firstRarity() (rare rarity) {
	if r.rarities != nil {
		rare = r.rarities[0]
	}
	return rare
}

// pop moves the first message into d.
func (r *run[M]) pop(d *delivery[M]) {
	d.message.Reset(r.messages[0])
	d.position, d.size = r.facts[0].position, r.facts[0].size
	d.unfit, d.arrived = r.firstRarity().unfit, r.arrived
	clear(r.messages[:1])
	r.messages, r.facts = r.messages[1:], r.facts[1:]
	if r.rarities != nil {
		r.rarities = r.rarities[1:]
	}
}
