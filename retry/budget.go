package retry

import (
	"cmp"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/retry/internal/limit"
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
//
// A retry that never starts gives its token back.
type Budget struct {
	inside *limit.Budget
}

// NewBudget returns a full budget.
func NewBudget(opts BudgetOptions) *Budget {
	check.AtLeast("retry.NewBudget", "Burst", opts.Burst, 0)
	check.AtLeast("retry.NewBudget", "Ratio", opts.Ratio, 0)
	check.AtLeast("retry.NewBudget", "PerSecond", opts.PerSecond, 0)
	return &Budget{limit.NewBudget(cmp.Or(opts.Burst, 100), cmp.Or(opts.Ratio, 0.2), cmp.Or(opts.PerSecond, 10))}
}
