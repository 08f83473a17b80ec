package retry

import (
	"cmp"
	"context"
	"math"
	"sync"
	"time"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/internal/sched"
)

// LimiterOptions configures a [Limiter].
type LimiterOptions struct {
	PerSecond  float64 // attempts started each second; 0 means no limit
	Burst      int     // attempts that may start together after a rest; 0 means 1
	Concurrent int     // attempts running at once; 0 means no limit
}

// Limiter keeps the attempts at a service within a rate and a number at once. Share
// one among all the policies that call the service. It is safe for concurrent use.
//
// It admits every attempt, first or not, in order of arrival. The wait holds no worker,
// and does not count toward the attempt's timeout. A call whose turn would come after its
// context's deadline fails at once. When an attempt fails with an [After] hint, the
// limiter admits nothing until then.
//
// A call inside an attempt that the same limiter admitted needs no second place under
// Concurrent. The first such call uses the attempt's turn, and the others take their own.
type Limiter struct {
	interval   time.Duration // between turns
	burst      int
	concurrent int

	mu        sync.Mutex
	timeline  timeline
	behind    bool          // its timer was late, and it has yet to catch up
	rested    time.Duration // from then on, the whole burst is there
	heldUntil time.Duration
	running   int
	arrivals  uint64
	waiting   int
	// Calls from inside an attempt line up apart. Behind those that wait for that
	// attempt's place, they would wait for ever.
	line, nested fifo.List[*turn]
	alarm        alarm
}

// timerSlack is how late a timer may fire without slowing the rate.
const timerSlack = 2 * time.Millisecond

// NewLimiter returns a limiter that has its whole burst.
func NewLimiter(opts LimiterOptions) *Limiter {
	check.AtLeast("retry.NewLimiter", "PerSecond", opts.PerSecond, 0)
	check.AtLeast("retry.NewLimiter", "Burst", opts.Burst, 0)
	check.AtLeast("retry.NewLimiter", "Concurrent", opts.Concurrent, 0)
	l := &Limiter{burst: cmp.Or(opts.Burst, 1), concurrent: cmp.Or(opts.Concurrent, math.MaxInt)}
	if opts.PerSecond > 0 {
		l.interval = time.Duration(min(math.Round(float64(time.Second)/opts.PerSecond), float64(forever/4)))
	}
	return l
}

func (l *Limiter) now(clock sched.Scheduler) time.Duration {
	now, anew := l.timeline.read(clock)
	if anew {
		l.rested, l.heldUntil = now, now
	}
	return now
}

// waitBehind returns how long from now the rate and a hint make the attempt wait
// that has some others ahead of it.
func (l *Limiter) waitBehind(ahead int, now time.Duration) time.Duration {
	debt := max(l.rested, l.heldUntil) - now
	paced := float64(max(debt, 0)) + float64(ahead-l.burst+1)*float64(l.interval)
	return max(time.Duration(min(max(paced, 0), float64(forever))), l.heldUntil-now)
}

// first returns the waiter whose turn is next, unless all wait for a place.
func (l *Limiter) first() *turn {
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
	l.alarm.stop()
	next := l.first()
	if next == nil {
		return
	}
	now := l.now(next.clock)
	if delay := l.waitBehind(0, now); delay > 0 {
		l.alarm.set(next.clock, delay, func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.behind = sched.Now() > now+delay
			l.callNext()
		})
	} else {
		next.wake()
	}
}

// turn is the pass of a Limiter.
type turn struct {
	*visitor
	limiter        *Limiter
	outer, attempt *admitted
	arrival        uint64
	place          fifo.Link[*turn]
	isCopy         bool
	isNested       bool
	hasPlace       bool // it counts toward Concurrent
}

func (l *Limiter) join(v *visitor) pass {
	t := &turn{visitor: v, limiter: l, outer: enclosing(v.ctx, l)}
	t.place.Value = t
	return t
}

func (t *turn) admit(r request) admission {
	l := t.limiter
	if r.rider || !r.copy && t.outer.running() && !t.outer.lent.Swap(true) {
		return admission{}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if t.isNested && t.place.Linked() && !t.outer.running() {
		t.leaveLine() // It has outlived the attempt whose place it was to share.
		l.callNext()
	}
	now, ahead := l.now(t.clock), 0
	if !t.place.Linked() {
		ahead = l.waiting
		t.lineUp(r)
	}
	first := l.first() == t
	if first && l.waitBehind(0, now) == 0 {
		t.take(now)
		return admission{}
	}
	if !r.deadline.IsZero() && l.waitBehind(ahead, now) > time.Until(r.deadline) {
		return admission{refusal: context.DeadlineExceeded}
	}
	if first {
		l.callNext()
	}
	return admission{hold: forever, inTurn: true, least: l.waitBehind(0, now)}
}

func (t *turn) lineUp(r request) {
	l := t.limiter
	l.arrivals++
	l.waiting++
	t.arrival, t.isCopy, t.isNested = l.arrivals, r.copy, t.outer.running() && !r.copy
	if t.isNested {
		l.nested.Push(&t.place)
	} else {
		l.line.Push(&t.place)
	}
}

func (t *turn) leaveLine() {
	if t.place.Linked() {
		t.place.Remove()
		t.limiter.waiting--
	}
}

func (t *turn) take(now time.Duration) {
	l := t.limiter
	from := max(l.rested, l.heldUntil)
	l.behind = l.behind && from < now && now-from <= timerSlack
	if !l.behind {
		from = max(from, now)
	}
	l.rested = min(from+l.interval, now+forever)
	t.leaveLine()
	if !t.isNested {
		t.hasPlace = true
		l.running++
	}
	l.callNext()
}

func (t *turn) begin(ctx context.Context) context.Context {
	if !t.hasPlace {
		return ctx
	}
	t.attempt = &admitted{Context: ctx, by: t.limiter}
	return t.attempt
}

func (t *turn) report(o outcome) bool {
	switch {
	case !o.ongoing:
		t.attempt.end()
		t.release()
	case t.isCopy:
		t.release() // It has won, and goes on in the place of the original.
	}
	return false
}

func (t *turn) reserve() error { return nil }

func (t *turn) withdraw(bool) {
	t.attempt.end()
	t.release()
}

func (t *turn) heed(hint time.Duration) {
	l := t.limiter
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.now(t.clock)
	l.heldUntil = max(l.heldUntil, now+min(hint, forever/2))
	l.callNext()
}

// release gives up the place in line or under Concurrent.
func (t *turn) release() {
	l := t.limiter
	l.mu.Lock()
	defer l.mu.Unlock()
	changed := t.hasPlace || l.first() == t
	if t.hasPlace {
		t.hasPlace = false
		l.running--
	}
	t.leaveLine()
	if changed {
		l.callNext()
	}
}
