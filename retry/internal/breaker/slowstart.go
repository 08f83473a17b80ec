package breaker

import (
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/retry/internal/guard"
)

// ramp lets items and streams back gently, in a slow start.
type ramp struct {
	running int                // those that it has let in, until their outcomes
	line    fifo.List[*permit] // those that wait for room
	alarm   guard.Alarm        // for the next doubling, while any waits
}

// askForRoom is Admit in a slow start.
func (p *permit) askForRoom() guard.Admission {
	b, r := p.breaker, &p.breaker.ramp
	if limit, _ := b.circuit.atOnce(sched.Now()); p.hasRoom || r.running < limit {
		if !p.hasRoom && b.circuit.state == slowStart {
			p.hasRoom = true
			r.running++
		}
		return guard.Admission{}
	}
	if !p.place.In(&r.line) {
		b.waiters.remove(p)
		first := r.line.Empty()
		r.line.Push(&p.place)
		if first {
			b.offerRoom()
		}
	}
	p.hold = guard.Hold{By: b, For: guard.Room, AtMost: guard.Forever}
	return guard.Admission{Verdict: guard.Held, Hold: &p.hold}
}

func (p *permit) giveBackRoom() {
	if p.waiter != nil && p.hasRoom {
		p.hasRoom = false
		p.breaker.ramp.running--
		p.breaker.offerRoom()
	}
}

// offerRoom wakes as many as there is room for, which is all unless it is a slow start.
func (b *Breaker) offerRoom() {
	r := &b.ramp
	r.alarm.Stop()
	if r.line.Empty() {
		return
	}
	limit, lasts := b.circuit.atOnce(sched.Now())
	for room := limit - r.running; room > 0 && !r.line.Empty(); room-- {
		r.line.Pop().work.Waker.Wake()
	}
	if !r.line.Empty() {
		r.alarm.Set(r.line.Front().work.Clock, lasts, func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.offerRoom()
		})
	}
}
