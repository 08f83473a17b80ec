package retry

import "github.com/rebound-go/rebound/internal/check"

// arrive asks the options about the item, and sends it on its way.
func (it *item[T, R]) arrive() {
	d := it.dispatcher
	if d.Monitor != nil {
		it.more().tally = d.Monitor.add()
	}
	if d.batchSize > 1 {
		it.startBatchWait()
	}
	var progress Progress
	err := contain(func() { it.inspect(&progress) })
	if err == nil && d.lender != nil {
		err = d.lender.Refuse(it.input)
	}
	it.scope.Own(&it.tie, it)
	if it.scope.Stopped() {
		return
	}
	if err != nil {
		it.follow(it.series.fail(err))
		return
	}
	if it.series.rules.guarded {
		it.series.join(it.context(), it)
	}
	if d.Parking == nil || it.unpark(progress) {
		it.takeKey()
	}
}

func (it *item[T, R]) inspect(progress *Progress) {
	d := it.dispatcher
	if d.Size != nil {
		it.size = max(d.Size(it.input), 0)
		d.bytes += it.size
	}
	if d.PolicyFor != nil {
		it.series.rules = d.PolicyFor(it.input).rules()
	}
	if d.Context != nil {
		it.more().ctx = d.Context(d.ctx, it.input)
		check.NotNil("retry.Each", "the context that Context returned", it.extras.ctx != nil)
	}
	if d.Parking != nil {
		*progress = d.Parking.Progress(it.input)
	}
}

// takeKey queues the item for a worker, or behind the others of its key.
func (it *item[T, R]) takeKey() {
	d := it.dispatcher
	if d.Key == nil {
		it.queue()
		return
	}
	var key string
	if err := contain(func() { key = d.Key(it.input) }); err != nil {
		it.follow(it.series.fail(err))
		return
	}
	switch taken := d.keys[key]; {
	case taken == nil:
		taken = &keyLine[T, R]{key: key}
		d.keys[key] = taken
		it.take(taken)
	case taken.free:
		it.take(taken)
	default:
		taken.waiting.Push(&it.place)
	}
}

// take gives the item its key, now that those before it have gone.
func (it *item[T, R]) take(key *keyLine[T, R]) {
	it.key, key.free = key, false
	if key.abandoned {
		it.dispatcher.leaving.Push(&it.place)
	} else {
		it.queue()
	}
}
