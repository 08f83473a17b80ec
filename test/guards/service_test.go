package guards

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
)

var (
	errDown     = errors.New("HTTP 500")
	errRejected = errors.New("HTTP 400")
)

// The ways in which a service is ill.
const (
	refusing = "refusing"
	hanging  = "hanging"
	hinting  = "hinting"
	flapping = "flapping"
	partial  = "partial"
	flaky    = "flaky"
)

// ampleTokens is the size of a budget that earns nothing, so that its tokens can be counted.
const ampleTokens = 2000

// service is something to call, with the guards that all its callers share.
type service struct {
	*simulation
	illness           string
	healthyAt, period time.Duration
	down              error // errDown, which may be marked as an outage
	poison            error // errDown makes poison look like the outage
	hasTraffic        bool  // that always brings evidence

	breaker    *retry.Breaker
	isOutage   bool
	check      string // how its Check behaves, if it has one
	limiter    *retry.Limiter
	limits     retry.LimiterOptions
	budget     *retry.Budget
	countsToll bool

	open            atomic.Bool
	running, checks atomic.Int32
	repeats         atomic.Int32 // runs of a piece of work after its first; only those may cost a token
	paceMu          sync.Mutex
	rested          time.Duration // when the calls so far leave a whole burst again
}

func newService(s *simulation) *service {
	v := &service{
		simulation: s, illness: pick(s, refusing, refusing, hanging, hinting, flapping, partial, flaky),
		healthyAt: s.ticks(150), period: s.tick + s.ticks(15), poison: pick(s, errDown, errRejected),
	}
	v.down = pick(s, errDown, retry.Outage(errDown))
	if !s.oneIn(6) {
		v.addBreaker()
	}
	v.hasTraffic = v.isOutage && errors.Is(v.poison, errDown)
	perTick := float64(time.Second) / float64(s.tick)
	if s.oneIn(2) {
		v.limits = retry.LimiterOptions{PerSecond: pick(s, 0, 0.25, 1, 5) * perTick, Burst: 1 + s.intN(3), Concurrent: s.intN(4)}
		v.limits.Adaptive = v.limits.Concurrent > 0 && s.oneIn(2)
		if s.oneIn(3) {
			v.limits.MaxWait = s.tick + s.ticks(20)
		}
		v.limiter = retry.NewLimiter(v.limits)
	}
	switch s.intN(8) {
	case 0:
		v.budget, v.countsToll = retry.NewBudget(retry.BudgetOptions{Burst: ampleTokens, Ratio: 1e-12, PerSecond: 1e-12}), true
	case 1, 2, 3:
		v.budget = retry.NewBudget(retry.BudgetOptions{Burst: 1 + s.intN(5), PerSecond: pick(s, 0.25, 2) * perTick})
	}
	return v
}

func (v *service) addBreaker() {
	opts := retry.BreakerOptions{
		Cooldown: pick(v.simulation, backoff.Constant(v.tick+v.ticks(10)), backoff.Jitter(backoff.Exponential(v.tick, 30*v.tick), 0.2)),
		Patience: v.tick + v.ticks(100),
		OnChange: func(open bool) {
			if v.open.Swap(open) == open {
				v.errorf("OnChange(%v) twice in a row", open)
			}
		},
	}
	if v.oneIn(2) {
		v.isOutage = true
		opts.IsOutage = func(err error) bool { return errors.Is(err, errDown) || errors.Is(err, context.DeadlineExceeded) }
	}
	if v.virtual { // On the real clock, a check may outlive its run.
		v.check = pick(v.simulation, "", "", "honest", "honest", "always passes", "hangs")
	}
	if v.check != "" {
		opts.Check = v.checkHealth
	}
	v.breaker = retry.NewBreaker(opts)
}

func (v *service) checkHealth(ctx context.Context) error {
	v.checks.Add(1)
	defer v.checks.Add(-1)
	if v.checks.Load() > 1 {
		v.errorf("two checks at once: %v", v)
	}
	ill := v.isIllFor(1) && v.check != "always passes"
	if ill && v.check == "hangs" {
		_ = v.sleep(context.WithoutCancel(ctx), v.ticks(20))
	}
	if _ = v.sleep(ctx, v.ticks(2)); ill {
		return errDown
	}
	return nil
}

// pauseOnce pauses the breaker for a while, in some runs.
func (v *service) pauseOnce(ctx context.Context) {
	if v.breaker != nil && v.oneIn(5) && v.sleep(ctx, v.ticks(100)) == nil {
		v.breaker.SetPaused(true)
		_ = v.sleep(ctx, v.ticks(100))
		v.breaker.SetPaused(false)
	}
}

func (v *service) String() string {
	return fmt.Sprintf("%s until %v, poison %q, breaker %v (IsOutage %v, Check %q, open %v), limits %+v, budget %v",
		v.illness, v.healthyAt, v.poison, v.breaker != nil, v.isOutage, v.check, v.open.Load(), v.limits, v.budget != nil)
}

