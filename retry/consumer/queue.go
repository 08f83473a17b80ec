package consumer

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/internal/lease"
	"github.com/rebound-go/rebound/retry/internal/suspect"
)

// queue is a session's link to a Queue. This file has what it holds; receive.go,
// ack.go, void.go, suspect.go and reserve.go have what it does with that.
type queue[M any] struct {
	Queue[M]
	s       *session[M]
	inspect func(M) (size int, unfit error)
	keeper  *lease.Keeper[M]

	// Touched only on the subscription's queue.
	receivers  []*receiver[M]
	inStage    int    // deliveries that were given to the stage, and have not been released
	probing    bool   // one more may be taken beyond the limits
	watching   bool   // what to receive depends on the stage's next move
	cancelling int    // calls for void deliveries that have yet to return
	behindAcks func() // to call when no ack is under way
	suspects   suspects[M]

	stopping atomic.Bool

	mu sync.Mutex
	holdings[M]
}

// holdings are the messages that a queue has. They are under its lock.
type holdings[M any] struct {
	held      fifo.List[*delivery[M]] // in order of arrival
	byID      map[string]*delivery[M] // the same
	bytes     int
	backlog   fifo.Ring[*delivery[M]] // held, and not yet given to the stage
	voidIsNew bool                    // cancelVoid is about to run
	awoken    bool                    // the feed will look at the backlog
	// The last few finished messages whose acks got no answer, and so may come again.
	unconfirmed      map[string]*delivery[M]
	unconfirmedOrder fifo.Ring[string]
}

// loan is what the queue knows of a message that it holds.
type loan[M any] struct {
	lease.Lease[M]
	id    string
	key   string // from Queue.Key
	from  *receiver[M]
	entry suspect.Entry
	tried bool // it has been in the handler alone

	// Under the queue's lock.
	suspect.Standing
	fate      fate
	repeats   int  // deliveries since its ack went unanswered
	cancelled bool // for being void; the subscription's queue may read it without the lock
}

func leasesOf[M any](all ...*delivery[M]) (leases []*lease.Lease[M]) {
	for _, d := range all {
		leases = append(leases, &d.loan.Lease)
	}
	return leases
}

// fate is where a message has been sent, other than to its handler.
type fate uint8

const (
	kept fate = iota
	parked
	deadLettered
)

func (q *queue[M]) setFate(d *delivery[M], f fate) {
	if q != nil {
		q.mu.Lock()
		defer q.mu.Unlock()
		d.loan.fate = f
	}
}

func openQueue[M any](ctx context.Context, s *session[M]) (link[M], error) {
	adapter, err := s.source.queue(ctx)
	if err != nil {
		return nil, err
	}
	q := &queue[M]{
		Queue: adapter, s: s, inspect: s.inspector(adapter.Size, adapter.Check),
		holdings: holdings[M]{byID: map[string]*delivery[M]{}, unconfirmed: map[string]*delivery[M]{}},
	}
	switch {
	case q.ID == nil || q.Receive == nil || q.Ack == nil && q.AckBatch == nil:
		err = fault.Misuse("consumer: a Queue needs ID, Receive and Ack")
	case q.BatchSize < 0 || q.Receivers < 0 || q.Receivers > 1 && q.BatchSize == 0:
		err = fault.Misuse("consumer: a Queue's BatchSize and Receivers cannot be negative, and several Receivers need a BatchSize")
	case q.KeepAlive != nil && q.Lease == nil:
		err = fault.Misuse("consumer: a Queue with KeepAlive needs Lease")
	}
	q.BatchSize = cmp.Or(max(q.BatchSize, 0), math.MaxInt)
	calls := lease.Options[M]{
		Ack: q.AckBatch, KeepAlive: q.KeepAlive, HandBack: q.HandBack, AckSize: q.BatchSize, BatchSize: q.BatchSize,
		Report: s.troubles.Report, Work: s.work, Context: s.troubles.In,
		Voided: func() {
			q.mu.Lock()
			defer q.mu.Unlock()
			q.noticeVoid()
		},
	}
	if q.AckBatch == nil {
		calls.AckSize, calls.Ack = 1, func(ctx context.Context, one []M) error { return q.Ack(ctx, one[0]) }
	}
	q.keeper = lease.NewKeeper(calls)
	return q, err
}

func (q *queue[M]) start() {
	s := q.s
	s.queue, s.traits.name, s.traits.Clone = q, q.Name, q.Clone
	q.suspects.timer = s.feed.NewTimer(s.feed.pump.Wake)
	s.feed.OnStop(func() { q.stopping.Store(true) })
	q.receivers = []*receiver[M]{{activity: "receive", receive: q.Receive, most: q.Receivers, singly: q.Deliveries != nil}}
	if q.ReceiveParked != nil {
		q.receivers = append(q.receivers, &receiver[M]{activity: "receive parked", receive: q.ReceiveParked, parked: true, singly: q.Deliveries != nil})
	}
	if q.KeepAlive != nil {
		s.inBackground(func(ctx context.Context) error {
			return q.keeper.KeepAlive(ctx, q.Lease, func() []*lease.Lease[M] {
				q.mu.Lock()
				defer q.mu.Unlock()
				return leasesOf(slices.Collect(q.held.All())...)
			})
		})
	}
	if q.Watch != nil {
		s.inBackground(q.Watch)
	}
	s.wake()
}

