// Package limit has the two guards that count: the budget and the limiter.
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

// Budget is the inside of retry.Budget.
type Budget struct {
	burst, ratio, perSecond float64

	mu       sync.Mutex
	timeline guard.Timeline
	tokens   float64
	updated  time.Duration
	line     fifo.List[*budgetPermit]
	alarm    guard.Alarm // set, for the next token, only while there is a line
	hold     guard.Hold  // the same for all who wait
}

// wholeToken allows for rounding: ten times 0.1 is a token.
const wholeToken = 1 - 1e-9

// NewBudget returns a full budget.
func NewBudget(burst int, ratio, perSecond float64) *Budget {
	b := &Budget{burst: float64(burst), ratio: ratio, perSecond: perSecond}
	b.hold = guard.Hold{By: b, For: guard.Token, AtMost: guard.Forever}
	return b
}

// update adds what has been earned, and pays those who wait.
func (b *Budget) update(clock sched.Scheduler, earned float64) {
	now, anew := b.timeline.Read(clock)
	if anew {
		b.tokens, b.updated = b.burst, now
	}
	b.tokens, b.updated = b.tokens+earned+(now-b.updated).Seconds()*b.perSecond, now
	for b.tokens >= wholeToken && !b.line.Empty() {
		p := b.line.Pop()
		p.take()
		p.work.Waker.Wake()
	}
	b.tokens = min(b.tokens, b.burst) // Only now, so that a late timer costs the waiters nothing.
	b.schedule()
}

func (b *Budget) schedule() {
	b.alarm.Stop()
	if b.line.Empty() {
		return
	}
	clock, ns := b.line.Front().work.Clock, math.Round((1-b.tokens)/b.perSecond*float64(time.Second))
	b.alarm.Set(clock, time.Duration(min(max(ns, 1), float64(guard.Forever))), func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.update(clock, 0)
	})
}

// budgetPermit has a token that goes back unless an attempt begins with it.
type budgetPermit struct {
	work   *guard.Work
	budget *Budget
	place  fifo.Link[*budgetPermit]
	token  bool // under the budget's lock
	asked  bool // for a token, since the last attempt began
	earns  bool // the attempt to come is the work's first
	begun  bool
}

// Join implements guard.Guard.
func (b *Budget) Join(w *guard.Work, spare guard.Permit) guard.Permit {
	p := guard.Reuse[budgetPermit](spare)
	*p = budgetPermit{work: w, budget: b}
	p.place.Value = p
	return p
}

func (p *budgetPermit) take() {
	p.budget.tokens--
	p.token = true
}

// obtain reports whether p has a token, or can take one that is left over from those
// who wait. If not, it may join them.
func (p *budgetPermit) obtain(mayWait bool) bool {
	b := p.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	p.asked = true
	b.update(p.work.Clock, 0)
	switch {
	case p.token:
	case b.tokens >= wholeToken:
		p.take()
	case mayWait && !p.place.Linked():
		b.line.Push(&p.place)
		b.schedule()
	}
	return p.token
}

func (p *budgetPermit) Admit(r guard.Request) guard.Admission {
	p.earns = r.Follows == guard.NoFailure && !p.begun
	mayWait := p.work.Kind == guard.Item && r.Role != guard.Copy
	switch {
	case r.Follows != guard.ChargedFailure && r.Role != guard.HalfLeader:
		p.Withdraw()
	case p.obtain(mayWait):
	case mayWait:
		return guard.Admission{Verdict: guard.Held, Hold: &p.budget.hold}
	default:
		return guard.Admission{Verdict: guard.Refused, Reason: guard.NoBudget}
	}
	return guard.Admission{}
}

func (p *budgetPermit) Begin(ctx context.Context) context.Context {
	b := p.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	p.token, p.asked, p.begun = false, false, true
	if p.earns {
		b.update(p.work.Clock, b.ratio)
	}
	return ctx
}

func (p *budgetPermit) Flowing() {}

func (p *budgetPermit) Heed(time.Duration) {}

func (p *budgetPermit) Report(*guard.Outcome) guard.Ruling { return guard.Charged }

// Reserve has a call or a stream pay before its wait, so that it need not wait in vain.
func (p *budgetPermit) Reserve() guard.Reason {
	if p.work.Kind == guard.Item || p.obtain(false) {
		return guard.NoReason
	}
	return guard.NoBudget
}

func (p *budgetPermit) Withdraw() {
	if !p.asked {
		return
	}
	b := p.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	refund := 0.0
	if p.token {
		refund = 1
	}
	p.place.Remove()
	p.token, p.asked = false, false
	b.update(p.work.Clock, refund)
}

func (p *budgetPermit) Leave() { p.Withdraw() }
