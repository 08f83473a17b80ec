package retry

import (
	"cmp"
	"context"
	"time"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/internal/sched"
)

// item is one value on its way through Each. It carries out the steps of its series:
//
//	its key's line → a line for a worker → attempt → result
//	                     ↑       ↓            ↓
//	                     └── hold, or wait ← hooks → dead letter → result
//	                             ↓
//	                          parking
type item[T, R any] struct {
	dispatcher *dispatcher[T, R]
	scope      *engine.Scope
	key        *keyLine[T, R] // set while the item has its key
	line       *line[T, R]    // set while it waits for a worker
	place      fifo.Link[*item[T, R]]
	tie        engine.Tie
	task       *engine.Task // of its attempt
	series     series
	input      T
	value      R
	size       int
	extras     *extras[T, R]

	onGoroutine bool
	shares      bool // it is in a queue from which batches are made
}

// extras has what an item that simply succeeds does without.
type extras[T, R any] struct {
	ctx     context.Context // from EachOptions.Context
	tally   *tally
	timer   *engine.Timer
	chore   chore[T, R]
	call    timedCall[T, R]
	batch   *batch[T, R] // that it is running in
	half    *half[T, R]  // that it is to run in
	alone   bool         // it has failed alone, so it is retried alone
	startBy time.Duration
	rest
}

func (it *item[T, R]) more() *extras[T, R] {
	if it.extras == nil {
		it.extras = new(extras[T, R])
	}
	return it.extras
}

func (it *item[T, R]) half() *half[T, R] {
	if it.extras == nil {
		return nil
	}
	return it.extras.half
}

func (it *item[T, R]) context() context.Context {
	if it.extras != nil && it.extras.ctx != nil {
		return it.extras.ctx
	}
	return it.dispatcher.ctx
}

// queue lines the item up for its first attempt here.
func (it *item[T, R]) queue() { it.queueIn(freshQueue, false) }

// queueIn lines the item up for a worker. If it is rushed, its batch does not wait to fill.
func (it *item[T, R]) queueIn(queue int, rushed bool) {
	d := it.dispatcher
	l := d.lines.of(it.series.rules)
	if d.batchSize > 1 {
		if queue != freshQueue {
			it.startBatchWait()
		}
		// It may have spent its wait behind its key, or have no time for one.
		left := it.extras.startBy - sched.Now()
		rushed = rushed || left <= 0 || left >= it.series.timeLeft()
	}
	switch x := it.extras; {
	case x != nil && x.half != nil:
		l.pushHalf(it, x.half)
	case x != nil && x.alone:
		l.push(it, aloneQueue)
	default:
		l.push(it, queue)
		l.rushed = l.rushed || rushed
	}
	it.limitQueuing()
}

func (it *item[T, R]) startBatchWait() {
	it.more().startBy = sched.Now() + min(cmp.Or(it.dispatcher.maxWait, forever/2), forever/2)
}

// limitQueuing has the item give up if it is still in line at WithMaxElapsed.
func (it *item[T, R]) limitQueuing() {
	if left := it.series.timeLeft(); left < forever {
		it.setTimer(left)
	}
}

func (it *item[T, R]) setTimer(d time.Duration) {
	x := it.more()
	if x.timer == nil {
		x.timer = it.scope.NewTimer(func() {
			if x.resting {
				it.resume()
			} else {
				it.leaveLines()
				it.follow(it.series.refuse(ErrExhausted))
			}
			it.dispatcher.dispatch()
		})
	}
	x.timer.Set(d)
}

// start readies the item for its part in an attempt, and returns the context for that.
func (it *item[T, R]) start(ctx context.Context) context.Context {
	it.onGoroutine = true
	if x := it.extras; x != nil {
		it.setParkFailed(false)
		x.tally.start(it.series.failed)
	}
	return it.series.begin(ctx)
}

func (it *item[T, R]) attempt() {
	it.task = it.dispatcher.spareTasks.take()
	it.dispatcher.hangs.watch(it, "handler")
	it.scope.StartIn(it.start(it.context()), it.task, it)
}

