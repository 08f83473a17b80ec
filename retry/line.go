package retry

import (
	"slices"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/internal/sched"
)

// lines has the items that wait for a worker, in a line for each set of guards. So
// those that wait their turn at one limiter hold up no others.
type lines[T, R any] struct {
	dispatcher *dispatcher[T, R]
	usual      line[T, R] // for the guards of Each's own policy
	others     map[[guardKinds]guard]*line[T, R]
	ready      fifo.List[*line[T, R]] // they may have something to start, and take turns
	filling    fifo.List[*line[T, R]] // they wait for a batch to fill
	retrying   fifo.List[*line[T, R]] // they have retries, which get every other worker
	retryNext  bool
	items      int
	heldApart  int // the items in blocked lines other than the usual one
}

// line is the items that have the same guards.
type line[T, R any] struct {
	owner         *lines[T, R]
	guards        [guardKinds]guard
	place         fifo.Link[*line[T, R]]
	amongRetrying fifo.Link[*line[T, R]]
	timer         *engine.Timer // for a batch's maxWait

	head    *item[T, R] // it has asked the guards, and was told to wait its turn
	blocked bool        // and it is still waiting
	halves  []*half[T, R]
	queues  [3]fifo.List[*item[T, R]]
	turn    int  // the queue that went last
	items   int  // in all of these
	rushed  bool // one of the company has waited enough already
	company int  // those in the queues that may share a batch
}

// The queues of a line. They take turns, so none starves another.
const (
	aloneQueue = iota // retries that have no batch to share
	retryQueue
	freshQueue
)

func (ls *lines[T, R]) init(d *dispatcher[T, R]) {
	ls.dispatcher = d
	ls.usual = line[T, R]{owner: ls, guards: d.rules.guards}
	ls.usual.place.Value, ls.usual.amongRetrying.Value = &ls.usual, &ls.usual
}

// of returns the line for items with the given rules.
func (ls *lines[T, R]) of(r *rules) *line[T, R] {
	if r == ls.dispatcher.rules || r.guards == ls.usual.guards {
		return &ls.usual
	}
	l := ls.others[r.guards]
	if l == nil {
		if ls.others == nil {
			ls.others = map[[guardKinds]guard]*line[T, R]{}
		}
		l = &line[T, R]{owner: ls, guards: r.guards}
		l.place.Value, l.amongRetrying.Value, ls.others[r.guards] = l, l, l
	}
	return l
}

// next returns an item that may be offered a worker, or nil.
func (ls *lines[T, R]) next() (*line[T, R], *item[T, R]) {
	if !ls.retrying.Empty() {
		ls.favourRetry()
	}
	for !ls.ready.Empty() {
		l := ls.ready.Front()
		if it := l.leader(); it != nil {
			if ls.ready.Back() != l {
				ls.ready.Push(&ls.ready.Pop().place)
			}
			return l, it
		}
		l.place.Remove()
		if !l.blocked && l.company > 0 {
			ls.filling.Push(&l.place)
		}
	}
	return nil, nil
}

// favourRetry moves a line with a retry to the front, every other time. Within one line,
// the queues see to that.
func (ls *lines[T, R]) favourRetry() {
	ls.retryNext = !ls.retryNext
	for ls.retryNext && !ls.retrying.Empty() {
		l := ls.retrying.Pop()
		if l.queues[retryQueue].Empty() && l.queues[aloneQueue].Empty() {
			continue
		}
		ls.retrying.Push(&l.amongRetrying)
		if l.place.In(&ls.ready) && ls.ready.Front() != l {
			l.place.Remove()
			ls.ready.PushFront(&l.place)
			l.turn = freshQueue
		}
		return
	}
}

func (ls *lines[T, R]) ripenAll() {
	for !ls.filling.Empty() {
		ls.filling.Front().stir()
	}
}

// stir has the line looked at again.
func (l *line[T, R]) stir() {
	if !l.place.In(&l.owner.ready) {
		l.place.Remove()
		l.owner.ready.Push(&l.place)
	}
}

