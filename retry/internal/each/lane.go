package each

import (
	"slices"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/retry/internal/guard"
)

// lane is the items that have the same guards.
type lane[T, R any] struct {
	lanes         *lanes[T, R]
	guards        guard.Set
	members       int // in any state that is not final
	place         fifo.Link[*lane[T, R]]
	amongRetrying fifo.Link[*lane[T, R]]
	spares        Spares[guard.Permits]
	pace          *pace // nil until a guard from PolicyFor holds it, with Parking

	head   *item[T, R]                       // the one that is Head; the others wait behind it
	queues [halfQueue]fifo.List[*item[T, R]] // those that are Ready, but for the halves
	halves []*half[T, R]                     // that have such items; the next to go is last
	sizes  [halfQueue + 1]int
	// counted is what the lane adds to the dispatcher's Runnable.
	counted int
	turn    queue         // the queue that went last
	flushed bool          // one of the items that may share a batch has waited enough already
	timer   *engine.Timer // for a batch's maxWait
}

// queue is where in its lane a Ready item is.
type queue uint8

// The first three queues take turns, so that none starves another.
const (
	aloneQueue queue = iota // retries that have no batch to share
	retryQueue
	freshQueue
	frontQueue // it was Head, and its turn has come
	halfQueue
)

func (l *lane[T, R]) init(ls *lanes[T, R], guards *guard.Set) {
	l.lanes, l.guards, l.place.Value, l.amongRetrying.Value = ls, *guards, l, l
}

// leave counts a member out.
func (l *lane[T, R]) leave() {
	if l.members--; l.members == 0 {
		l.dropIfIdle()
	}
}

func (l *lane[T, R]) dropIfIdle() {
	if l.members == 0 && l != &l.lanes.usual && !l.awaitsParked() {
		delete(l.lanes.others, l.guards)
	}
}

// lineUp makes the item Ready, in the given queue unless a batch has given it another.
func (it *item[T, R]) lineUp(q queue) {
	flush := it.state == Held || it.state == Running
	it.become(Ready)
	if it.dispatcher.handler.Size > 1 {
		q = it.batchQueue(q, flush)
	}
	it.lane.push(it, q)
	if left := it.series.TimeLeft(); left < guard.Forever {
		it.setTimer(left)
	}
}

// batchQueue returns the queue for an item that may share a batch. With flush, that does
// not wait to fill.
func (it *item[T, R]) batchQueue(q queue, flush bool) queue {
	switch x := it.extras; {
	case q == frontQueue:
		return q
	case x != nil && x.half != nil:
		return halfQueue
	case x != nil && x.failedAlone:
		return aloneQueue
	case q == retryQueue:
		it.startBatchWait()
	}
	// It may have spent its wait behind its key, or have no time for one.
	left := it.startBy - it.scope.JobTime()
	it.lane.flushed = it.lane.flushed || flush || left <= 0 || it.series.HasFailed() && left >= it.series.TimeLeft()
	return q
}

func (it *item[T, R]) startBatchWait() {
	it.startBy = it.scope.JobTime() + it.dispatcher.handler.longestWait
}

func (l *lane[T, R]) push(it *item[T, R], q queue) {
	it.queue = q
	l.sizes[q]++
	if q == halfQueue {
		l.pushHalf(it, it.extras.half)
	} else {
		l.queues[q].Push(&it.place)
	}
	if q < freshQueue && !l.amongRetrying.Linked() {
		l.lanes.retrying.Push(&l.amongRetrying)
	}
	l.recount()
	l.stir()
}

func (l *lane[T, R]) remove(it *item[T, R]) {
	it.place.Remove()
	l.sizes[it.queue]--
	if it.queue == halfQueue && it.extras.half.items.Empty() {
		l.halves = slices.DeleteFunc(l.halves, func(h *half[T, R]) bool { return h == it.extras.half })
	}
	l.flushed = l.flushed && l.batchable() > 0
	if l.recount() > 0 {
		return
	}
	l.place.Remove()
	l.amongRetrying.Remove()
	if l.timer != nil {
		l.timer.Stop()
	}
}

func (l *lane[T, R]) setHead(it *item[T, R]) {
	l.head = it
	if l.recount() > 0 && it == nil {
		l.stir()
	}
}

// recount keeps the dispatcher's Runnable, and returns how many items are Ready.
func (l *lane[T, R]) recount() (ready int) {
	ready = l.batchable() + l.sizes[aloneQueue] + l.sizes[frontQueue] + l.sizes[halfQueue]
	runnable := ready
	if l.head != nil {
		runnable = 0
		if l == &l.lanes.usual {
			runnable = ready + 1
		}
	}
	l.lanes.runnable += runnable - l.counted
	l.counted = runnable
	return ready
}

// batchable counts the items from which a new batch is made.
func (l *lane[T, R]) batchable() int { return l.sizes[retryQueue] + l.sizes[freshQueue] }

// stir has the lane looked at again.
func (l *lane[T, R]) stir() {
	if !l.place.In(&l.lanes.stirred) {
		l.place.Remove()
		l.lanes.stirred.Push(&l.place)
	}
}

// leader returns the item that starts the next call, or nil if none is due.
func (l *lane[T, R]) leader() *item[T, R] {
	if l.head != nil {
		return nil
	}
	if l.sizes[frontQueue] > 0 {
		return l.queues[frontQueue].Front()
	}
	for _, h := range slices.Backward(l.halves) {
		if h.absent == 0 {
			return h.items.Front()
		}
	}
	due := l.lanes.dispatcher.handler.Size == 1 || l.batchIsDue()
	if due && l.sizes[aloneQueue]+l.sizes[retryQueue] == 0 && l.sizes[freshQueue] > 0 {
		l.turn = freshQueue
		return l.queues[freshQueue].Front()
	}
	for range frontQueue {
		l.turn = (l.turn + 1) % frontQueue
		if l.sizes[l.turn] > 0 && (due || l.turn == aloneQueue) {
			return l.queues[l.turn].Front()
		}
	}
	return nil
}

// member returns an item to join a batch that has been started, or nil.
func (l *lane[T, R]) member() *item[T, R] {
	retries, fresh := &l.queues[retryQueue], &l.queues[freshQueue]
	switch {
	case !retries.Empty() && (fresh.Empty() || l.turn == retryQueue):
		return retries.Front()
	case !fresh.Empty():
		return fresh.Front()
	}
	return nil
}

// batchIsDue reports whether a batch should start. If it is to wait, it sets the timer.
func (l *lane[T, R]) batchIsDue() bool {
	d := l.lanes.dispatcher
	if n := l.batchable(); n >= d.handler.Size || n == 0 || l.flushed || d.supply != guard.Flowing && !d.opts.FlushesOnDemand {
		return true
	}
	left, now := guard.Forever, d.work.JobTime()
	for q := retryQueue; q <= freshQueue; q++ {
		if l.sizes[q] > 0 {
			left = min(left, l.queues[q].Front().startBy-now)
		}
	}
	if left > 0 && d.handler.longestWait < guard.Forever/2 {
		if l.timer == nil {
			l.timer = d.work.NewTimer(func() {
				l.stir()
				d.dispatch()
			})
		}
		if !l.timer.Pending() {
			l.timer.Set(left)
		}
	}
	return left <= 0
}
