package consumer_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/consumer/consumertest"
	"github.com/rebound-go/rebound/testutil"
)

var (
	runs     = flag.Int("runs", 100, "how many seeded runs the simulation makes")
	firstRun = flag.Int("first-run", 1, "the seed of the simulation's first run")
)

// TestSimulation draws a broker, options, messages and faults from each seed, and
// checks the promise of docs/brokers.md.
func TestSimulation(t *testing.T) { simulate(t, func(*world) {}) }

func simulate(t *testing.T, adjust func(*world)) {
	for seed := *firstRun; seed < *firstRun+*runs && !t.Failed(); seed++ {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			w := newWorld(t, h, seed)
			adjust(w)
			defer func() {
				if t.Failed() {
					t.Logf("repeat it with -first-run %d -runs 1: %+v", seed, w.plan)
					if w.chain != nil {
						t.Logf("%+v", w.chain.steps)
					}
				}
			}()
			w.play()
			w.recover()
			w.audit()
		})
	}
}

// plan is what one run is made of.
type plan struct {
	log                           bool
	partitions, members, keys     int
	workers, maxPending, maxBytes int
	ownKey                        bool
	maxDeliveries                 int
	wait                          time.Duration
	crashes, outages, rebalances  bool
	breaker, parking              bool
	batch                         int // 0 for Consume
	maxWait                       time.Duration
	knowsOutage, namesRows        bool
	killer                        bool // one message kills the process
}

func drawPlan(r *rand.Rand) plan {
	p := plan{
		log: r.IntN(2) == 0, partitions: 1 + r.IntN(4), members: 1 + r.IntN(3), keys: 1 + r.IntN(6),
		workers: 1 + r.IntN(4), maxPending: oneOf(r, 0, 1, 3, 8), maxBytes: oneOf(r, 0, 0, 1, 30),
		ownKey: r.IntN(2) == 0, wait: oneOf(r, 0, 100*time.Millisecond, 4*time.Second, time.Minute),
		crashes: r.IntN(3) > 0, outages: r.IntN(3) == 0, rebalances: r.IntN(3) > 0,
		breaker: r.IntN(2) == 0, parking: r.IntN(3) == 0, batch: oneOf(r, 0, 0, 0, 1, 4), maxWait: oneOf(r, time.Millisecond, time.Second),
		knowsOutage: r.IntN(2) == 0, namesRows: r.IntN(2) == 0,
	}
	if !p.log && r.IntN(4) == 0 {
		p.maxDeliveries = 100
	}
	if !p.log && r.IntN(3) == 0 {
		// A queue keeps order only in this case, which chance alone would seldom give.
		p.ownKey, p.members, p.crashes, p.outages, p.parking = true, 1, false, false, false
	}
	if !p.log && r.IntN(3) == 0 {
		// Enough lost leases use up any limit, so here only the killer costs them.
		p.maxDeliveries, p.killer = consumer.MinDeliveries, r.IntN(2) == 0
		p.crashes, p.outages, p.rebalances = false, false, false
	}
	return p
}

// isTight says whether messages can run out of deliveries. Such a run has many restarts,
// and a DeadLetter that fails for a while.
func (p plan) isTight() bool { return p.maxDeliveries == consumer.MinDeliveries }

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// keepsOrder says whether the manual promises each key's order.
func (p plan) keepsOrder() bool {
	return !p.parking && (p.log || p.ownKey && p.members == 1 && !p.crashes && !p.outages && !p.killer)
}

// mayRepeat says whether the manual allows a message to succeed twice.
func (p plan) mayRepeat() bool {
	return p.crashes || p.killer || p.outages || !p.log && p.rebalances
}

// order is the story of one message.
type order struct {
	key, value    string
	previous      *order // of its key
	poison, flaky bool
	kills         bool
	failures      int // that it has still to meet
	takes         time.Duration

	succeeded, buried int
	running           *process
	metOutage         bool
	ran, condemned    bool
}

func (o *order) finished() bool { return o == nil || o.succeeded+o.buried > 0 }

type process struct {
	sub     *observable.Subscription
	stop    func()
	crash   func()
	crashed bool
	ending  bool
}

type world struct {
	plan
	t         *testing.T
	h         *testutil.Harness
	rand      *rand.Rand
	broker    *consumertest.Broker[string]
	down      bool
	processes []*process

	monitor retry.Monitor
	chain   *chain // nil unless the members are flows

	mu             sync.Mutex
	serviceDown    bool
	lettersDown    bool
	serviceOutages int
	orders         map[string]*order
	last           map[string]*order
}

func newWorld(t *testing.T, h *testutil.Harness, seed int) *world {
	r := rand.New(rand.NewPCG(uint64(seed), 0))
	w := &world{plan: drawPlan(r), t: t, h: h, rand: r, orders: map[string]*order{}, last: map[string]*order{}}
	const timeout = 6 * time.Second
	w.broker = consumertest.NewQueue[string](consumertest.QueueOptions{Timeout: timeout, MaxDeliveries: w.maxDeliveries})
	if w.log {
		w.broker = consumertest.NewLog[string](consumertest.LogOptions{Timeout: timeout, Partitions: w.partitions})
	}
	return w
}

