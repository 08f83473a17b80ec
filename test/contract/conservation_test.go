package contract

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/observable"
	op "github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
)

// ledger checks the law of accepted values from end to end: each value that a source
// has accepted is delivered once, or dropped by a stage that says so. Its pipelines
// have no cancellation, no panic, and no error behind a stage that holds values.
type ledger struct {
	*simulation
	ctx      context.Context // of the senders
	senders  sync.WaitGroup
	stopping atomic.Bool
	cutShort atomic.Bool // the drain has ended an inner Create before its value
	lastID   atomic.Int64
	keepers  []stream // channels under a retry, which may keep a value for the next attempt

	mu       sync.Mutex
	accepted map[int]bool
	seen     map[int]int
}

func (l *ledger) accept(v int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.accepted[v] = true
}

func (l *ledger) account(v int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.seen[v]++
}

func (l *ledger) newValue() int { return int(l.lastID.Add(1)) }

func (s *simulation) conserve(ctx context.Context, seed int) {
	senders, dismiss := context.WithCancel(ctx)
	l := &ledger{simulation: s, ctx: senders, accepted: map[int]bool{}, seen: map[int]int{}}
	pipeline, stop := l.drawLossless(s.rand.IntN(5)), make(chan struct{})
	var err error
	if s.rand.IntN(5) == 0 {
		err = l.consumeInTwo(ctx, pipeline, stop)
	} else {
		err = l.consumeAll(ctx, pipeline, stop)
	}
	<-stop
	dismiss()
	l.senders.Wait()
	for _, keeper := range l.keepers {
		_, _ = op.Tap(keeper, l.account).ToSlice(ctx)
	}

	if l.cutShort.Load() {
		assert.ErrorContains(s.t, err, "Generate", "pipeline %d", seed)
	} else {
		assert.NoError(s.t, err, "pipeline %d", seed)
	}
	assert.Zero(s.t, s.all.Count(), "pipeline %d: work is still running after its end", seed)
	for _, v := range slices.Sorted(maps.Keys(l.accepted)) {
		if !assert.Equal(s.t, 1, l.seen[v], "pipeline %d: the deliveries of accepted value %d", seed, v) {
			return
		}
	}
}

func (l *ledger) drainOn(stop chan struct{}, pipeline stream) stream {
	if l.rand.IntN(2) == 0 {
		return op.DrainOn(pipeline, observable.FromChan(stop))
	}
	return l.kit().each(pipeline, l.kit().policy(), retry.EachOptions[int]{Workers: 2, MaxPending: 1 + l.rand.IntN(8), Stop: stop})
}

func (l *ledger) closeSoon(ctx context.Context, stop chan struct{}) {
	stopNow := func() {
		l.stopping.Store(true)
		close(stop)
	}
	if l.rand.IntN(20) == 0 {
		stopNow()
	} else {
		sched.From(ctx).AfterFunc(l.ticks(20), stopNow)
	}
}

func (l *ledger) consumeAll(ctx context.Context, pipeline stream, stop chan struct{}) error {
	pipeline = l.drainOn(stop, pipeline)
	l.closeSoon(ctx, stop)
	if l.rand.IntN(4) == 0 {
		pipeline = op.Buffer(pipeline, 1+l.rand.IntN(80))
	}
	slowness := l.rand.IntN(3)
	if slowness == 0 {
		_, err := op.Tap(pipeline, l.account).ToSlice(ctx)
		return err
	}
	return pipeline.ForEach(ctx, func(v int) error {
		l.account(v)
		sleep(ctx, l.ticks(2*slowness-2))
		return nil
	})
}

// consumeInTwo deals the values out to two subscriptions that one channel drains. Each keeps
// its queue busy for a while with every value.
func (l *ledger) consumeInTwo(ctx context.Context, pipeline stream, stop chan struct{}) (err error) {
	shared := op.ShareAfter(pipeline, 2)
	var subs []*observable.Subscription
	for _, mine := range []func(int) bool{isEven, isOdd} {
		part, busy := op.Filter(shared, mine), l.ticks(4)
		if l.rand.IntN(3) == 0 {
			part = op.Share(part)
		}
		subs = append(subs, l.drainOn(stop, part).Subscribe(ctx, func(v int) {
			l.account(v)
			sleep(ctx, busy)
		}))
	}
	l.closeSoon(ctx, stop)
	for _, sub := range subs {
		<-sub.Done()
		err = errors.Join(err, sub.Err())
	}
	return err
}

func (l *ledger) kit() kit {
	d := l.ticks(2)
	return kit{tick: l.tick, callback: l.callback, block: func(ctx context.Context) error { return l.work(ctx, &l.all, d) }}
}

// lossless has the entries that pass on each value unchanged.
var lossless = sync.OnceValue(func() []entry {
	return slices.DeleteFunc(slices.Clone(catalogue), func(e entry) bool {
		return e.holds == 0 || e.name == "Scan" || e.name == "KeepLatest" || e.name == "DrainOn"
	})
})

func isEven(v int) bool { return v%2 == 0 }
func isOdd(v int) bool  { return !isEven(v) }

