package guards

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.uber.org/goleak"

	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/internal/virtual"
	"github.com/rebound-go/rebound/testutil"
)

var (
	virtualRuns = flag.Int("runs", 1000, "simulations on virtual time; -short makes a tenth of them")
	realRuns    = flag.Int("real-runs", 100, "simulations on the real clock, for each GOMAXPROCS")
	firstRun    = flag.Int("first-run", 0, "the seed of the first simulation")
)

func TestSimulation(t *testing.T) {
	runs := *virtualRuns
	if testing.Short() {
		runs /= 10
	}
	for seed := *firstRun; seed < *firstRun+runs && !t.Failed(); seed++ {
		t.Run(fmt.Sprint("run=", seed), func(t *testing.T) {
			testutil.Explore(t, 1, func(t *testing.T, h *testutil.Harness) {
				simulate(h.Context(), t, seed, time.Second)
				h.Advance(0)
				assert.Empty(t, sched.From(h.Context()).(*virtual.Scheduler).Timers(), "timers are still set")
			})
		})
	}
}

func TestSimulationOnTheRealClock(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits on the real clock")
	}
	defer goleak.VerifyNone(t)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, procs := range []int{1, 8} {
		runtime.GOMAXPROCS(procs)
		var next atomic.Int64
		var runners sync.WaitGroup
		for range 32 {
			runners.Go(func() {
				for i := int(next.Add(1)); i <= *realRuns && !t.Failed(); i = int(next.Add(1)) {
					simulate(context.Background(), t, *firstRun+i-1, 200*time.Microsecond)
				}
			})
		}
		runners.Wait()
	}
}

// simulation is a few services with their guards, and the clients that share them.
// Every service becomes healthy in the end, and then all work must end.
type simulation struct {
	t       *testing.T
	seed    int
	tick    time.Duration
	clock   sched.Scheduler
	virtual bool
	began   time.Time
	// services[0] is the one for work that PolicyFor does not send elsewhere.
	services []*service

	mu     sync.Mutex
	random *rand.Rand
	pieces int // of work, so far
}

// wedgedAfter is far more ticks than the slowest work needs.
const wedgedAfter = 300_000

func simulate(ctx context.Context, t *testing.T, seed int, tick time.Duration) {
	s := &simulation{t: t, seed: seed, tick: tick, clock: sched.From(ctx), began: time.Now(), random: rand.New(rand.NewPCG(uint64(seed), 1))}
	_, s.virtual = s.clock.(*virtual.Scheduler)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var clients, background sync.WaitGroup
	for range 1 + s.intN(2) {
		s.services = append(s.services, newService(s))
	}
	var all []*client
	for range 1 + s.intN(5) {
		all = append(all, newClient(s))
	}
	defer s.clock.AfterFunc(wedgedAfter*tick, func() {
		s.errorf("wedged")
		for _, c := range all {
			t.Logf("%v", c)
		}
		cancel()
	}).Stop()

	traffic, stopTraffic := context.WithCancel(ctx)
	for _, v := range s.services {
		s.after(&background, 0, func() { v.otherTraffic(traffic) })
		s.after(&background, 0, func() { v.pauseOnce(traffic) })
	}
	for _, c := range all {
		s.after(&clients, s.ticks(30), func() { c.run(ctx) })
	}
	clients.Wait()
	stopTraffic()
	background.Wait()
	for _, v := range s.services {
		v.audit(ctx)
	}
}

// after runs f on a goroutine of the clock's, so that a seed gives the same order each time.
func (s *simulation) after(group *sync.WaitGroup, d time.Duration, f func()) {
	group.Add(1)
	s.clock.AfterFunc(d, func() {
		defer group.Done()
		f()
	})
}

func (s *simulation) errorf(format string, args ...any) {
	s.t.Helper()
	s.t.Errorf("run %d, at %v: %s", s.seed, s.now(), fmt.Sprintf(format, args...))
}

func (s *simulation) now() time.Duration { return time.Since(s.began) }

func (s *simulation) sleep(ctx context.Context, d time.Duration) error {
	sched.Sleep(ctx, s.clock, d)
	return ctx.Err()
}

func (s *simulation) intN(n int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.random.IntN(n)
}

func (s *simulation) oneIn(n int) bool { return s.intN(n) == 0 }

// ticks returns less than n whole ticks, so that many events fall on one instant.
func (s *simulation) ticks(n int) time.Duration { return time.Duration(s.intN(n)) * s.tick }

func pick[T any](s *simulation, choices ...T) T { return choices[s.intN(len(choices))] }
