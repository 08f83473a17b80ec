package each

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/internal/slab"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry/internal/guard"
	"github.com/rebound-go/rebound/retry/internal/monitor"
)

// Dispatcher has the items of one subscription, and gives them workers.
type Dispatcher[T, R any] struct {
	opts    Options[T]
	handler Handler[T, R]
	source  Source[T, R]
	watch   *monitor.Watch
	work    *engine.Scope
	ctx     context.Context // of first attempts; made with the first item

	counts      [states]int
	workers     workers
	supply      guard.Supply
	stop        stop
	counted     bool // the watch has counts
	dispatchDue bool // a job is queued that will dispatch

	keys   keys[T, R]
	lanes  lanes[T, R]
	paused pausedItems[T, R]
	pools  pools[T, R]
	hangs  hangs[T, R]
	spares Spares[item[T, R]]
}

type workers struct {
	idle     int
	tempo    Tempo // of the attempts at items
	tasks    Spares[engine.Task]
	contexts slab.Of[engine.Context]
}

// stop is the graceful stop.
type stop struct {
	begun        bool
	graceEnds    time.Duration // retries are seen through until then
	parkFailures int           // in a row
	dropped      int           // items that it has ended, with no DeadLetter to store them
}

// pausedItems are those that are Head, Held or Waiting.
type pausedItems[T, R any] struct {
	all fifo.List[*item[T, R]]
	// unlessAtLimit are those of them that the source's reaching a limit may send away.
	unlessAtLimit fifo.List[*item[T, R]]
}

// NewDispatcher returns a dispatcher whose work runs under s. Listen must follow.
func NewDispatcher[T, R any](s *engine.Scope, opts Options[T], handler Handler[T, R], watch *monitor.Watch, source Source[T, R]) *Dispatcher[T, R] {
	handler.Size, opts.ParkingWatch = max(handler.Size, 1), cmp.Or(opts.ParkingWatch, watch)
	d := &Dispatcher[T, R]{opts: opts, handler: handler, source: source, watch: watch, counted: watch.Counts(), work: s.Child().Shielded()}
	d.workers.idle = opts.Workers
	d.lanes.init(d)
	d.pools.init(opts.Workers)
	return d
}

// Listen has Options.Stop, or a drain of s, begin the graceful stop. It also closes the
// watch when s stops.
func (d *Dispatcher[T, R]) Listen(s *engine.Scope) {
	s.OnStop(d.watch.Close)
	s.OnDrain(func() {
		if s.Drains(engine.Finite) {
			d.BeginStop()
		}
	})
	if d.opts.Stop != nil {
		engine.Source[struct{}](observable.FromChan(d.opts.Stop)).Signal(s, func(error) { d.BeginStop() })
	}
}

// Scope returns the scope in which the items' work runs.
func (d *Dispatcher[T, R]) Scope() *engine.Scope { return d.work }

// Accept takes an item.
func (d *Dispatcher[T, R]) Accept(v T, terms *Terms) {
	it := d.spares.Take()
	it.arrive(d, v, terms)
	d.dispatch()
}

// SetSupply says whether the source can give more items. Unless it can, a batch does not wait to fill.
func (d *Dispatcher[T, R]) SetSupply(supply guard.Supply) {
	was := d.supply
	if supply == was {
		return
	}
	d.supply = supply
	hurries := was == guard.Flowing && !d.lanes.filling.Empty() && !d.opts.FlushesOnDemand
	if hurries {
		d.lanes.stirFilling()
	}
	if hurries || !d.paused.unlessAtLimit.Empty() && supply.HoldsBack() {
		d.dispatchSoon()
	}
}

// Flush has the batches start that wait to fill, and reports whether there are any.
func (d *Dispatcher[T, R]) Flush() bool {
	if d.lanes.filling.Empty() {
		return false
	}
	for l := range d.lanes.filling.All() {
		l.flushed = true
	}
	d.lanes.stirFilling()
	d.dispatchSoon()
	return true
}

