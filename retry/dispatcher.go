package retry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/internal/intake"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/observable"
)

// dispatcher is one subscription to Each. It takes items in, gives them workers and
// counts them out; what happens to one item is in item.go.
type dispatcher[T, R any] struct {
	plan[T, R]
	lender intake.Lender[T] // nil unless the items are a broker's
	watch  watch
	ctx    context.Context // of first attempts; made with the first item

	scope, intake, work *engine.Scope
	results             *engine.Outbox[Result[T, R]]
	sizes               fifo.Ring[int] // of the results that are not yet delivered
	pending, bytes      int
	oneMore             bool // a probe may take an item beyond the limits
	lenderFull          bool
	hurried             bool // no more items are coming, so batches do not wait to fill
	stopping            bool
	stopBy              time.Duration // retries are seen through until then
	err                 error         // the source's

	keys        map[string]*keyLine[T, R] // only those with an item under way
	resting     fifo.List[*item[T, R]]    // in a wait or a hold
	leaving     fifo.List[*item[T, R]]    // their turn has come at a key that is abandoned
	lines       lines[T, R]
	idle        int  // workers
	dispatchDue bool // a job is queued that will dispatch

	hooks, deadLetters, parkers station[T, R]
	parkFailures                int // in a row, since the stop
	dropped                     int // items that a stop has ended, with no DeadLetter to store them
	hangs                       hangs[T, R]
	spareItems                  spares[item[T, R]]
	spareTasks                  spares[engine.Task]
}

// keyLine holds the items behind the one of their key that is under way.
type keyLine[T, R any] struct {
	key       string
	waiting   fifo.List[*item[T, R]]
	abandoned bool // a stop has left one of its items unfinished, and so all later ones
	free      bool // no item has the key, which is kept because it is abandoned
}

// spares keeps a few records for use again. A consumer of small records would
// otherwise spend more time in the garbage collector than on them.
type spares[T any] []*T

const maxSpares = 256

func (s *spares[T]) take() (record *T) {
	n := len(*s)
	if n == 0 {
		return new(T)
	}
	record, *s = (*s)[n-1], (*s)[:n-1]
	return record
}

func (s *spares[T]) put(record *T) {
	if len(*s) < maxSpares {
		*s = append(*s, record)
	}
}

func newDispatcher[T, R any](p plan[T, R], s *engine.Scope, out engine.Sink[Result[T, R]]) *dispatcher[T, R] {
	d := &dispatcher[T, R]{
		plan: p, lender: intake.LenderOf(p.loan), watch: watch{monitor: p.Monitor, logger: p.rules.logger},
		scope: s, intake: s.Decoupled(), work: s.Child().Shielded(),
		keys: map[string]*keyLine[T, R]{}, idle: p.Workers,
	}
	d.hooks.free, d.deadLetters.free, d.parkers.free = p.Workers, p.Workers, p.Workers
	d.hooks.name, d.deadLetters.name, d.parkers.name = "hook", "DeadLetter", "Park"
	d.lines.init(d)
	d.results = engine.NewOutbox(s, engine.Sink[Result[T, R]]{Next: out.Next, End: func(err error) {
		if d.lender == nil {
			d.Failed(err)
		}
		out.End(err)
	}})
	d.results.Sent = d.resultSent
	return d
}

func (d *dispatcher[T, R]) subscribe(in engine.Source[T]) {
	s := d.scope
	d.watch.open()
	s.OnStop(func() {
		d.watch.close()
		if cause := s.Cause(); isPanic(cause) {
			d.watch.keep(cause)
		}
	})
	s.OnDrain(func() {
		if s.Drains(engine.Finite) {
			d.stop()
		}
	})
	if d.Stop != nil {
		engine.Source[struct{}](observable.FromChan(d.Stop)).Signal(s, func(error) { d.stop() })
	}
	if d.lender != nil {
		d.lender.Open(d)
	}
	in.Attach(d.intake, d.accept, d.closeIntake)
}

func (d *dispatcher[T, R]) accept(v T) {
	if d.ctx == nil {
		d.ctx = Attempt{Number: 1}.in(d.scope.Context())
	}
	it := d.spareItems.take()
	it.dispatcher, it.scope, it.input = d, d.work, v
	it.series.rules, it.series.clock, it.series.kind = d.rules, d.scope.Scheduler(), forItem
	it.place.Value = it
	if d.lender != nil {
		it.scope = d.lender.Scope(v, d.work)
	}
	d.pending++
	d.oneMore = false
	it.arrive()
	d.regulate()
	d.dispatch()
}

// dispatch starts what there is a goroutine for.
func (d *dispatcher[T, R]) dispatch() {
	if d.work.Stopped() {
		return
	}
	for d.idle > 0 {
		l, leader := d.lines.next()
		if leader == nil {
			break
		}
		d.offerWorker(l, leader)
	}
	d.parkers.serve()
	for !d.leaving.Empty() {
		d.leaving.Pop().abandon()
	}
	d.hooks.serve()
	d.deadLetters.serve()
}