func (l *ledger) drawLossless(depth int) stream {
	if depth == 0 {
		return l.drawFeed()
	}
	src, k, e := l.drawLossless(depth-1), l.kit(), lossless()[l.rand.IntN(len(lossless()))]
	switch l.rand.IntN(17) {
	case 10:
		return op.ConcatMap(src, func(v int) stream {
			return observable.Create(func(ctx context.Context, emit func(int) error) error {
				_ = k.block(ctx)
				err := emit(v)
				if err != nil {
					l.cutShort.Store(true)
					l.account(v)
				}
				return err
			})
		})
	case 8, 9:
		shareLate := l.drawLateShare(k)
		return op.GroupBy(src, 3, func(v int) int { return v % 3 }, func(_ int, g stream) stream { return shareLate(g) })
	case 6:
		shared := op.Share(src)
		return op.TakeUntil(shared, op.Filter(shared, func(v int) bool { return v < 0 }))
	case 7:
		shared := op.Share(src)
		return op.Merge(op.Filter(shared, isEven), op.Share(op.Share(op.Filter(shared, isOdd))))
	case 0:
		return op.Merge(src, l.drawLossless(depth-1))
	case 1:
		return op.Race(observable.Never[int](), src)
	case 2:
		return op.KeepLatest(src, 2, l.account)
	case 3:
		return op.Flatten(op.Reduce(src, nil, func(all []int, v int) []int { return append(all, v) }))
	case 4:
		return op.GroupBy(src, 3, func(v int) int { return v % 3 }, func(_ int, g stream) stream { return e.apply(k, g) })
	case 5:
		return op.MergeMap(src, 2, func(v int) stream {
			return retry.Stream(observable.FromFunc(func(ctx context.Context) (int, error) {
				if err := k.block(ctx); err != nil || retry.AttemptFrom(ctx).Number < 3 {
					return 0, errFlaky
				}
				return v, nil
			}), k.policy())
		})
	}
	return e.apply(k, src)
}

// drawLateShare returns a stage that shares a group, and subscribes to the group or to the
// Share only after a while.
func (l *ledger) drawLateShare(k kit) func(stream) stream {
	wait := observable.Timer(l.ticks(12))
	later := func(src stream) stream { return op.ConcatMap(wait, func(time.Time) stream { return src }) }
	behind := func(src stream) stream { return op.Concat(later(observable.Empty[int]()), src) }
	delays := []func(stream) stream{later, behind, k.using}
	late := delays[l.rand.IntN(len(delays))]
	stages := []func(stream) stream{
		func(g stream) stream { return op.Share(late(g)) },
		func(g stream) stream { return late(op.Share(g)) },
		func(g stream) stream { return op.Share(late(op.ShareReplay(late(g), 2))) },
		func(g stream) stream { return k.branches(op.Share(late(g))) },
		func(g stream) stream {
			shared := op.ShareAfter(g, 2)
			return op.Merge(op.Filter(shared, isEven), late(op.Filter(shared, isOdd)))
		},
	}
	return stages[l.rand.IntN(len(stages))]
}

// drawFeed returns a source that goes on until it is drained, or has given a few hundred values.
func (l *ledger) drawFeed() stream {
	n, gap := 20, l.ticks(3)
	if l.rand.IntN(12) == 0 {
		n, gap = 150, 0
	}
	send := func(ctx context.Context, offer func(int) bool) {
		for range n {
			if gap > 0 {
				sleep(ctx, gap)
			}
			v := l.newValue()
			if !offer(v) {
				return
			}
			l.accept(v)
		}
	}
	switch l.rand.IntN(8) {
	case 0:
		return observable.Create(func(ctx context.Context, emit func(int) error) error {
			send(ctx, func(v int) bool { return emit(v) == nil })
			return ctx.Err()
		})
	case 1:
		return observable.FromSeq(func(yield func(int) bool) {
			send(l.ctx, func(v int) bool {
				l.accept(v)
				return yield(v)
			})
		})
	case 2:
		return l.subject(send, 0)
	case 5:
		return l.subject(send, 3)
	case 6:
		return observable.Unfold(1, func(ctx context.Context, step int) (int, int, bool, error) {
			sleep(ctx, gap)
			v := l.newValue()
			l.accept(v)
			return v, step + 1, step < n, nil
		})
	case 3:
		return l.retried(l.channel(send))
	case 4:
		return op.Map(op.Take(observable.Interval(gap+l.tick), n), func(int) int {
			v := l.newValue()
			l.accept(v)
			return v
		})
	}
	return l.channel(send)
}

func (l *ledger) channel(send func(context.Context, func(int) bool)) stream {
	ch := make(chan int)
	l.senders.Go(func() {
		defer close(ch)
		send(l.ctx, func(v int) bool {
			select {
			case ch <- v:
				return true
			case <-l.ctx.Done():
				return false
			}
		})
	})
	return observable.FromChan(ch)
}

// subject has some values to replay, and publishes more once it is subscribed to. What it publishes once the
// stop has begun may or may not find the subscriber there.
func (l *ledger) subject(send func(context.Context, func(int) bool), replay int) stream {
	subject := observable.NewReplaySubject[int](replay)
	return stream(engine.New(func(s *engine.Scope, out engine.Sink[int]) {
		for range replay {
			if v := l.newValue(); subject.Publish(l.ctx, v) == nil {
				l.accept(v)
			}
		}
		engine.Source[int](subject.Observable()).Into(s, out)
		l.senders.Go(func() {
			send(l.ctx, func(v int) bool {
				published := subject.Publish(l.ctx, v) == nil
				latest, _ := subject.Latest()
				assert.Equal(l.t, published && replay > 0, latest == v, "Latest is %d after value %d", latest, v)
				return published && !l.stopping.Load()
			})
		})
	}))
}

// retried has attempts fail, by a timeout or on a value, behind stages that hold nothing.
func (l *ledger) retried(channel stream) stream {
	l.keepers = append(l.keepers, channel)
	k := l.kit()
	failing := op.ConcatMap(op.Timeout(channel, l.ticks(2)+l.tick), func(v int) stream {
		if v%7 == 0 {
			l.account(v)
			return op.Concat(op.Skip(k.one(v), 1), observable.Fail[int](errFlaky))
		}
		return k.one(v)
	})
	return retry.Stream(failing, retry.Forever().WithBackoff(backoff.Constant(l.ticks(1))))
}
