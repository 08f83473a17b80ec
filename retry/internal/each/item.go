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
	batch      *batch[T, R]  // that it is running in
	startBy    time.Duration // its batch waits to fill no longer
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
	half        *half[T, R]   // that it is to run in
	warned      bool          // the logger has heard that it waits with a known error
	failedAlone bool          // so it is retried alone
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
func (it *item[T, R]) arrive(d *Dispatcher[T, R], v T, terms *Terms) {
	if d.ctx == nil {
		d.ctx = series.Outside(d.work.Context())
	}
	it.dispatcher, it.scope, it.input, it.size, it.place.Value = d, terms.Scope, v, terms.Size, it
	if it.scope == nil {
		it.scope = d.work
	}
	d.counts[New]++
	if d.counted {
		d.watch.Add(&it.entry, monitor.Queued, d.work.JobTime())
	}
	if terms.Moved != nil {
		it.more().moved = terms.Moved
	}
	if d.handler.Size > 1 {
		it.startBatchWait()
	}
	if d.opts.RulesFor != nil || d.opts.Context != nil || d.opts.Progress != nil || terms.Unfit != nil {
		it.arriveWithOptions(terms)
	} else if it.join(d.opts.Rules) {
		it.takeKey(&terms.Order)
	}
}

func (it *item[T, R]) arriveWithOptions(terms *Terms) {
	rules, progress := it.dispatcher.opts.Rules, series.Progress{}
	switch err := cmp.Or(fault.Contain(func() { it.inspect(&rules, &progress) }), terms.Unfit); {
	case !it.join(rules):
	case err != nil && terms.Order.Given:
		it.more().unfit = err
		it.takeKey(&terms.Order)
	case err != nil:
		it.series.Fail(err)
	case progress != series.Progress{}:
		it.unpark(progress, terms.Order)
	default:
		it.takeKey(&terms.Order)
	}
}

// join gives the item its rules and its lane, and reports whether it is still wanted.
func (it *item[T, R]) join(rules *series.Rules) bool {
	d := it.dispatcher
	it.series.Init(rules, d.work.Scheduler(), it)
	it.lane = d.lanes.join(rules)
	it.scope.Own(&it.tie, it)
	return !it.scope.Stopped()
}

func (it *item[T, R]) inspect(rules **series.Rules, progress *series.Progress) {
	d := it.dispatcher
	if d.opts.RulesFor != nil {
		*rules = d.opts.RulesFor(it.input)
	}
	if d.opts.Context != nil {
		ctx := d.opts.Context(d.ctx, it.input)
		check.NotNil("retry.Each", "the context that Context returned", ctx != nil)
		it.more().ctx = series.Outside(ctx)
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
	it.scope.StartIn(it.series.Begin(it.context()), it.task, d.workers.contexts.New(), it)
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

// Joining implements series.Driver.
func (it *item[T, R]) Joining() (context.Context, *guard.Permits) {
	return it.context(), it.lane.spares.Pop()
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
	outcome := monitor.GaveUp
	if err == nil {
		attempts, outcome = attempts+1, monitor.Succeeded
	}
	if d.counted {
		d.watch.Move(&it.entry, outcome, false)
	}
	it.become(Done)
	if it.key != nil {
		d.keys.passOn(it.key)
	}
	if err == nil && attempts == 1 {
		it.recycle()
	}
	d.source.Result(input, size, value, attempts, err)
}

// recycle keeps the records of an item that has succeeded at once. If it has ever paused, a timer
// or a wake may still reach them.
func (it *item[T, R]) recycle() {
	d, x := it.dispatcher, it.extras
	if x != nil && (x.timer != nil || x.pause.unlessAtLimit.Value != nil) {
		return
	}
	if ps := it.series.Permits(); ps != nil {
		it.lane.spares.Put(ps)
	}
	if x != nil {
		*x = extras[T, R]{}
	}
	*it = item[T, R]{extras: x}
	d.spares.Put(it)
}

// leave counts out an item that is Left or Cancelled.
func (it *item[T, R]) leave() {
	it.dispatcher.keys.passOn(it.key)
	it.dispatcher.source.Left(it.input, it.size)
}

// release ends the ties of an item that has reached a final state.
func (it *item[T, R]) release() {
	it.tie.Remove()
	if ps := it.series.Permits(); ps != nil {
		ps.Leave()
	}
	it.lane.leave()
	if it.state != Done {
		it.dispatcher.watch.Move(&it.entry, monitor.Gone, false)
	}
}

// Stop cancels the item with its scope. One that is on a goroutine keeps its key and its
// guards until that returns.
func (it *item[T, R]) Stop() {
	if it.task != nil {
		if it.batch != nil {
			it.batch.interrupt()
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
