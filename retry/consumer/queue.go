package consumer

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/internal/suspect"
)

// queue is a session's link to a Queue. This file has what it holds; receive.go,
// ack.go, keepalive.go, suspect.go and reserve.go have what it does with that.
type queue[M any] struct {
	Queue[M]
	s       *session[M]
	inspect func(M) (size int, unfit error)

	// Touched only on the subscription's queue.
	receivers []*receiver[M]
	inStage   int  // deliveries that were given to the stage, and have not been released
	probing   bool // one more may be taken beyond the limits
	watching  bool // what to receive depends on the stage's next move
	acks      acks
	suspects  suspects[M]

	stopping atomic.Bool
	// renewing is held during KeepAlive, and during a HandBack before the end.
	renewing chan struct{}
	arrival  chan struct{} // has a token after a message has come

	mu sync.Mutex
	holdings[M]
}

// holdings are the messages that a queue has. They are under its lock.
type holdings[M any] struct {
	held    fifo.List[*delivery[M]] // in order of arrival
	byID    map[string]*delivery[M] // the same
	bytes   int
	backlog fifo.Ring[*delivery[M]] // held, and not yet given to the stage
	awoken  bool                    // the feed will look at the backlog
	// The last few finished messages whose acks got no answer, and so may come again.
	unconfirmed      map[string]*delivery[M]
	unconfirmedOrder fifo.Ring[string]
}

// lease is the broker's loan of one message.
type lease[M any] struct {
	id    string
	from  *receiver[M]
	entry suspect.Entry
	tried bool // it has been in the handler alone

	// Under the queue's lock.
	suspect.Standing
	latest  M             // the last delivery, to which the broker listens
	renewed time.Duration // on the scheduler's clock
	acked   bool
	fate    fate
	repeats int // deliveries since its ack went unanswered
}

// fate is where a message has been sent, other than to its handler.
type fate uint8

const (
	kept fate = iota
	parked
	deadLettered
)

