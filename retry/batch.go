package retry

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/observable"
)

// EachBatch is [Each] for a handler that takes up to size items at a time, as a bulk
// insert does. Each item still has its own count, wait, dead letter and Result.
//
// A batch starts when it is full, when maxWait has passed since its first item (0 means
// no limit), or at once if the source is paused or has ended. It holds at most one item
// of each key, and is one call to the policy's breaker and limiter.
//
// The items that a [BatchError] names are retried in later batches. Any other error
// fails the whole batch, and no item gives up for a batch that it shared: the batch is
// split in halves, depth first, until the bad items stand alone. Such an item is then
// retried alone. After an error with an [After] hint, the halves wait for it.
func EachBatch[T any](src observable.Observable[T], p Policy, opts EachOptions[T], size int, maxWait time.Duration, handle func(context.Context, []T) error) observable.Observable[Result[T, struct{}]] {
	check.AtLeast("retry.EachBatch", "size", size, 1)
	check.AtLeast("retry.EachBatch", "maxWait", maxWait, 0)
	check.NotNil("retry.EachBatch", "handle", handle != nil)
	return dispatching("retry.EachBatch", src, plan[T, struct{}]{EachOptions: opts, rules: p.rules(), handleBatch: handle, batchSize: size, maxWait: maxWait})
}

// batch is one call of the handler of EachBatch. Its first item is the one that the
// guards admitted.
type batch[T, R any] struct {
	items       []*item[T, R]
	depth       int  // of the half that it was made from
	loners      *int // the items of the batch that was split that have failed alone
	task        *engine.Task
	releases    []func() // the holds on the items' scopes
	interrupted bool     // one of its items has been cut off
}

// half is part of a batch that failed as a whole. It starts when all its items are in line.
type half[T, R any] struct {
	items  fifo.List[*item[T, R]]
	absent int
	depth  int
	left   bool
	loners *int
}

// quietLoners is how many items of one batch may fail alone before the breaker hears of
// them. Failed halves do not count toward opening it, since bad rows often lie together.
// But in an outage, every batch would then be split to its last item.
const quietLoners = 32

// compare puts the half that is to go first last.
func (h *half[T, R]) compare(other *half[T, R]) int {
	rank := func(h *half[T, R]) int {
		if h.left {
			return 2*h.depth + 1
		}
		return 2 * h.depth
	}
	return cmp.Compare(rank(h), rank(other))
}

// startBatch gathers companions for a leader that has been admitted, and starts the call.
func startBatch[T, R any](l *line[T, R], leader *item[T, R], from *half[T, R], probe bool) {
	d, b := leader.dispatcher, &batch[T, R]{items: []*item[T, R]{leader}}
	companion := l.companion
	if from != nil {
		b.depth, b.loners = from.depth, from.loners
		companion = func() (it *item[T, R]) {
			if !from.items.Empty() {
				it = from.items.Front()
			}
			return it
		}
	}
	for len(b.items) < d.batchSize && !probe && !leader.more().alone {
		it := companion()
		if it == nil {
			break
		}
		l.remove(it)
		if st := it.series.ask(d.ctx, request{rider: true}); st.do == attempt {
			b.items = append(b.items, it)
		} else {
			it.follow(st)
		}
	}
	b.start()
}

func (b *batch[T, R]) start() {
	d := b.items[0].dispatcher
	ctx := d.ctx
	if len(b.items) == 1 {
		ctx = b.items[0].context()
	}
	var held *engine.Scope
	for i, it := range b.items {
		it.more().batch = b
		if i == 0 {
			ctx = it.start(ctx)
		} else {
			it.start(d.ctx)
		}
		if it.scope != held {
			held = it.scope
			b.releases = append(b.releases, held.Hold())
		}
	}
	d.hangs.watch(b.items[0], "handler")
	b.task = d.work.Start(ctx, b)
}

func (b *batch[T, R]) interrupt() {
	b.interrupted = true
	b.task.Stop()
}

// Do implements engine.Work.
func (b *batch[T, R]) Do(ctx context.Context) error {
	leader := b.items[0]
	_, err := try(ctx, &leader.series, func(ctx context.Context) (struct{}, error) {
		inputs := b.inputs()
		return struct{}{}, trace(leader.dispatcher.handleBatch(ctx, inputs), b.inputs, inputs)
	})
	return err
}

