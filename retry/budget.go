package retry

import (
	"cmp"
	"math"
	"sync"
	"time"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/internal/sched"
)

// BudgetOptions sizes a [Budget]. A field that is 0 gets its default; for next
// to none, give a tiny number.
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

	mu      sync.Mutex
	tokens  float64
	updated time.Duration
	line    fifo.List[*claim]
	timer   sched.Timer // set, for the next token, only while there is a line
}

// claim is a retry that waits for a token.
type claim struct {
	clock   sched.Scheduler
	granted func() // called under the budget's lock
	place   fifo.Link[*claim]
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

// earn credits a first attempt.
func (b *Budget) earn() { b.credit(b.ratio) }

func (b *Budget) credit(tokens float64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.settle(tokens)
}

// take spends a token, if one is left over from those who wait.
func (b *Budget) take() bool { return b.claim(nil) }

// claim is take, but failing that it puts c, if given, in line.
func (b *Budget) claim(c *claim) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.settle(0)
	if b.tokens >= wholeToken {
		b.tokens--
		return true
	}
	if c != nil {
		c.place.Value = c
		b.line.Push(&c.place)
		b.schedule()
	}
	return false
}

// withdraw takes c out of the line, or gives back the token that it was granted.
func (b *Budget) withdraw(c *claim) {
	b.mu.Lock()
	defer b.mu.Unlock()
	refund := 1.0
	if c.place.Linked() {
		c.place.Remove()
		refund = 0
	}
	b.settle(refund)
}

// settle adds what has been earned, and pays those who wait.
func (b *Budget) settle(earned float64) {
	// The clock goes back when a budget passes from one test's virtual time to another's.
	now := sched.Now()
	if now > b.updated {
		earned += (now - b.updated).Seconds() * b.perSecond
	}
	b.tokens, b.updated = min(b.tokens+earned, b.burst), now
	for b.tokens >= wholeToken && !b.line.Empty() {
		b.tokens--
		b.line.Pop().granted()
	}
	b.schedule()
}

func (b *Budget) schedule() {
	if b.timer != nil {
		b.timer.Stop()
		b.timer = nil
	}
	if !b.line.Empty() {
		ns := math.Round((1 - b.tokens) / b.perSecond * float64(time.Second))
		b.timer = b.line.Front().clock.AfterFunc(time.Duration(min(max(ns, 1), 1<<62)), func() { b.credit(0) })
	}
}
