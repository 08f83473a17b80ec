package contract

import (
	"context"
	"errors"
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

	"github.com/rebound-go/rebound/internal/audit"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/internal/virtual"
	"github.com/rebound-go/rebound/observable"
	op "github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

var (
	virtualPipelines = flag.Int("pipelines", 1000, "random pipelines to run on virtual time, each under two orders")
	realPipelines    = flag.Int("real-pipelines", 500, "random pipelines to run on the real clock, for each GOMAXPROCS")
	firstPipeline    = flag.Int("first-pipeline", 0, "the seed of the first random pipeline")
)

func TestSimulation(t *testing.T) {
	for seed := *firstPipeline; seed < *firstPipeline+*virtualPipelines && !t.Failed(); seed++ {
		t.Run(fmt.Sprint("pipeline=", seed), func(t *testing.T) {
			testutil.Explore(t, 2, func(t *testing.T, h *testutil.Harness) {
				simulate(h.Context(), t, seed, time.Second)
				h.Advance(0)
				assert.Empty(t, sched.From(h.Context()).(*virtual.Scheduler).Timers(), "timers are still set")
			})
		})
	}
}

func TestSimulationOnTheRealClock(t *testing.T) {
	defer goleak.VerifyNone(t)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, procs := range []int{1, 8} {
		runtime.GOMAXPROCS(procs)
		var next atomic.Int64
		var runners sync.WaitGroup
		for range 32 {
			runners.Go(func() {
				for i := int(next.Add(1)); i <= *realPipelines && !t.Failed(); i = int(next.Add(1)) {
					seed := *firstPipeline + i - 1
					hang := time.AfterFunc(5*time.Minute, func() { panic(fmt.Sprintf("pipeline %d hangs", seed)) })
					simulate(context.Background(), t, seed, 20*time.Microsecond)
					hang.Stop()
				}
			})
		}
		runners.Wait()
	}
}

// simulation is one random pipeline, and what goes wrong while it runs. Every
// source is finite, so one that is not cancelled must end by itself.
type simulation struct {
	t       *testing.T
	rand    *rand.Rand
	tick    time.Duration
	all     audit.Activity
	calls   atomic.Int64
	panicAt int64
	crashed atomic.Bool
	ended   atomic.Bool
}

// plan builds a part of the pipeline, whose work counts toward an activity.
type plan func(*audit.Activity) stream

func simulate(ctx context.Context, t *testing.T, seed int, tick time.Duration) {
	s := &simulation{t: t, rand: rand.New(rand.NewPCG(uint64(seed), 0)), tick: tick}
	if seed%2 == 1 {
		s.conserve(ctx, seed)
		return
	}
	if s.rand.IntN(5) == 0 {
		s.panicAt = 1 + s.rand.Int64N(20)
	}
	pipeline := op.Take(s.draw(1+s.rand.IntN(5), true)(&s.all), 500)
	if s.rand.IntN(3) == 0 {
		pipeline = op.DrainOn(pipeline, observable.Timer(s.ticks(20)))
	}
	if s.rand.IntN(4) == 0 {
		pipeline = op.Buffer(pipeline, 1+s.rand.IntN(80))
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if s.rand.IntN(3) == 0 {
		defer sched.From(ctx).AfterFunc(s.ticks(20), cancel).Stop()
	}
	err := s.consume(ctx, pipeline)
	s.ended.Store(true)

	assert.Zero(t, s.all.Count(), "pipeline %d: work is still running after its end", seed)
	switch {
	case fault.IsPanic(err):
		assert.True(t, s.crashed.Load(), "pipeline %d: %v", seed, err)
	case errors.Is(err, context.Canceled):
		assert.Error(t, ctx.Err(), "pipeline %d", seed)
	case err != nil:
		expected := false
		for _, known := range []error{audit.ErrSource, errFlaky, op.ErrTimeout, retry.ErrExhausted} {
			expected = expected || errors.Is(err, known)
		}
		assert.True(t, expected, "pipeline %d ended with %v", seed, err)
	}
}

func (s *simulation) consume(ctx context.Context, pipeline stream) error {
	switch s.rand.IntN(4) {
	case 3:
		_, err := pipeline.ToSlice(ctx)
		return err
	case 0:
		sub := pipeline.Subscribe(ctx, func(int) { s.callback() })
		<-sub.Done()
		return sub.Err()
	case 1:
		left := 1 + s.rand.IntN(20)
		for _, err := range pipeline.All(ctx) {
			if left--; err != nil || left == 0 {
				return err
			}
		}
		return nil
	}
	return pipeline.ForEach(ctx, func(int) error {
		if s.rand.IntN(4) == 0 {
			sleep(ctx, s.ticks(10))
		}
		return nil
	})
}

func (s *simulation) ticks(most int) time.Duration {
	return time.Duration(s.rand.IntN(most+1)) * s.tick
}

func (s *simulation) callback() {
	if s.ended.Load() {
		s.t.Error("user code ran after the end")
	}
	if s.calls.Add(1) == s.panicAt {
		s.crashed.Store(true)
		panic("planned")
	}
}

// draw makes all its random choices now, so that they do not depend on timing.
// Only the main line of a pipeline may have a long source.
func (s *simulation) draw(depth int, mainLine bool) plan {
	if depth == 0 {
		return s.drawSource(mainLine)
	}
	e := catalogue[s.rand.IntN(len(catalogue))]
	src, other := s.draw(depth-1, mainLine), s.draw(s.rand.IntN(min(depth, 2)), false)
	duration := s.ticks(3)
	return func(a *audit.Activity) stream {
		return audited(s.t, e, kit{
			tick: s.tick, callback: s.callback,
			other: func() stream { return stream(audit.Probe(s.t, a, audit.Stream(other(a)))) },
			block: func(ctx context.Context) error { return s.work(ctx, a, duration) },
		}, a, src)
	}
}

// work takes a while, and longer still to leave when it is cancelled.
func (s *simulation) work(ctx context.Context, a *audit.Activity, d time.Duration) error {
	defer a.Begin()()
	s.callback()
	if sleep(ctx, d); ctx.Err() != nil {
		sleep(context.WithoutCancel(ctx), d)
	}
	return ctx.Err()
}

func (s *simulation) drawSource(mayBeLong bool) plan {
	n, d, kind := s.rand.IntN(6), s.ticks(4), s.rand.IntN(12)
	if mayBeLong && s.rand.IntN(12) == 0 {
		n, d = 300, 0
	}
	end := observable.Empty[int]()
	if s.rand.IntN(4) == 0 {
		end = observable.Fail[int](audit.ErrSource)
	}
	return func(a *audit.Activity) stream { return op.Concat(s.source(kind, a, n, d), end) }
}

func (s *simulation) source(kind int, a *audit.Activity, n int, d time.Duration) stream {
	flaky := func(ctx context.Context) (int, error) {
		if err := s.work(ctx, a, d); err != nil || retry.AttemptFrom(ctx).Number > n {
			return n, err
		}
		return 0, audit.ErrSource
	}
	policy := retry.MaxRetries(2).WithBackoff(kit{tick: s.tick, callback: func() {}}.delay).WithAttemptTimeout(3 * s.tick)
	produce := func(ctx context.Context, emit func(int) error) error {
		defer a.Begin()()
		for v := range n {
			if err := errors.Join(s.work(ctx, a, d), emit(v)); err != nil {
				return err
			}
		}
		return nil
	}
	switch kind {
	case 0:
		return op.Take(observable.Interval(d+s.tick), n)
	case 1:
		return observable.Create(func(ctx context.Context, emit func(int) error) error {
			if err := produce(ctx, emit); ctx.Err() == nil {
				return err
			}
			return nil
		})
	case 9:
		return observable.Generate(produce)
	case 2:
		return observable.FromFunc(flaky)
	case 3:
		return observable.FromFunc(func(ctx context.Context) (int, error) { return retry.Do(ctx, policy, flaky) })
	case 4:
		return observable.FromFunc(func(ctx context.Context) (int, error) {
			future := retry.Async(ctx, policy, flaky)
			defer func() { <-future.Done() }()
			return future.Observable().First(ctx)
		})
	case 7:
		return observable.Unfold(0, func(ctx context.Context, v int) (int, int, bool, error) {
			return v, v + 1, v < n, s.work(ctx, a, d)
		})
	case 8:
		// The resource counts as activity, so one that is not released shows as a leak.
		return observable.Using(func(ctx context.Context) (func(), error) {
			_ = s.work(ctx, a, d)
			return a.Begin(), nil
		}, func(func()) stream { return s.source(1, a, n, d) }, func(release func()) { release() })
	case 6:
		return observable.FromSeq(func(yield func(int) bool) {
			defer a.Begin()()
			for v := 0; v < n && yield(v); v++ {
				s.callback()
			}
		})
	case 5:
		return observable.Defer(func() stream {
			ch := make(chan int, n%3)
			sender := observable.Create(func(ctx context.Context, _ func(int) error) error {
				defer close(ch)
				for v := 0; v < n && s.work(ctx, a, d) == nil; v++ {
					select {
					case ch <- v:
					case <-ctx.Done():
					}
				}
				return nil
			})
			return op.Merge(observable.FromChan(ch), sender)
		})
	}
	return observable.Range(0, n)
}