// Do implements engine.Work.
func (it *item[T, R]) Do(ctx context.Context) (err error) {
	if it.series.rules.callsDirectly() {
		it.value, err = it.handle(ctx)
	} else {
		it.value, err = try(ctx, &it.series, it.handle)
	}
	if err != nil {
		it.value = *new(R)
	}
	return err
}

func (it *item[T, R]) handle(ctx context.Context) (R, error) {
	return it.dispatcher.handle(ctx, it.input)
}

// Done implements engine.Work.
func (it *item[T, R]) Done(err error, _ bool) {
	d := it.dispatcher
	d.idle++
	d.spareTasks.put(it.task)
	if it.returned() {
		it.conclude(err, false)
	} else {
		it.series.heed(err)
	}
	d.dispatch()
}

func (it *item[T, R]) conclude(err error, quiet bool) {
	if err == nil && it.series.passes == nil {
		it.finish(nil)
		return
	}
	st := it.series.concludeSafely(it.dispatcher.ctx, err, quiet)
	if it.extras != nil && (st.do != end || st.err != nil) {
		it.extras.tally.move(waitingState)
	}
	it.follow(st)
}

// follow carries out any step but an attempt.
func (it *item[T, R]) follow(st step) {
	d := it.dispatcher
	switch {
	case st.do == announce:
		a := it.series.announcement(st)
		it.lineUp(&d.hooks, func(ctx context.Context) error { return a.run(it.withPosition(ctx)) }, func(panicked error, _ bool) {
			it.follow(it.series.announced(d.ctx, a, panicked))
		})
	case st.do != end:
		it.rest(st)
	case st.err != nil && d.DeadLetter != nil:
		it.deadLetter(st.err)
	default:
		it.finish(st.err)
	}
}

// finish gives the item's Result.
func (it *item[T, R]) finish(err error) {
	d, result := it.dispatcher, Result[T, R]{Input: it.input, Value: it.value, Err: err, Attempts: int(it.series.attempts)}
	if err == nil {
		result.Attempts++
	}
	if it.extras != nil {
		it.extras.tally.finish(err)
	}
	it.release()
	d.passOn(it.key)
	if d.Size != nil {
		d.sizes.Push(it.size)
	}
	if it.extras == nil && it.series.passes == nil { // Nothing else can have kept it.
		*it = item[T, R]{}
		d.spareItems.put(it)
	}
	d.results.Next(result)
}

// leave counts out an item that gives no Result.
func (it *item[T, R]) leave() {
	d := it.dispatcher
	it.release()
	d.passOn(it.key)
	if d.lender != nil {
		d.lender.Left(it.input)
	}
	d.retire(it.size)
}

// release ends the item's ties to its scope, its guards and the monitor.
func (it *item[T, R]) release() {
	it.tie.Remove()
	it.series.passes.leave()
	if x := it.extras; x != nil {
		it.setParkFailed(false)
		x.tally.move(goneState)
	}
}

// returned notes that the item's goroutine is back, and reports whether the item
// is still wanted.
func (it *item[T, R]) returned() bool {
	it.onGoroutine = false
	if it.extras != nil {
		it.extras.call.place.Remove()
	}
	if it.scope.Stopped() {
		it.Stop()
		return false
	}
	return true
}

// Stop cuts the item off with its scope. One that is on a goroutine keeps its key
// and its guards until that returns.
func (it *item[T, R]) Stop() {
	d := it.dispatcher
	it.tie.Remove()
	if it.onGoroutine {
		if it.extras != nil && it.extras.batch != nil {
			it.extras.batch.interrupt()
		}
		return
	}
	it.leaveLines()
	it.release()
	d.work.Post(func() {
		it.leave()
		d.dispatch()
	})
}

// leaveLines gives up the item's place, wherever that is.
func (it *item[T, R]) leaveLines() {
	if it.line != nil {
		it.line.remove(it)
	} else if h := it.half(); h != nil {
		it.extras.half = nil
		h.absent--
		if !h.items.Empty() {
			h.items.Front().line.stir()
		}
	}
	it.place.Remove()
	if it.extras != nil {
		it.stopResting()
	}
}