// guard adds the service's guards to p.
func (v *service) guard(p retry.Policy, withBreaker bool) retry.Policy {
	if v.breaker != nil && withBreaker {
		p = p.WithBreaker(v.breaker)
	}
	if v.limiter != nil {
		p = p.WithLimiter(v.limiter)
	}
	if v.budget != nil {
		p = p.WithBudget(v.budget)
	}
	return p.If(func(err error) bool { return !errors.Is(err, errRejected) })
}

// call is one request, which the limiter must have admitted.
func (v *service) call(ctx context.Context, id int, poisoned bool) error {
	defer v.running.Add(-1)
	if running := int(v.running.Add(1)); v.limits.Concurrent > 0 && running > v.limits.Concurrent {
		v.errorf("%d calls at once: %v", running, v)
	}
	v.checkPace()
	ill, takes := v.isIllFor(id), pick(v.simulation, 0, 0, v.tick, v.tick, 3*v.tick)
	if ill && v.illness == hanging {
		takes = v.healthyAt - v.now()
	}
	switch err := v.sleep(ctx, takes); {
	case err != nil:
		return err
	case ill && v.illness == hinting:
		return retry.After(v.down, v.ticks(5))
	case ill:
		return v.down
	case poisoned:
		return v.poison
	}
	return nil
}

func (v *service) isIllFor(id int) bool {
	switch now := v.now(); {
	case now >= v.healthyAt:
		return false
	case v.illness == flapping:
		return now/v.period%2 == 0
	case v.illness == partial:
		return id%3 != 0
	case v.illness == flaky:
		return v.intN(10) < 6
	}
	return true
}

// hasOneOutage reports whether a success proves that the service is healthy for good.
func (v *service) hasOneOutage() bool {
	return v.illness == refusing || v.illness == hanging || v.illness == hinting
}

// checkPace needs virtual time, on which a call begins at the instant of its turn.
func (v *service) checkPace() {
	if v.limits.PerSecond == 0 || !v.virtual {
		return
	}
	v.paceMu.Lock()
	defer v.paceMu.Unlock()
	now, interval := v.now(), time.Duration(float64(time.Second)/v.limits.PerSecond)
	v.rested = max(v.rested, now) + interval
	if v.rested-now > time.Duration(v.limits.Burst)*interval+v.tick/100 {
		v.errorf("calls come too fast: %v", v)
	}
}

// otherTraffic makes healthy calls until ctx ends. They would hide a wedge, so they are
// made only where poison could not give up without them.
func (v *service) otherTraffic(ctx context.Context) {
	for v.hasTraffic && v.sleep(ctx, 20*v.tick) == nil {
		_ = retry.Run(ctx, retry.Policy{}.WithBreaker(v.breaker), func(context.Context) error {
			if v.isIllFor(0) {
				return errDown
			}
			return nil
		})
	}
}

// audit checks that the guards have got back all that they lent.
func (v *service) audit(ctx context.Context) {
	for v.check != "" && v.sleep(ctx, 25*v.tick) == nil && v.checks.Load() > 0 {
		continue
	}
	if v.breaker != nil && v.breaker.IsOpen() {
		_ = v.sleep(ctx, 30*v.tick+time.Millisecond)
		err := retry.Run(ctx, retry.Policy{}.WithBreaker(v.breaker), func(context.Context) error { return nil })
		if err != nil || v.open.Load() {
			v.errorf("no probe closes the breaker after a cooldown (%v): %v", err, v)
		}
	}
	if v.limiter != nil {
		v.restoreLimit(ctx)
		v.takePlaces(ctx, max(v.limits.Concurrent, 1))
	}
	if v.countsToll {
		tokens := -1
		_ = retry.Run(ctx, retry.Forever().WithBackoff(backoff.Constant(0)).WithBudget(v.budget), func(context.Context) error {
			tokens++
			return errDown
		})
		if spent, most := ampleTokens-tokens, int(v.repeats.Load()); v.virtual && spent > most {
			v.errorf("%d tokens are gone, for %d retries and copies: %v", spent, most, v)
		}
	}
}

// restoreLimit makes enough calls to raise an adaptive limit to its most.
func (v *service) restoreLimit(ctx context.Context) {
	for range 10 {
		_ = v.inTurn(ctx, func() {})
	}
}

// inTurn calls f in an attempt of a stream, which waits whatever MaxWait is.
func (v *service) inTurn(ctx context.Context, f func()) error {
	attempt := observable.FromFunc(func(context.Context) (int, error) { f(); return 0, nil })
	_, err := retry.Stream(attempt, retry.Policy{}.WithLimiter(v.limiter)).First(ctx)
	return err
}

// takePlaces holds n places of the limiter at once.
func (v *service) takePlaces(ctx context.Context, n int) {
	// The attempt's own context would let the next share this place.
	if n > 0 && v.inTurn(ctx, func() { v.takePlaces(ctx, n-1) }) != nil {
		v.errorf("a place has not come back: %v", v)
	}
}