// Busy reports whether the handler is running, is about to, or waits only for the limiter that all share.
func (d *Dispatcher[T, R]) Busy() bool {
	return d.Running() > 0 || d.dispatchDue || d.lanes.usual.head != nil
}

// Running counts the items in the handler.
func (d *Dispatcher[T, R]) Running() int { return d.counts[Running] }

// Empty reports whether every item has reached a final state.
func (d *Dispatcher[T, R]) Empty() bool { return d.live() == 0 }

func (d *Dispatcher[T, R]) live() (items int) {
	for _, n := range d.counts[:Done] {
		items += n
	}
	return items
}

// Runnable counts the items that wait only for a worker, or for a limiter that all share.
func (d *Dispatcher[T, R]) Runnable() int { return d.lanes.runnable }

// Appetite returns how many more items the workers could soon start on.
func (d *Dispatcher[T, R]) Appetite() int {
	return d.opts.Workers*d.handler.Size + d.workers.tempo.Soon() - d.Runnable()
}

// Dropped counts the items that a stop has ended, with no DeadLetter to store them.
func (d *Dispatcher[T, R]) Dropped() int { return d.stop.dropped }

// dispatch starts what there is a goroutine for.
func (d *Dispatcher[T, R]) dispatch() {
	if d.work.Stopped() {
		return
	}
	for !d.paused.unlessAtLimit.Empty() && d.supply.HoldsBack() {
		d.paused.unlessAtLimit.Pop().review()
	}
	for d.workers.idle > 0 {
		leader := d.lanes.next()
		if leader == nil {
			break
		}
		d.offerWorker(leader)
	}
	if d.counts[Parking]+d.counts[Hooks]+d.counts[DeadLetter] > 0 || d.stop.begun {
		d.pools.parking.serve()
		d.keys.abandonFollowers()
		d.pools.hooks.serve()
		d.pools.deadLetters.serve()
	}
	d.source.Settled()
}

// dispatchSoon dispatches behind the jobs that are queued, which may fill a batch.
func (d *Dispatcher[T, R]) dispatchSoon() {
	if d.dispatchDue {
		return
	}
	d.dispatchDue = true
	d.work.Post(func() {
		d.dispatchDue = false
		d.dispatch()
	})
}

// offerWorker asks an item's guards only now, so that their turns and probes are not
// spent on work that could not start.
func (d *Dispatcher[T, R]) offerWorker(it *item[T, R]) {
	if d.stop.begun && sched.Now() > d.stop.graceEnds && it.leaveLate() {
		return
	}
	role := guard.Caller
	if it.extras != nil && it.extras.half != nil {
		role = guard.HalfLeader
	}
	admitted, probe := it.series.Admit(role)
	if !admitted {
		return
	}
	d.workers.idle--
	if d.handler.Batch != nil {
		startBatch(it, probe)
	} else {
		it.attempt()
	}
	if probe {
		d.source.Probe()
	}
}

// PollStop begins the stop if Options.Stop is closed, whose signal takes a moment to
// arrive. Call it before taking more from a source.
func (d *Dispatcher[T, R]) PollStop() {
	if d.opts.Stop != nil && !d.stop.begun {
		select {
		case <-d.opts.Stop:
			d.BeginStop()
		default:
		}
	}
}

// BeginStop begins the graceful stop, unless it has begun.
func (d *Dispatcher[T, R]) BeginStop() {
	if d.stop.begun {
		return
	}
	d.stop.begun, d.stop.graceEnds = true, sched.Now()+d.opts.ParkAfter
	d.source.Stop()
	d.work.Post(func() {
		for _, it := range slices.Collect(d.paused.all.All()) {
			it.review()
		}
		d.dispatch()
	})
}

// Abort cancels every item, and tells the source.
func (d *Dispatcher[T, R]) Abort(err error) {
	d.work.Stop()
	d.source.Abort(err)
}