func (b *batch[T, R]) inputs() []T {
	inputs := make([]T, len(b.items))
	for i, it := range b.items {
		inputs[i] = it.input
	}
	return inputs
}

// Done implements engine.Work.
func (b *batch[T, R]) Done(err error, _ bool) {
	d := b.items[0].dispatcher
	d.idle++
	for _, release := range b.releases {
		release() // That takes effect in a later job.
	}
	if b.interrupted {
		b.items[0].series.heed(err)
	}
	var named BatchError
	var whole outcome
	if panicked := contain(func() { named, whole = b.read(err) }); panicked != nil {
		err, named, whole = panicked, nil, outcome{err: panicked, panicked: true, inherent: true}
	}
	for i, it := range b.items {
		it.extras.batch = nil
		if d.lender != nil && whole.err == nil && named[i] == nil {
			d.lender.Succeeded(it.input)
		}
	}
	switch {
	case whole.err == errEmptyBatchError: //nolint:errorlint // read has unwrapped it.
		d.abort(whole.err)
		b.requeue()
	case whole.err == nil:
		b.concludeEach(named)
	case b.interrupted:
		b.requeue()
	case len(b.items) == 1 || whole.refused:
		b.concludeAll(err, !whole.refused)
	default:
		b.split(whole)
	}
	d.dispatch()
}

// read returns the errors of the items that failed, or else the failure of the whole batch.
func (b *batch[T, R]) read(err error) (BatchError, outcome) {
	named, ok := namedIn(err, len(b.items))
	switch {
	case ok:
		return named, outcome{}
	case errors.Is(err, errEmptyBatchError):
		return nil, outcome{err: errEmptyBatchError}
	case len(b.items) == 1:
		return nil, outcome{err: err}
	}
	return nil, b.items[0].series.rules.judge(err)
}

// concludeEach takes a call that said how each item went. The guards hear of the
// successes first, and of one failure at most.
func (b *batch[T, R]) concludeEach(named BatchError) {
	quiet := false
	for i, it := range b.items {
		if named[i] == nil {
			quiet = true
			if it.returned() {
				it.conclude(nil, true)
			}
		}
	}
	for i, it := range b.items {
		if named[i] != nil && it.returned() {
			it.conclude(named[i], quiet)
			quiet = true
		}
	}
}

func (b *batch[T, R]) concludeAll(err error, alone bool) {
	quiet := false
	if b.loners != nil {
		*b.loners++
		quiet = *b.loners <= quietLoners
	}
	for _, it := range b.items {
		if it.returned() {
			it.extras.alone = it.extras.alone || alone
			it.conclude(err, quiet)
		}
	}
}

// requeue puts back the items whose call was cancelled for the sake of another.
func (b *batch[T, R]) requeue() {
	for _, it := range b.items {
		if it.returned() {
			it.series.passes.withdraw()
			it.series.excused = true
			it.extras.tally.move(waitingState)
			it.queueIn(retryQueue, true)
		}
	}
}

// split takes a failure that no item is to blame for yet, and has the halves tried.
func (b *batch[T, R]) split(o outcome) {
	o.shared, o.quiet = true, b.depth > 0
	loners := cmp.Or(b.loners, new(int))
	halves := [2]half[T, R]{{depth: b.depth + 1, loners: loners, left: true}, {depth: b.depth + 1, loners: loners}}
	delay := b.items[0].series.stretch(o.hint)
	var wanted []*item[T, R]
	for i, it := range b.items {
		if !it.returned() {
			continue
		}
		if panicked := contain(func() { it.series.passes.report(o) }); panicked != nil {
			it.series.passes.withdraw() // It will panic again for the item to blame, once that is alone.
		}
		o.quiet, it.series.excused = true, true
		it.extras.half = &halves[2*i/len(b.items)]
		it.extras.half.absent++
		it.extras.tally.move(waitingState)
		wanted = append(wanted, it)
	}
	for _, it := range wanted {
		if delay > it.series.timeLeft() {
			it.leaveLines()
			it.follow(it.series.refuse(ErrExhausted))
		} else {
			it.rest(step{do: wait, delay: delay})
		}
	}
}
