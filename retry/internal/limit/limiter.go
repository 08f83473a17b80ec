package limit

import (
	"cmp"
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
	maxWait time.Duration

	mu       sync.Mutex
	timeline guard.Timeline
	rate     rate
	places   places
	arrivals uint64
	waiting  int
	// Calls from inside an attempt line up apart. Behind those that wait for that
	// attempt's place, they would wait for ever.
	line, nested fifo.List[*limiterPermit]
	alarm        guard.Alarm
}

// LimiterOptions is retry.LimiterOptions, which is documented there.
type LimiterOptions struct {
	PerSecond  float64
	Burst      int
	Concurrent int
	Adaptive   bool
	MaxWait    time.Duration
}

// NewLimiter returns a limiter that has its whole burst.
func NewLimiter(opts LimiterOptions) *Limiter {
	l := &Limiter{maxWait: min(opts.MaxWait, guard.Forever/2), rate: rate{burst: cmp.Or(opts.Burst, 1)}}
	l.places = places{most: cmp.Or(opts.Concurrent, math.MaxInt), adaptive: opts.Adaptive, limit: float64(opts.Concurrent)}
	if opts.PerSecond > 0 {
		l.rate.interval = time.Duration(min(math.Round(float64(time.Second)/opts.PerSecond), float64(guard.Forever/4)))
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
	outer := !l.line.Empty() && l.places.taken < l.places.allowed()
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
	arrivedAt      time.Duration
	turn           uint64 // the one that it has taken, or 0
	flowing        bool
	place          fifo.Link[*limiterPermit]
	role           guard.Role
	hasPlace       bool // it counts toward Concurrent
}

// Join implements guard.Guard.
func (l *Limiter) Join(w *guard.Work, spare guard.Permit) guard.Permit {
	p := guard.Reuse[limiterPermit](spare)
	*p = limiterPermit{work: w, limiter: l, outer: guard.Enclosing(w.Context, l)}
	p.place.Value = p
	return p
}

func (p *limiterPermit) Admit(r guard.Request) guard.Admission {
	l := p.limiter
	if r.Role == guard.BatchMember || r.Role != guard.Copy && p.outer.FirstCall() {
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
		p.arrivedAt = now
		p.lineUp(r.Role)
	}
	first, wait := l.first() == p, l.rate.waitBehind(0, now)
	if first && wait == 0 {
		p.take(now)
		return guard.Admission{}
	}
	expected, atMost := l.rate.waitBehind(ahead, now), guard.Forever
	if l.maxWait > 0 && p.work.Kind == guard.Call {
		if atMost = p.arrivedAt + l.maxWait - now; atMost <= 0 || expected > atMost {
			p.work.RetryAfter = max(expected, l.maxWait)
			return guard.Admission{Verdict: guard.Refused, Reason: guard.NoTime}
		}
	}
	if !r.Deadline.IsZero() && expected > time.Until(r.Deadline) {
		return guard.Admission{Verdict: guard.Refused, Reason: guard.NoTime}
	}
	if first {
		l.callNext()
	}
	p.hold = guard.Hold{By: l, For: guard.Turn, AtMost: atMost, AtLeast: wait, Spacing: l.rate.interval}
	return guard.Admission{Verdict: guard.Held, Hold: &p.hold}
}

func (p *limiterPermit) lineUp(role guard.Role) {
	l := p.limiter
	l.arrivals++
	l.waiting++
	p.arrival, p.role = l.arrivals, role
	if role != guard.Copy && p.outer.Running() {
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
	p.turn = l.rate.take(now)
	if p.place.In(&l.line) {
		p.hasPlace = true
		l.places.taken++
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
	p.adapt(&guard.Outcome{})
	p.flowing = true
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

func (p *limiterPermit) Report(o *guard.Outcome) guard.Ruling {
	if o.Skipped && !o.Quiet && p.turn > 0 && p.attempt.FirstCall() {
		p.giveBackTurn()
	}
	p.adapt(o)
	p.Withdraw()
	return guard.Charged
}

func (p *limiterPermit) giveBackTurn() {
	l := p.limiter
	l.mu.Lock()
	defer l.mu.Unlock()
	l.rate.giveBack(p.turn)
}

func (p *limiterPermit) adapt(o *guard.Outcome) {
	l := p.limiter
	if !l.places.adaptive || !p.hasPlace {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case o.Fault == guard.Outage || o.TimedOut:
		l.places.lower()
	case o.Err == nil && !o.Skipped && !p.flowing:
		l.places.succeed()
		l.callNext()
	}
}

func (p *limiterPermit) Reserve() guard.Reason { return guard.NoReason }

func (p *limiterPermit) Withdraw() {
	p.turn, p.flowing = 0, false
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
		l.places.taken--
	}
	p.leaveLine()
	if changed {
		l.callNext()
	}
}
