package limit

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/retry/internal/guard"
)

// Limiter is the inside of retry.Limiter.
type Limiter struct {
	concurrent int

	mu       sync.Mutex
	timeline guard.Timeline
	rate     rate
	running  int
	arrivals uint64
	waiting  int
	// Calls from inside an attempt line up apart. Behind those that wait for that
	// attempt's place, they would wait for ever.
	line, nested fifo.List[*limiterPermit]
	alarm        guard.Alarm
}

// NewLimiter returns a limiter that has its whole burst. A perSecond of 0 means no rate.
func NewLimiter(perSecond float64, burst, concurrent int) *Limiter {
	l := &Limiter{rate: rate{burst: burst}, concurrent: concurrent}
	if perSecond > 0 {
		l.rate.interval = time.Duration(min(math.Round(float64(time.Second)/perSecond), float64(guard.Forever/4)))
	}
	return l
}

func (l *Limiter) now(clock sched.Scheduler) time.Duration {
	now, anew := l.timeline.Read(clock)
	if anew {
		l.rate.rested, l.rate.heldUntil = now, now
	}
	return now
}

// first returns the waiter whose turn is next, unless all wait for a place.
func (l *Limiter) first() *limiterPermit {
	outer := !l.line.Empty() && l.running < l.concurrent
	switch {
	case !l.nested.Empty() && (!outer || l.nested.Front().arrival < l.line.Front().arrival):
		return l.nested.Front()
	case outer:
		return l.line.Front()
	}
	return nil
}

// callNext wakes the first waiter when its turn has come. The turn is counted only
// once that waiter takes it, so turns cannot pile up behind a stall.
func (l *Limiter) callNext() {
	l.alarm.Stop()
	next := l.first()
	if next == nil {
		return
	}
	now := l.now(next.work.Clock)
	delay := l.rate.waitBehind(0, now)
	if delay == 0 {
		next.work.Waker.Wake()
		return
	}
	l.alarm.Set(next.work.Clock, delay, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.rate.behind = sched.Now() > now+delay
		l.callNext()
	})
}

type limiterPermit struct {
	work           *guard.Work
	limiter        *Limiter
	outer, attempt *guard.Inside
	hold           guard.Hold
	arrival        uint64
	place          fifo.Link[*limiterPermit]
	role           guard.Role
	hasPlace       bool // it counts toward Concurrent
}

// Join implements guard.Guard.
func (l *Limiter) Join(w *guard.Work) guard.Permit {
	p := &limiterPermit{work: w, limiter: l, outer: guard.Enclosing(w.Context, l)}
	p.place.Value = p
	return p
}

func (p *limiterPermit) Admit(r guard.Request) guard.Admission {
	l := p.limiter
	if r.Role == guard.BatchMember || r.Role == guard.Caller && p.outer.FirstCall() {
		return guard.Admission{}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if p.place.In(&l.nested) && !p.outer.Running() {
		p.leaveLine() // It has outlived the attempt whose place it was to share.
		l.callNext()
	}
	now, ahead := l.now(p.work.Clock), 0
	if !p.place.Linked() {
		ahead = l.waiting
		p.lineUp(r.Role)
	}
	first, wait := l.first() == p, l.rate.waitBehind(0, now)
	if first && wait == 0 {
		p.take(now)
		return guard.Admission{}
	}
	if !r.Deadline.IsZero() && l.rate.waitBehind(ahead, now) > time.Until(r.Deadline) {
		return guard.Admission{Verdict: guard.Refused, Reason: guard.NoTime}
	}
	if first {
		l.callNext()
	}
	p.hold = guard.Hold{By: l, For: guard.Turn, AtMost: guard.Forever, AtLeast: wait, Spacing: l.rate.interval}
	return guard.Admission{Verdict: guard.Held, Hold: &p.hold}
}

func (p *limiterPermit) lineUp(role guard.Role) {
	l := p.limiter
	l.arrivals++
	l.waiting++
	p.arrival, p.role = l.arrivals, role
	if role == guard.Caller && p.outer.Running() {
		l.nested.Push(&p.place)
	} else {
		l.line.Push(&p.place)
	}
}

func (p *limiterPermit) leaveLine() {
	if p.place.Linked() {
		p.place.Remove()
		p.limiter.waiting--
	}
}

func (p *limiterPermit) take(now time.Duration) {
	l := p.limiter
	l.rate.take(now)
	if p.place.In(&l.line) {
		p.hasPlace = true
		l.running++
	}
	p.leaveLine()
	l.callNext()
}

func (p *limiterPermit) Begin(ctx context.Context) context.Context {
	if !p.hasPlace {
		return ctx
	}
	p.attempt = guard.Enter(ctx, p.limiter)
	return p.attempt
}

// Flowing has a copy that has won go on in the place of the original.
func (p *limiterPermit) Flowing() {
	if p.role == guard.Copy {
		p.release()
	}
}

func (p *limiterPermit) Heed(hint time.Duration) {
	l := p.limiter
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.now(p.work.Clock)
	l.rate.heldUntil = max(l.rate.heldUntil, now+min(hint, guard.Forever/2))
	l.callNext()
}

func (p *limiterPermit) Report(guard.Outcome) bool {
	p.Withdraw()
	return false
}

func (p *limiterPermit) Reserve() guard.Reason { return guard.NoReason }

func (p *limiterPermit) Withdraw() {
	p.attempt.End()
	p.release()
}

func (p *limiterPermit) Leave() { p.Withdraw() }

// release gives up the place in line or under Concurrent.
func (p *limiterPermit) release() {
	l := p.limiter
	l.mu.Lock()
	defer l.mu.Unlock()
	changed := p.hasPlace || l.first() == p
	if p.hasPlace {
		p.hasPlace = false
		l.running--
	}
	p.leaveLine()
	if changed {
		l.callNext()
	}
}
