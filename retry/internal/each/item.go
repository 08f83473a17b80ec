package each

import (
	"cmp"
	"context"
	"time"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/retry/internal/guard"
	"github.com/rebound-go/rebound/retry/internal/monitor"
	"github.com/rebound-go/rebound/retry/internal/series"
)

// item is one value on its way through a Dispatcher. It drives its series.
type item[T, R any] struct {
	dispatcher *Dispatcher[T, R]
	scope      *engine.Scope
	tie        engine.Tie
	lane       *lane[T, R]
	key        *key[T, R]             // set while the item has its key
	place      fifo.Link[*item[T, R]] // in the one list that its state puts it in
	task       *engine.Task           // set while it is on a goroutine
	entry      monitor.Entry
	series     series.Item
	extras     *extras[T, R]
	input      T
	value      R
	size       int
	siblings   uint64 // from its Order
	state      State
	queue      queue // of its lane, while it is Ready
}

// extras has what an item that simply succeeds does without.
type extras[T, R any] struct {
	ctx         context.Context // from Options.Context
	moved       func(State)
	voided      func() // for its return, if CancelVoid has found it on a goroutine
	unfit       error  // with which it gives up once it has its key
	timer       *engine.Timer
	pause       pause[T, R]
	parking     parkingRecord
	call        poolCall
	calledAt    time.Duration // when its user code began, if there is a logger
	batch       *batch[T, R]  // that it is running in
	half        *half[T, R]   // that it is to run in
	warned      bool          // the logger has heard that it waits with a known error
	failedAlone bool          // so it is retried alone
	startBy     time.Duration // its batch waits to fill no longer
}

func (it *item[T, R]) more() *extras[T, R] {
	if it.extras == nil {
		it.extras = new(extras[T, R])
	}
	return it.extras
}

func (it *item[T, R]) context() context.Context {
	if it.extras != nil && it.extras.ctx != nil {
		return it.extras.ctx
	}
	return it.dispatcher.ctx
}

// arrive asks the options about the item, and sends it on its way.
func (it *item[T, R]) arrive(d *Dispatcher[T, R], v T, terms Terms) {
	if d.ctx == nil {
		d.ctx = series.Outside(d.work.Context())
	}
	it.dispatcher, it.scope, it.input, it.size, it.place.Value = d, cmp.Or(terms.Scope, d.work), v, terms.Size, it
	d.counts[New]++
	d.watch.Add(&it.entry)
	if terms.Moved != nil {
		it.more().moved = terms.Moved
	}
	if d.handler.Size > 1 {
		it.startBatchWait()
	}
	rules, progress, err := d.opts.Rules, series.Progress{}, error(nil)
	if d.opts.RulesFor != nil || d.opts.Context != nil || d.opts.Progress != nil {
		err = fault.Contain(func() { it.inspect(&rules, &progress) })
	}
	it.series.Init(it.context(), rules, d.work.Scheduler(), it)
	it.lane = d.lanes.join(rules)
	it.scope.Own(&it.tie, it)
	switch err = cmp.Or(err, terms.Unfit); {
	case it.scope.Stopped():
	case err != nil && terms.Order.Given:
		it.more().unfit = err
		it.takeKey(terms.Order)
	case err != nil:
		it.series.Fail(err)
	case progress != series.Progress{}:
		it.unpark(progress, terms.Order)
	default:
		it.takeKey(terms.Order)
	}
}

func (it *item[T, R]) inspect(rules **series.Rules, progress *series.Progress) {
	d := it.dispatcher
	if d.opts.RulesFor != nil {
		*rules = d.opts.RulesFor(it.input)
	}
	if d.opts.Context != nil {
		it.more().ctx = d.opts.Context(d.ctx, it.input)
		check.NotNil("retry.Each", "the context that Context returned", it.extras.ctx != nil)
	}
	if d.opts.Progress != nil {
		*progress = d.opts.Progress(it.input)
	}
}

// start has the item take part in the attempt of task.
func (it *item[T, R]) start(task *engine.Task) {
	it.become(Running)
	it.task = task
	it.dispatcher.workers.tempo.Add()
	it.lane.noteStart()
}

func (it *item[T, R]) attempt() {
	d := it.dispatcher
	it.start(d.workers.tasks.Take())
	d.hangs.watch(it)
	it.scope.StartIn(it.series.Begin(it.context()), it.task, it)
}

// Do implements engine.Work.
func (it *item[T, R]) Do(ctx context.Context) (err error) {
	it.value, err = series.Try(ctx, &it.series, it.dispatcher.handler.One, it.input)
	if err != nil {
		it.value = *new(R)
	}
	return err
}

// Done implements engine.Work.
func (it *item[T, R]) Done(err error, _ bool) {
	d := it.dispatcher
	d.workers.idle++
	d.workers.tasks.Put(it.task)
	if err == nil {
		d.source.Finished(it.input, Running)
	}
	if it.returned() {
		it.series.Conclude(err, false)
	} else {
		it.series.Interrupt(err)
	}
	d.dispatch()
}

// returned notes that the item's goroutine is back, and reports whether the item
// is still wanted.
func (it *item[T, R]) returned() bool {
	it.task = nil
	if it.isVoided() {
		it.extras.voided()
	} else if !it.scope.Stopped() {
		return true
	}
	it.Stop()
	return false
}

// Situation implements guard.Situated.
func (it *item[T, R]) Situation() guard.Situation {
	d := it.dispatcher
	alone := d.live() == 1
	return guard.Situation{
		Supply: d.supply, Last: alone && d.supply == guard.Ended, Parked: it.extras != nil && it.extras.parking.isBack,
		HoldsUpKey: it.key != nil && !it.key.behind.Empty() || alone && d.supply == guard.AtLimit,
	}
}

// End implements series.Driver.
func (it *item[T, R]) End(err error) {
	if err != nil && it.dispatcher.opts.DeadLetter != nil {
		it.deadLetter(err)
	} else {
		it.finish(err)
	}
}

// finish gives the item's Result.
func (it *item[T, R]) finish(err error) {
	d, input, size, value, attempts := it.dispatcher, it.input, it.size, it.value, it.series.Attempts()
	if err == nil {
		attempts++
		d.watch.Move(&it.entry, monitor.Succeeded, false)
	} else {
		d.watch.Move(&it.entry, monitor.GaveUp, false)
	}
	it.become(Done)
	d.keys.passOn(it.key)
	if it.extras == nil && it.series.Permits() == nil { // Nothing else can have kept it.
		*it = item[T, R]{}
		d.spares.Put(it)
	}
	d.source.Result(input, size, value, attempts, err)
}

// leave counts out an item that is Left or Cancelled.
func (it *item[T, R]) leave() {
	it.dispatcher.keys.passOn(it.key)
	it.dispatcher.source.Left(it.input, it.size)
}

// release ends the ties of an item that has reached a final state.
func (it *item[T, R]) release() {
	it.tie.Remove()
	it.series.Permits().Leave()
	it.lane.leave()
	it.dispatcher.watch.Move(&it.entry, monitor.Gone, false)
}

// Stop cancels the item with its scope. One that is on a goroutine keeps its key and its
// guards until that returns.
func (it *item[T, R]) Stop() {
	if it.task != nil {
		if it.extras != nil && it.extras.batch != nil {
			it.extras.batch.interrupt()
		}
		return
	}
	it.become(Cancelled)
	d := it.dispatcher
	d.work.Post(func() {
		it.leave()
		d.dispatch()
	})
}
