package kafkaretry

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/observable"
)

// partitions stands between the client's goroutines, which add records and take
// partitions away, and the subscription's queue, which feeds the records to Each.
type partitions struct {
	scope   *engine.Scope
	limit   int           // a partition that holds this many records is full
	window  int           // the most that one partition has in Each
	batch   int           // how many it gives Each at a time
	feed    *engine.Scope // paused while there is nothing to feed
	topUp   *engine.Timer
	stopped chan struct{} // closed with the scope
	drained chan struct{} // has a token after a full partition has got room

	mu       sync.Mutex
	client   *kgo.Client
	assigned map[partitionID]*assignment
	ready    fifo.List[*assignment] // those with a backlog and room, in turn
}

func newPartitions(s *engine.Scope, limit, window int) *partitions {
	ps := &partitions{
		scope: s, limit: limit, window: window, batch: min(window/2+1, 16), assigned: map[partitionID]*assignment{},
		stopped: make(chan struct{}), drained: make(chan struct{}, 1),
	}
	ps.topUp = s.NewTimer(ps.resumeFeed)
	s.OnStop(func() { close(ps.stopped) })
	return ps
}

// records is the source for Each, with a lane for each assignment.
func (ps *partitions) records() observable.Observable[*delivery] {
	return observable.Observable[*delivery](engine.New(func(s *engine.Scope, out engine.Sink[*delivery]) {
		var pump engine.Pump
		ps.feed = s.Gated()
		pump.Start(ps.feed, func() {
			for pump.Next() {
				batch := ps.next()
				for i := 0; i < len(batch) && s.Ready(); i++ {
					out.Next(&batch[i])
				}
				ps.feed.SetPaused(len(batch) == 0)
			}
		})
	}).InLanes(func(d *delivery, work *engine.Scope) *engine.Scope {
		if d.from.lane == nil {
			d.from.lane = work.Child()
		}
		return d.from.lane
	}))
}

func (ps *partitions) resumeFeed() { ps.feed.SetPaused(false) }

// next takes a batch from the partition whose turn it is.
func (ps *partitions) next() []delivery {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.ready.Empty() {
		return nil
	}
	a := ps.ready.Pop()
	batch := make([]delivery, min(ps.batch, a.backlog.Len(), ps.window-a.pendingCount))
	for i := range batch {
		a.take(&batch[i])
	}
	ps.lineUp(a)
	return batch
}

func (ps *partitions) lineUp(a *assignment) {
	if a.backlog.Len() > 0 && a.pendingCount < ps.window && !a.turn.Linked() {
		ps.ready.Push(&a.turn)
	}
}

// add takes a poll's records. It waits for nothing, so it may run while rebalances are blocked.
func (ps *partitions) add(client *kgo.Client, fetches kgo.Fetches) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.client = client
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		if len(p.Records) == 0 {
			return
		}
		id := partitionID{p.Topic, p.Partition}
		a := ps.assigned[id]
		if a == nil {
			a = &assignment{id: id, key: fmt.Sprintf("%s/%d", id.topic, id.number)}
			a.end = kgo.EpochOffset{Epoch: p.Records[0].LeaderEpoch, Offset: p.Records[0].Offset}
			a.turn.Value, ps.assigned[id] = a, a
		}
		for _, record := range p.Records {
			a.backlog.Push(record)
		}
		ps.lineUp(a)
	})
	ps.scope.Send(ps.resumeFeed)
}

// release is called, on the queue, as a record's result is delivered.
func (ps *partitions) release(d *delivery) {
	ps.mu.Lock()
	a := d.from
	d.place.Remove()
	a.pendingCount--
	if a.held() == ps.limit-1 {
		ps.setPaused(a, false)
		select {
		case ps.drained <- struct{}{}:
		default:
		}
	}
	ps.lineUp(a)
	room := ps.window - a.pendingCount
	backlog := a.turn.Linked()
	ps.mu.Unlock()
	// Feeding by the batch is much cheaper. The timer covers a batch that is slow to fill.
	switch {
	case backlog && room == ps.batch:
		ps.resumeFeed()
	case backlog && !ps.topUp.Pending():
		ps.topUp.Set(time.Millisecond)
	}
}

// excess counts the records that must finish before no partition that is still
// being fetched is full.
func (ps *partitions) excess() (records int) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for _, a := range ps.assigned {
		if !a.paused {
			records += max(a.held()-ps.limit+1, 0)
		}
	}
	return records
}

func (ps *partitions) pauseFull() {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for _, a := range ps.assigned {
		ps.setPaused(a, a.held() >= ps.limit)
	}
}

func (ps *partitions) setPaused(a *assignment, paused bool) {
	switch {
	case a.paused == paused:
	case paused:
		ps.client.PauseFetchPartitions(a.id.asSet())
	default:
		ps.client.ResumeFetchPartitions(a.id.asSet())
	}
	a.paused = paused
}

// revoke ends the assignments of some partitions, and returns them once their
// handlers have returned or ctx has ended.
func (ps *partitions) revoke(ctx context.Context, set map[string][]int32) []*assignment {
	var gone []*assignment
	ps.mu.Lock()
	for topic, numbers := range set {
		for _, number := range numbers {
			if a := ps.assigned[partitionID{topic, number}]; a != nil {
				delete(ps.assigned, a.id)
				a.turn.Remove()
				a.backlog = fifo.Ring[*kgo.Record]{}
				ps.setPaused(a, false) // The client would keep the pause for the next assignment.
				gone = append(gone, a)
			}
		}
	}
	ps.mu.Unlock()

	idle := make(chan struct{}, len(gone))
	for _, a := range gone {
		ps.scope.Send(func() {
			if a.lane == nil {
				idle <- struct{}{}
			} else {
				a.lane.Close(func() { idle <- struct{}{} })
			}
		})
	}
	for range gone {
		select {
		case <-idle:
		case <-ps.stopped:
		case <-ctx.Done():
		}
	}
	return gone
}

// mark gives the client the finished prefixes, of the current assignments and of
// some that have just ended, for its next commit.
func (ps *partitions) mark(client *kgo.Client, ended ...*assignment) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	offsets := map[string]map[int32]kgo.EpochOffset{}
	for _, a := range slices.AppendSeq(ended, maps.Values(ps.assigned)) {
		if offsets[a.id.topic] == nil {
			offsets[a.id.topic] = map[int32]kgo.EpochOffset{}
		}
		offsets[a.id.topic][a.id.number] = a.finishedPrefix()
	}
	client.MarkCommitOffsets(offsets)
}