// dispatchSoon dispatches behind the jobs that are queued, which may fill a batch.
func (d *dispatcher[T, R]) dispatchSoon() {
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
func (d *dispatcher[T, R]) offerWorker(l *line[T, R], it *item[T, R]) {
	if d.stopping && it.series.failed && it.canLeave() && sched.Now() > d.stopBy {
		l.remove(it)
		it.rest(step{do: wait}) // The time for retries is over.
		return
	}
	st := it.series.admit(d.ctx)
	if st.inTurn {
		l.block(it)
		it.follow(st)
		return
	}
	half := it.half()
	l.remove(it)
	if st.do != attempt {
		it.follow(st)
		return
	}
	d.idle--
	if d.handleBatch != nil {
		startBatch(l, it, half, st.probe)
	} else {
		it.attempt()
	}
	if st.probe {
		d.takeOneMore()
	}
}

// takeOneMore finds the next probe some untried work, even at the limits.
func (d *dispatcher[T, R]) takeOneMore() {
	if d.lender != nil {
		d.lender.Probe()
	} else if d.full() {
		d.oneMore = true
		d.intake.SetPaused(false)
	}
}

// passOn gives a key to the next item in its line, or forgets it.
func (d *dispatcher[T, R]) passOn(key *keyLine[T, R]) {
	switch {
	case key == nil:
	case !key.waiting.Empty():
		key.waiting.Pop().take(key)
	case key.abandoned:
		key.free = true
	default:
		delete(d.keys, key.key)
	}
}

func (d *dispatcher[T, R]) resultSent() {
	if d.Size != nil {
		d.retire(d.sizes.Pop())
	} else {
		d.retire(0)
	}
}

// retire counts an item out, once its result is delivered or it has left without one.
func (d *dispatcher[T, R]) retire(size int) {
	d.pending--
	d.bytes -= size
	d.regulate()
}

func (d *dispatcher[T, R]) stop() {
	if d.stopping {
		return
	}
	d.stopping, d.stopBy = true, sched.Now()+d.ParkAfter
	d.intake.Drain()
	d.work.Post(func() {
		for _, it := range slices.Collect(d.resting.All()) {
			it.review()
		}
		d.dispatch()
	})
}

func (d *dispatcher[T, R]) closeIntake(err error) {
	d.err = err
	if isPanic(err) {
		d.abort(err)
	}
	d.regulate()
}

func (d *dispatcher[T, R]) full() bool { return d.pending >= d.MaxPending || d.bytes >= d.MaxBytes }

func (d *dispatcher[T, R]) regulate() {
	// Stop is read here, since its signal takes a moment to arrive.
	if d.Stop != nil && !d.stopping {
		select {
		case <-d.Stop:
			d.stop()
		default:
		}
	}
	d.intake.SetPaused(d.full() && !d.oneMore)
	if d.batchSize > 1 {
		d.setHurried(d.full() || d.lenderFull || d.intake.Stopped())
	}
	if d.pending == 0 && d.intake.Stopped() {
		d.results.End(d.outcome())
	}
}

// outcome is how the stream ends, once all its items have gone.
func (d *dispatcher[T, R]) outcome() error {
	if d.dropped == 0 {
		return d.err
	}
	dropped := fault.Misuse(fmt.Sprintf("the stop left %d of the items unfinished, and there is no DeadLetter to store them", d.dropped))
	return errors.Join(d.err, fmt.Errorf("%w: %w", dropped, ErrOpen))
}

func (d *dispatcher[T, R]) setHurried(hurried bool) {
	if hurried && !d.hurried {
		d.lines.ripenAll()
		d.dispatchSoon()
	}
	d.hurried = hurried
}

// abort cancels every item, and ends the stream behind the results that are ready.
func (d *dispatcher[T, R]) abort(err error) {
	d.intake.Stop()
	d.work.Stop()
	d.results.End(err)
}

// Runnable implements intake.Borrower.
func (d *dispatcher[T, R]) Runnable() int { return d.lines.items - d.lines.heldApart }

// SetFull implements intake.Borrower.
func (d *dispatcher[T, R]) SetFull(full bool) {
	d.lenderFull = full
	if d.batchSize > 1 {
		d.setHurried(full || d.intake.Stopped())
	}
}

// SetBacklog implements intake.Borrower.
func (d *dispatcher[T, R]) SetBacklog(items int) { d.watch.setBacklog(items) }

// Trouble implements intake.Borrower.
func (d *dispatcher[T, R]) Trouble(err error) { d.watch.setBrokerErr(err) }

// Logger implements intake.Borrower.
func (d *dispatcher[T, R]) Logger() *slog.Logger { return d.rules.logger }

// Failed implements intake.Borrower.
func (d *dispatcher[T, R]) Failed(err error) { d.watch.fail(err) }