func (q *queue[M]) setFate(d *delivery[M], f fate) {
	if q == nil {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	d.lease.fate = f
}

func openQueue[M any](ctx context.Context, s *session[M]) (link[M], error) {
	adapter, err := s.source.queue(ctx)
	if err != nil {
		return nil, err
	}
	q := &queue[M]{
		Queue: adapter, s: s, inspect: s.inspector(adapter.Size, adapter.Check),
		holdings: holdings[M]{byID: map[string]*delivery[M]{}, unconfirmed: map[string]*delivery[M]{}},
		renewing: make(chan struct{}, 1), arrival: make(chan struct{}, 1),
	}
	switch {
	case q.ID == nil || q.Receive == nil || q.Ack == nil:
		err = fault.Misuse("consumer: a Queue needs ID, Receive and Ack")
	case q.KeepAlive != nil && q.Lease == nil:
		err = fault.Misuse("consumer: a Queue with KeepAlive needs Lease")
	}
	return q, err
}

func (q *queue[M]) start() {
	s := q.s
	s.queue, s.traits.name, s.traits.Clone = q, q.Name, q.Clone
	q.suspects.timer = s.feed.NewTimer(s.feed.pump.Wake)
	s.feed.OnStop(func() { q.stopping.Store(true) })
	q.receivers = []*receiver[M]{{activity: "receive", receive: q.Receive, singly: q.Deliveries != nil}}
	if q.ReceiveParked != nil {
		q.receivers = append(q.receivers, &receiver[M]{activity: "receive parked", receive: q.ReceiveParked, parked: true, singly: q.Deliveries != nil})
	}
	if q.KeepAlive != nil {
		s.inBackground(q.keepAlive)
	}
	if q.Watch != nil {
		s.inBackground(q.Watch)
	}
	s.wake()
}

// deliver takes a message from a Receive, on any goroutine.
func (q *queue[M]) deliver(from *receiver[M], m M) {
	d := &delivery[M]{session: q.s, lease: &lease[M]{id: q.ID(m), from: from, latest: m, renewed: sched.Now()}}
	d.place.Value = d
	d.message.Reserve(m)
	d.size, d.unfit = q.inspect(m)
	singly, mistake := q.countDeliveries(d)
	id := d.lease.id
	if id == "" {
		mistake = fault.Misuse("consumer: the Queue's ID is empty for a message")
	}
	isParkedCopy := q.isParkedCopy(id, m)

	q.mu.Lock()
	defer q.mu.Unlock()
	if mistake != nil {
		q.held.Push(&d.place) // It is handed back at the end.
		q.s.scope.Send(func() { q.s.end(mistake) })
		return
	}
	if known := q.byID[id]; known != nil && !isParkedCopy {
		known.lease.latest, known.lease.renewed, known.lease.Spare = m, d.lease.renewed, d.lease.Spare
		return
	}
	if finished := q.unconfirmed[id]; finished != nil {
		delete(q.unconfirmed, id)
		d.lease.repeats = finished.lease.repeats + 1
		// A dead letter that comes again may have been replayed in place.
		if !isParkedCopy && finished.lease.fate != deadLettered {
			d.finished.Store(true)
			d.lease.fate, d.lease.Suspect = finished.lease.fate, false
		}
	}
	from.singly = singly
	q.byID[id] = d
	q.bytes += d.size
	q.held.Push(&d.place)
	q.backlog.Push(d)
	signal(q.arrival)
	if !q.awoken {
		q.awoken = true
		q.s.feed.Send(q.s.feed.pump.Wake)
	}
}

// isParkedCopy reports whether m has the ID of a message that this member has parked, and
// other Progress. It was then parked in place, and is no redelivery.
func (q *queue[M]) isParkedCopy(id string, m M) bool {
	parking := q.s.opts.Parking
	if parking == nil {
		return false
	}
	q.mu.Lock()
	known := cmp.Or(q.byID[id], q.unconfirmed[id])
	wasParked := known != nil && known.lease.fate == parked
	q.mu.Unlock()
	if !wasParked {
		return false
	}
	var was, is retry.Progress
	panicked := fault.Contain(func() { was, is = parking.Progress(known.Peek()), parking.Progress(m) })
	return panicked != nil || was.Attempts != is.Attempts || !was.Due.Equal(is.Due)
}

func (q *queue[M]) next() *delivery[M] {
	for {
		d := q.take()
		switch {
		case d == nil:
			q.regulate()
			return nil
		case d.finished.Load():
			q.acknowledge(d, func() { q.release(d) })
		default:
			return d
		}
	}
}

// take returns the front of the backlog, if the stage may have it now.
func (q *queue[M]) take() *delivery[M] {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.awoken = false
	if q.backlog.Len() == 0 || q.inStage >= q.s.limits.MaxPending && !q.probing || !q.letIn() {
		return nil
	}
	q.inStage++
	q.probing = false
	return q.backlog.Pop()
}

func (q *queue[M]) release(d *delivery[M]) {
	q.inStage--
	if d.lease.entry == suspect.AloneNearLimit {
		q.suspects.Release()
	}
	q.clear(d)
	q.s.wake()
	q.mu.Lock()
	defer q.mu.Unlock()
	isLatest := q.byID[d.lease.id] == d
	q.forget(d)
	if d.lease.acked || !isLatest {
		return
	}
	q.unconfirmed[d.lease.id] = d
	q.unconfirmedOrder.Push(d.lease.id)
	if q.unconfirmedOrder.Len() > max(q.s.limits.MaxPending, 1024) {
		delete(q.unconfirmed, q.unconfirmedOrder.Pop())
	}
}

func (q *queue[M]) forget(d *delivery[M]) {
	d.place.Remove()
	if q.byID[d.lease.id] == d {
		delete(q.byID, d.lease.id)
	}
	q.bytes -= d.size
}

// left acknowledges a message that was parked. Any other stays held, to be handed
// back at the end, in its order.
func (q *queue[M]) left(d *delivery[M]) {
	if d.finished.Load() {
		q.acknowledge(d, func() { q.release(d) })
	}
}

func (q *queue[M]) makingRoom() bool { return q.acks.underWay > 0 }

func (q *queue[M]) probe() {
	pending, bytes := q.s.limits.ProbeLimits()
	q.mu.Lock()
	q.probing = q.inStage < pending && q.bytes < bytes
	q.mu.Unlock()
	q.s.wake()
}

func (q *queue[M]) close(ctx context.Context) (lost, _ error) {
	lost = q.rescue(ctx)
	var unfinished []M
	q.mu.Lock()
	for d := range q.held.All() {
		if !d.finished.Load() {
			unfinished = append(unfinished, d.lease.latest)
		}
	}
	q.mu.Unlock()
	q.handBack(ctx, unfinished)
	if q.Close == nil {
		return lost, nil
	}
	return lost, q.Close(ctx)
}

const handBackTime = 5 * time.Second

func (q *queue[M]) handBack(ctx context.Context, messages []M) {
	if q.HandBack == nil || len(messages) == 0 {
		return
	}
	ctx, cancel := sched.From(ctx).WithTimeout(ctx, handBackTime)
	defer cancel()
	_ = q.HandBack(ctx, messages)
}

// signal leaves a token in ch, unless it has one.
func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

var errAcksMissed = errors.New("the broker delivers it, but keeps missing its acknowledgement; check the permissions")