func (l *line[T, R]) push(it *item[T, R], queue int) {
	it.line, it.shares = l, queue != aloneQueue
	l.queues[queue].Push(&it.place)
	if it.shares {
		l.company++
	}
	if queue != freshQueue && !l.amongRetrying.Linked() {
		l.owner.retrying.Push(&l.amongRetrying)
	}
	l.count(+1)
	l.stir()
}

// pushHalf adds an item to its half of a batch, and the half to the line.
func (l *line[T, R]) pushHalf(it *item[T, R], h *half[T, R]) {
	if h.items.Empty() {
		// Depth first: the deepest half goes first, and of two halves the left.
		i, _ := slices.BinarySearchFunc(l.halves, h, (*half[T, R]).compare)
		l.halves = slices.Insert(l.halves, i, h)
	}
	it.line = l
	h.items.Push(&it.place)
	h.absent--
	l.count(+1)
	l.stir()
}

func (l *line[T, R]) count(change int) {
	l.items += change
	l.owner.items += change
	if l.blocked && l != &l.owner.usual {
		l.owner.heldApart += change
	}
	if l.items > 0 {
		return
	}
	l.place.Remove()
	l.amongRetrying.Remove()
	if l.timer != nil {
		l.timer.Stop()
	}
	if l != &l.owner.usual {
		delete(l.owner.others, l.guards)
	}
}

// leader returns the item that starts the next call, or nil if none is due.
func (l *line[T, R]) leader() *item[T, R] {
	if l.blocked {
		return nil
	}
	if l.head != nil {
		return l.head
	}
	for _, h := range slices.Backward(l.halves) {
		if h.absent == 0 {
			return h.items.Front()
		}
	}
	ripe := l.ripe()
	for range l.queues {
		l.turn = (l.turn + 1) % len(l.queues)
		if q := &l.queues[l.turn]; !q.Empty() && (ripe || l.turn == aloneQueue) {
			return q.Front()
		}
	}
	return nil
}

// companion returns an item to join a batch that has been started, or nil.
func (l *line[T, R]) companion() *item[T, R] {
	retries, fresh := &l.queues[retryQueue], &l.queues[freshQueue]
	switch {
	case !retries.Empty() && (fresh.Empty() || l.turn == retryQueue):
		return retries.Front()
	case !fresh.Empty():
		return fresh.Front()
	}
	return nil
}

// ripe reports whether a batch should start. If it is to wait, ripe sets the timer.
func (l *line[T, R]) ripe() bool {
	d := l.owner.dispatcher
	if l.company >= d.batchSize || l.company == 0 || d.hurried || l.rushed {
		return true
	}
	left, now := forever, sched.Now()
	for queue := retryQueue; queue <= freshQueue; queue++ {
		if q := &l.queues[queue]; !q.Empty() {
			left = min(left, q.Front().extras.startBy-now)
		}
	}
	if left > 0 && d.maxWait > 0 {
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

// block has the whole line wait behind one of its items.
func (l *line[T, R]) block(it *item[T, R]) {
	if l.head != it {
		l.detach(it)
	}
	l.head = it
	l.setBlocked(true)
}

func (l *line[T, R]) unblock() {
	l.setBlocked(false)
	l.stir()
}

func (l *line[T, R]) setBlocked(blocked bool) {
	switch {
	case l.blocked == blocked || l == &l.owner.usual:
	case blocked:
		l.owner.heldApart += l.items
	default:
		l.owner.heldApart -= l.items
	}
	l.blocked = blocked
}

func (l *line[T, R]) remove(it *item[T, R]) {
	if l.head == it {
		l.head = nil
		l.unblock()
	} else {
		l.detach(it)
	}
	it.line = nil
	if it.extras != nil {
		it.extras.half = nil
		it.stopResting()
	}
	l.count(-1)
}

// detach takes an item out of its queue or half.
func (l *line[T, R]) detach(it *item[T, R]) {
	it.place.Remove()
	if it.shares {
		it.shares = false
		l.company--
		l.rushed = l.rushed && l.company > 0
	}
	if h := it.half(); h != nil && h.items.Empty() {
		l.halves = slices.DeleteFunc(l.halves, func(other *half[T, R]) bool { return other == h })
	}
}