func (w *world) play() {
	for range 10 + w.rand.IntN(20) {
		w.fill()
		if w.isTight() {
			w.squeeze()
			continue
		}
		p := oneOf(w.rand, w.processes...)
		switch w.rand.IntN(11) {
		case 0:
			p.ending = true
			p.stop()
		case 1:
			p.ending = true
			p.sub.Cancel()
		case 2, 3:
			w.crash(p)
		case 4, 5:
			if w.rebalances {
				w.broker.Rebalance()
			}
		case 6:
			w.down = w.outages && !w.down
			w.broker.SetDown(w.down)
		case 7:
			w.setServiceDown(w.breaker && !w.serviceDown)
		default:
			w.publish(1 + w.rand.IntN(8))
		}
		w.h.Advance(oneOf(w.rand, 0, time.Millisecond, 50*time.Millisecond, 700*time.Millisecond, 4*time.Second))
	}
}

// squeeze is a step of a tight run.
func (w *world) squeeze() {
	switch w.rand.IntN(8) {
	case 0:
		w.setLettersDown(!w.lettersDown)
	case 1:
		w.setServiceDown(w.breaker)
	case 2, 3:
		w.publish(1 + w.rand.IntN(8))
	}
	w.h.Advance(oneOf(w.rand, 700*time.Millisecond, 4*time.Second, 20*time.Second))
	for _, p := range w.processes {
		p.ending = true
		if w.lettersDown || w.rand.IntN(2) == 0 {
			p.stop()
		} else {
			p.sub.Cancel()
		}
	}
	w.h.Advance(oneOf(w.rand, 0, 7*time.Second))
}

func (w *world) setLettersDown(down bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lettersDown = down
}

func (w *world) setServiceDown(down bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.serviceDown = down
	if down {
		w.serviceOutages++
	}
}

func (w *world) crash(p *process) {
	if w.crashes {
		w.mu.Lock()
		defer w.mu.Unlock()
		p.ending, p.crashed = true, true
		p.crash()
	}
}

func (w *world) publish(n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for range n {
		key, value := fmt.Sprint("key", w.rand.IntN(w.keys)), fmt.Sprint("order", len(w.orders))
		o := &order{
			key: key, value: value, previous: w.last[key], poison: w.rand.IntN(12) == 0, failures: oneOf(w.rand, 0, 0, 0, 1, 2),
			takes: oneOf(w.rand, 0, 0, 50*time.Millisecond, 700*time.Millisecond),
		}
		o.flaky, o.kills = o.failures > 0, w.killer && len(w.orders) == 2
		o.poison = o.poison || o.kills
		w.orders[value], w.last[key] = o, o
		w.broker.Publish(key, value)
	}
}

// fill starts a process in the place of each that has ended.
func (w *world) fill() {
	var alive []*process
	for _, p := range w.processes {
		select {
		case <-p.sub.Done():
			require.True(w.t, p.ending || errors.Is(p.sub.Err(), errLettersDown), "a consumer ended by itself: %v", p.sub.Err())
		default:
			alive = append(alive, p)
		}
	}
	for len(alive) < w.members {
		alive = append(alive, w.start())
	}
	w.processes = alive
}

func (w *world) start() *process {
	stop := make(chan struct{})
	ctx, crash := consumertest.WithCrash(w.h.Context())
	p := &process{stop: sync.OnceFunc(func() { close(stop) }), crash: crash}
	opts := options{Workers: w.workers, MaxPending: w.maxPending, MaxBytes: w.maxBytes, Stop: stop, DeadLetter: w.bury, Monitor: &w.monitor}
	if w.ownKey {
		opts.Key = byKey
	}
	if w.parking {
		opts.Parking, opts.ParkAfter = w.broker.Parking(), 2*time.Second
	}
	if w.chain != nil {
		p.sub = w.flowOf(p, opts, w.policy).Subscribe(ctx, func(struct{}) {})
		return p
	}
	policy := w.policy()
	results := consumer.Consume(w.broker.Source(), policy, opts, func(ctx context.Context, m message) (struct{}, error) {
		return struct{}{}, w.call(ctx, p, m)[0]
	})
	if w.batch > 0 {
		results = consumer.ConsumeBatch(w.broker.Source(), policy, opts, w.batch, w.maxWait, func(ctx context.Context, batch []message) error {
			return w.batchError(w.call(ctx, p, batch...))
		})
	}
	p.sub = results.Subscribe(ctx, func(retry.Result[message, struct{}]) {})
	return p
}

func (w *world) policy() retry.Policy {
	policy := retry.MaxRetries(2).WithBackoff(backoff.Constant(w.wait))
	if w.breaker {
		policy = policy.WithBreaker(retry.NewBreaker(retry.BreakerOptions{IsOutage: w.isOutage()}))
	}
	return policy
}