// deliver takes a message from a Receive, on any goroutine.
func (q *queue[M]) deliver(from *receiver[M], m M) {
	d := &delivery[M]{session: q.s, wasParked: from.parked, loan: &loan[M]{id: q.ID(m), from: from}}
	d.place.Value = d
	d.message.Reserve(m)
	d.size, d.unfit = q.inspect(m)
	singly, mistake := q.countDeliveries(d)
	id := d.loan.id
	if id == "" {
		mistake = fault.Misuse("consumer: the Queue's ID is empty for a message")
	}
	isParkedCopy := q.isParkedCopy(id, m)
	if q.Key != nil {
		d.loan.key = q.Key(m)
	}
	var lifetime context.Context
	if q.Lifetime != nil {
		lifetime = q.Lifetime(m)
	}

	q.mu.Lock()
	defer q.mu.Unlock()
	switch known := q.byID[id]; {
	case known == nil || isParkedCopy || mistake != nil:
	case known.isVoid():
		q.noticeVoid()
	default:
		q.keeper.Lend(lifetime, &known.loan.Lease, m)
		known.loan.Spare = d.loan.Spare
		return
	}
	q.keeper.Lend(lifetime, &d.loan.Lease, m)
	q.held.Push(&d.place)
	if mistake != nil { // It is handed back at the end.
		q.s.scope.Send(func() { q.s.end(mistake) })
		return
	}
	if finished := q.unconfirmed[id]; finished != nil {
		delete(q.unconfirmed, id)
		d.loan.repeats = finished.loan.repeats + 1
		// A dead letter that comes again may have been replayed in place.
		if !isParkedCopy && finished.loan.fate != deadLettered {
			d.finished.Store(true)
			d.loan.fate, d.loan.Suspect = finished.loan.fate, false
		}
	}
	from.singly = singly
	q.byID[id] = d
	q.bytes += d.size
	q.backlog.Push(d)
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
	wasParked := known != nil && known.loan.fate == parked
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
	if q.backlog.Len() == 0 || q.voidIsNew || q.cancelling > 0 {
		return nil
	}
	// One that is unfit needs only its dead letter, and may have no delivery left to wait for room.
	if q.inStage >= q.s.limits.MaxPending && !q.probing && q.backlog.Front().unfit == nil || !q.letIn() {
		return nil
	}
	q.inStage++
	q.probing = false
	return q.backlog.Pop()
}

func (q *queue[M]) release(d *delivery[M]) {
	q.inStage--
	if d.loan.entry == suspect.AloneNearLimit {
		q.suspects.Release()
	}
	q.clear(d)
	q.s.wake()
	q.mu.Lock()
	defer q.mu.Unlock()
	isLatest := q.byID[d.loan.id] == d
	q.forget(d)
	if d.loan.Acked() || !isLatest || !d.finished.Load() {
		return
	}
	q.unconfirmed[d.loan.id] = d
	q.unconfirmedOrder.Push(d.loan.id)
	if q.unconfirmedOrder.Len() > max(q.s.limits.MaxPending, 1024) {
		delete(q.unconfirmed, q.unconfirmedOrder.Pop())
	}
}

func (q *queue[M]) forget(d *delivery[M]) {
	d.place.Remove()
	d.loan.Unwatch()
	if q.byID[d.loan.id] == d {
		delete(q.byID, d.loan.id)
	}
	q.bytes -= d.size
}

// left acknowledges a message that was parked, and lets a void one go. Any other stays held,
// to be handed back at the end, in its order.
func (q *queue[M]) left(d *delivery[M]) {
	if d.finished.Load() {
		q.acknowledge(d, func() { q.release(d) })
	} else if d.loan.cancelled {
		q.release(d)
	}
}

func (q *queue[M]) makingRoom() bool { return q.keeper.Acking() }

func (q *queue[M]) probe() {
	pending, bytes := q.s.limits.ProbeLimits()
	q.mu.Lock()
	q.probing = q.inStage < pending && q.bytes < bytes
	q.mu.Unlock()
	q.s.wake()
}

func (q *queue[M]) close(ctx context.Context) (lost, _ error) {
	lost = q.rescue(ctx)
	var unfinished []*delivery[M]
	q.mu.Lock()
	for d := range q.held.All() {
		if d.loan.Unwatch(); !d.finished.Load() {
			unfinished = append(unfinished, d)
		}
	}
	q.mu.Unlock()
	q.keeper.HandBack(ctx, leasesOf(unfinished...))
	if q.Close == nil {
		return lost, nil
	}
	return lost, q.Close(ctx)
}
