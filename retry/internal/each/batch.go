package each

import (
	"context"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/retry/internal/guard"
	"github.com/rebound-go/rebound/retry/internal/series"
)

// batch is one call of a batch's handler. Its first item is the one that the guards admitted.
type batch[T, R any] struct {
	items       []*item[T, R]
	from        *half[T, R] // nil unless it is part of one that failed as a whole
	task        engine.Task
	releases    []func() // the holds on the items' scopes
	launched    bool
	interrupted bool // one of its items has been cancelled
}

// startBatch gathers members for a leader that has been admitted, and starts the call.
func startBatch[T, R any](leader *item[T, R], probe bool) {
	d, b, alone := leader.dispatcher, new(batch[T, R]), probe
	if x := leader.extras; x != nil {
		b.from, alone = x.half, probe || x.failedAlone
	}
	b.items = make([]*item[T, R], 0, min(d.handler.Size, d.counts[Ready]))
	b.add(leader)
	for len(b.items) < d.handler.Size && !alone {
		it := b.candidate()
		if it == nil {
			break
		}
		if admitted, _ := it.series.Admit(guard.BatchMember); admitted {
			b.add(it)
		}
	}
	b.start()
}

func (b *batch[T, R]) candidate() *item[T, R] {
	switch {
	case b.from == nil:
		return b.items[0].lane.member()
	case b.from.items.Empty():
		return nil
	}
	return b.from.items.Front()
}

func (b *batch[T, R]) add(it *item[T, R]) {
	if n := len(b.items); n == 0 || b.items[n-1].scope != it.scope {
		b.releases = append(b.releases, it.scope.Hold())
	}
	b.items = append(b.items, it)
	it.start(&b.task)
	it.batch = b
}

func (b *batch[T, R]) start() {
	leader := b.items[0]
	d := leader.dispatcher
	ctx := d.ctx
	if len(b.items) == 1 {
		ctx = leader.context()
	}
	ctx = leader.series.Begin(ctx)
	for _, it := range b.items[1:] {
		it.series.Begin(d.ctx)
	}
	d.hangs.watch(leader)
	d.work.StartIn(ctx, &b.task, d.workers.contexts.New(), b)
	b.launched = true
	if b.interrupted {
		b.task.Stop()
	}
}

func (b *batch[T, R]) interrupt() {
	b.interrupted = true
	if b.launched {
		b.task.Stop()
	}
}

// Do implements engine.Work.
func (b *batch[T, R]) Do(ctx context.Context) error {
	leader := b.items[0]
	return series.TryBatch(ctx, &leader.series, leader.dispatcher.handler.Batch, b.inputs)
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
	leader := b.items[0]
	d := leader.dispatcher
	d.workers.idle++
	for _, release := range b.releases {
		release() // That takes effect in a later job.
	}
	named, whole, mistake := leader.series.ReadBatch(err, len(b.items), func(i int) *series.Item { return &b.items[i].series })
	for i, it := range b.items {
		it.batch = nil
		if whole.Err == nil && (named == nil || named[i] == nil) {
			d.source.Finished(it.input, Running)
		}
	}
	if mistake != nil {
		d.Abort(mistake)
	}
	switch {
	case whole.Err == nil:
		b.concludeEach(named, whole.Skipped)
	case b.interrupted || mistake != nil:
		for _, it := range b.items {
			it.requeue(err)
		}
	case len(b.items) == 1 || whole.Refused:
		b.concludeAll(whole)
	default:
		b.split(whole)
	}
	d.dispatch()
}

// concludeEach takes a call that said how each item went. The guards hear of the
// successes first, and of one failure at most.
func (b *batch[T, R]) concludeEach(named map[int]error, skipped bool) {
	if b.from != nil && !skipped && len(named) < len(b.items) {
		b.from.family.succeeded = true
	}
	quiet := false
	var failed []int
	for i, it := range b.items {
		if named != nil && named[i] != nil {
			failed = append(failed, i)
		} else if quiet = true; it.returned() {
			it.series.Conclude(nil, !skipped)
		}
	}
	for _, i := range failed {
		if it := b.items[i]; b.interrupted {
			it.requeue(named[i])
		} else if it.returned() {
			it.series.Conclude(named[i], quiet)
			quiet = true
		}
	}
}

func (b *batch[T, R]) concludeAll(whole guard.Outcome) {
	quiet := false
	if b.from != nil {
		b.from.pair.failed++
		quiet = b.from.family.failAlone()
	}
	for _, it := range b.items {
		if it.returned() {
			it.more().failedAlone = it.more().failedAlone || !whole.Refused
			it.series.Conclude(whole.Err, quiet)
		}
	}
}

// requeue puts back an item whose call was cancelled for the sake of another.
func (it *item[T, R]) requeue(err error) {
	it.series.Interrupt(err)
	if it.returned() {
		it.lineUp(retryQueue)
	}
}