func (w *world) batchError(failures retry.BatchError) error {
	if len(failures) == 0 {
		return nil
	} else if w.namesRows {
		return failures
	}
	return failures[slices.Min(slices.Collect(maps.Keys(failures)))]
}

var (
	errOutage      = errors.New("the service is down")
	errLettersDown = errors.New("the dead letters' store is down")
)

func (w *world) isOutage() func(error) bool {
	if !w.knowsOutage {
		return nil
	}
	return func(err error) bool { return errors.Is(err, errOutage) }
}

// call is the service. Unless it names the rows that fail, they fail the whole batch.
func (w *world) call(ctx context.Context, p *process, batch ...message) retry.BatchError {
	work(ctx, w.enter(p, batch))
	w.mu.Lock()
	defer w.mu.Unlock()
	failures := retry.BatchError{}
	for i, m := range batch {
		o := w.orders[m.Value]
		if o.running == p {
			o.running = nil
		}
		if o.kills && o.failures == 0 {
			p.ending, p.crashed = true, true
			p.crash()
		}
		switch {
		case p.crashed || w.serviceDown:
			failures[i], o.metOutage = errOutage, o.metOutage || w.serviceDown
		case o.poison && !o.kills:
			failures[i] = errService
		case o.failures > 0:
			o.failures--
			failures[i] = errService
		}
	}
	for i, m := range batch {
		if len(failures) == 0 || w.namesRows && failures[i] == nil {
			w.orders[m.Value].succeeded++
		}
	}
	return failures
}

// enter checks that the messages may run now, and returns how long they take.
func (w *world) enter(p *process, batch []message) (takes time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if p.crashed {
		return 0
	}
	for _, m := range batch {
		o := w.orders[m.Value]
		if w.keepsOrder() {
			assert.True(w.t, o.previous.finished(), "%s began before the one ahead of it in %s was finished", m.Value, o.key)
		}
		// A parked copy may run beside an original that has come again.
		if other := o.running; other != nil && !other.crashed && !w.parking {
			assert.False(w.t, w.log || other == p, "%s runs twice at once", m.Value)
		}
		assert.False(w.t, w.broker.Parking().Progress(m).Due.After(time.Now()), "%s runs before it is due", m.Value)
		o.running, o.ran, takes = p, true, max(takes, o.takes)
	}
	return takes
}

func (w *world) bury(ctx context.Context, m message, failure error) error {
	w.mu.Lock()
	down := w.lettersDown
	w.mu.Unlock()
	if down {
		return errLettersDown
	}
	err := w.broker.DeadLetter(ctx, m, failure)
	w.mu.Lock()
	defer w.mu.Unlock()
	if err == nil {
		o := w.orders[m.Value]
		o.buried++
		o.condemned = errors.Is(failure, consumer.ErrDeliveries)
	}
	return err
}

// recover ends the faults, and lets the members finish what is left.
func (w *world) recover() {
	w.broker.SetDown(false)
	w.setServiceDown(false)
	w.setLettersDown(false)
	pause := time.Second
	for deadline := w.h.Elapsed() + 12*time.Hour; len(w.broker.Unfinished()) > 0; w.h.Advance(pause) {
		pause = min(2*pause, time.Minute)
		require.Less(w.t, w.h.Elapsed(), deadline, "wedged, with these left: %v", w.broker.Unfinished())
		w.fill()
	}
	for _, p := range w.processes {
		p.stop()
		<-p.sub.Done()
		if !p.ending {
			assert.NoError(w.t, p.sub.Err())
		}
	}
}

// mayBuryHealthy says whether the manual allows a message that is no poison to give up.
// A success between two of its failures is evidence against it, and a breaker that has
// to guess runs out of Patience.
func (w *world) mayBuryHealthy(o *order) bool {
	if w.breaker && !w.knowsOutage {
		return !o.poison && (o.flaky || o.metOutage)
	}
	return !o.poison && o.metOutage && (o.flaky || w.serviceOutages > 1)
}

func (w *world) audit() {
	now := w.monitor.Snapshot()
	if errors.Is(now.SourceErr, errLettersDown) {
		now.SourceErr = nil // It has ended a member, and no other has started since.
	}
	assert.Equal(w.t, retry.Snapshot{Succeeded: now.Succeeded, GaveUp: now.GaveUp, Retries: now.Retries, Parked: now.Parked}, now, "the gauges")
	if w.chain != nil {
		w.auditFlow()
		return
	}
	for value, o := range w.orders {
		assert.True(w.t, o.finished(), "%s is lost", value)
		if o.condemned && w.members == 1 {
			assert.True(w.t, o.ran, "%s was condemned, and never ran", value)
		}
		if !o.condemned && !w.mayBuryHealthy(o) {
			assert.Equal(w.t, o.poison, o.buried > 0, "whether %s is a dead letter", value)
		}
		if !w.mayRepeat() {
			assert.Equal(w.t, 1, o.succeeded+o.buried, "how often %s was finished", value)
		}
	}
}
