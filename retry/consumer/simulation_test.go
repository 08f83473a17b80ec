package consumer_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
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
func TestSimulation(t *testing.T) {
	for seed := *firstRun; seed < *firstRun+*runs && !t.Failed(); seed++ {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			w := newWorld(t, h, seed)
			defer func() {
				if t.Failed() {
					t.Logf("repeat it with -first-run %d -runs 1: %+v", seed, w.plan)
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
}

func drawPlan(r *rand.Rand) plan {
	p := plan{
		log: r.IntN(2) == 0, partitions: 1 + r.IntN(4), members: 1 + r.IntN(3), keys: 1 + r.IntN(6),
		workers: 1 + r.IntN(4), maxPending: oneOf(r, 0, 1, 3, 8), maxBytes: oneOf(r, 0, 0, 1, 30),
		ownKey: r.IntN(2) == 0, wait: oneOf(r, 0, 100*time.Millisecond, 4*time.Second),
		crashes: r.IntN(3) > 0, outages: r.IntN(3) == 0, rebalances: r.IntN(3) > 0,
	}
	if !p.log && r.IntN(4) == 0 {
		p.maxDeliveries = 100
	}
	if !p.log && r.IntN(3) == 0 {
		// A queue keeps order only in this case, which chance alone would seldom give.
		p.ownKey, p.members, p.crashes, p.outages = true, 1, false, false
	}
	return p
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// keepsOrder says whether the manual promises each key's order.
func (p plan) keepsOrder() bool {
	return p.log || p.ownKey && p.members == 1 && !p.crashes && !p.outages
}

// mayRepeat says whether the manual allows a message to succeed twice.
func (p plan) mayRepeat() bool {
	return p.crashes || p.outages || p.log && p.ownKey || !p.log && p.rebalances
}

// order is the story of one message.
type order struct {
	key      string
	previous *order // of its key
	poison   bool
	failures int // that it has still to meet
	takes    time.Duration

	succeeded, buried int
	running           *process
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

	mu     sync.Mutex
	orders map[string]*order
	last   map[string]*order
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
		p := oneOf(w.rand, w.processes...)
		switch w.rand.IntN(10) {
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
		default:
			w.publish(1 + w.rand.IntN(8))
		}
		w.h.Advance(oneOf(w.rand, 0, time.Millisecond, 50*time.Millisecond, 700*time.Millisecond, 4*time.Second))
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
			key: key, previous: w.last[key], poison: w.rand.IntN(12) == 0, failures: oneOf(w.rand, 0, 0, 0, 1, 2),
			takes: oneOf(w.rand, 0, 0, 50*time.Millisecond, 700*time.Millisecond),
		}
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
			require.True(w.t, p.ending, "a consumer ended by itself: %v", p.sub.Err())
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
	opts := options{Workers: w.workers, MaxPending: w.maxPending, MaxBytes: w.maxBytes, Stop: stop, DeadLetter: w.bury}
	if w.ownKey {
		opts.Key = byKey
	}
	policy := retry.MaxRetries(2).WithBackoff(backoff.Constant(w.wait))
	p.sub = consumer.Consume(w.broker.Source(), policy, opts, func(ctx context.Context, m message) (int, error) {
		return 0, w.handle(ctx, p, m)
	}).Subscribe(ctx, func(result) {})
	return p
}

func (w *world) handle(ctx context.Context, p *process, m message) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	o := w.orders[m.Value]
	if p.crashed {
		return errService
	}
	if w.keepsOrder() {
		assert.True(w.t, o.previous.finished(), "%s began before the one ahead of it in %s was finished", m.Value, o.key)
	}
	if other := o.running; other != nil && !other.crashed {
		assert.False(w.t, w.log || other == p, "%s runs twice at once", m.Value)
	}

	o.running = p
	w.mu.Unlock()
	work(ctx, o.takes)
	w.mu.Lock()
	if o.running == p {
		o.running = nil
	}

	switch {
	case p.crashed || o.poison:
		return errService
	case o.failures > 0:
		o.failures--
		return errService
	}
	o.succeeded++
	return nil
}

func (w *world) bury(ctx context.Context, m message, failure error) error {
	err := w.broker.DeadLetter(ctx, m, failure)
	w.mu.Lock()
	defer w.mu.Unlock()
	if err == nil {
		w.orders[m.Value].buried++
	}
	return err
}

// recover ends the faults, and lets the members finish what is left.
func (w *world) recover() {
	w.broker.SetDown(false)
	for deadline := w.h.Elapsed() + 2*time.Hour; len(w.broker.Unfinished()) > 0; w.h.Advance(2 * time.Second) {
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

func (w *world) audit() {
	for value, o := range w.orders {
		assert.True(w.t, o.finished(), "%s is lost", value)
		assert.Equal(w.t, o.poison, o.buried > 0, "whether %s is a dead letter", value)
		if !w.mayRepeat() {
			assert.Equal(w.t, 1, o.succeeded+o.buried, "how often %s was finished", value)
		}
	}
}
