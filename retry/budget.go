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

// BudgetOptions sizes a [Budget]. A field that is 0 gets its default. To earn almost
// nothing, give a tiny number.
type BudgetOptions struct {
	Burst     int     // the tokens at the start, and the most it holds; default 100
	Ratio     float64 // earned by each first attempt; default 0.2
	PerSecond float64 // earned each second; default 10
}

// Budget keeps an outage from multiplying the load on a service: a retry costs
// one token, and first attempts and time earn them. Share one among all the
// policies that call the service. It is safe for concurrent use.
type Budget struct {
	burst, ratio, perSecond float64

	mu       sync.Mutex
	tokens   float64
	updated  time.Duration
	timeline timeline
	line     fifo.List[*claim]
	alarm    alarm // set, for the next token, only while there is a line
}

// wholeToken allows for rounding: ten times 0.1 is a token.
const wholeToken = 1 - 1e-9

// NewBudget returns a full budget.
func NewBudget(opts BudgetOptions) *Budget {
	check.AtLeast("retry.NewBudget", "Burst", opts.Burst, 0)
	check.AtLeast("retry.NewBudget", "Ratio", opts.Ratio, 0)
	check.AtLeast("retry.NewBudget", "PerSecond", opts.PerSecond, 0)
	burst := float64(cmp.Or(opts.Burst, 100))
	return &Budget{burst: burst, ratio: cmp.Or(opts.Ratio, 0.2), perSecond: cmp.Or(opts.PerSecond, 10), tokens: burst}
}

// update adds what has been earned, and pays those who wait.
func (b *Budget) update(clock sched.Scheduler, earned float64) {
	now, anew := b.timeline.read(clock)
	if anew {
		b.tokens, b.updated = b.burst, now
	}
	b.tokens, b.updated = b.tokens+earned+(now-b.updated).Seconds()*b.perSecond, now
	for b.tokens >= wholeToken && !b.line.Empty() {
		c := b.line.Pop()
		c.take()
		c.wake()
	}
	b.tokens = min(b.tokens, b.burst) // Only now, so that a late timer costs the waiters nothing.
	b.schedule()
}

func (b *Budget) schedule() {
	b.alarm.stop()
	if b.line.Empty() {
		return
	}
	ns := math.Round((1 - b.tokens) / b.perSecond * float64(time.Second))
	clock := b.line.Front().clock
	b.alarm.set(clock, time.Duration(min(max(ns, 1), float64(forever))), func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.update(clock, 0)
	})
}

// claim is the pass of a Budget. Its token goes back unless an attempt begins with it.
type claim struct {
	*visitor
	budget *Budget
	place  fifo.Link[*claim]
	token  bool // guarded by the budget's lock
	asked  bool // for a token, since the last attempt began
	first  bool // the attempt to come is the work's first, which earns
	begun  bool
}

func (b *Budget) join(v *visitor) pass {
	c := &claim{visitor: v, budget: b}
	c.place.Value = c
	return c
}

func (c *claim) take() {
	c.budget.tokens--
	c.token = true
}

// obtain reports whether c has a token, or can take one that is left over from those
// who wait. If not, it may join them.
func (c *claim) obtain(mayWait bool) bool {
	b := c.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	c.asked = true
	b.update(c.clock, 0)
	switch {
	case c.token:
	case b.tokens >= wholeToken:
		c.take()
	case mayWait && !c.place.Linked():
		b.line.Push(&c.place)
		b.schedule()
	}
	return c.token
}

func (c *claim) admit(r request) admission {
	c.first = !r.failed && !r.copy && !c.begun
	mayWait := c.kind == forItem && !r.copy
	switch {
	case !r.retry:
		c.withdraw(false)
	case c.obtain(mayWait):
	case mayWait:
		return admission{hold: forever}
	default:
		return admission{refusal: ErrBudget}
	}
	return admission{}
}

func (c *claim) begin(ctx context.Context) context.Context {
	b := c.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	c.token, c.asked, c.begun = false, false, true
	if c.first {
		b.update(c.clock, b.ratio)
	}
	return ctx
}

func (c *claim) report(outcome) bool { return false }

func (c *claim) heed(time.Duration) {}

// reserve has a call or a stream pay before its wait, so that it need not wait in vain.
func (c *claim) reserve() error {
	if c.kind == forItem || c.obtain(false) {
		return nil
	}
	return ErrBudget
}

func (c *claim) withdraw(bool) {
	if !c.asked {
		return
	}
	b := c.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	refund := 0.0
	if c.token {
		refund = 1
	}
	c.place.Remove()
	c.token, c.asked = false, false
	b.update(c.clock, refund)
}
