package kafkaretry

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fifo"
)

// partitions stands between the client's goroutines, which add records and take
// partitions away, and the subscription's queue, which feeds the records to Each.
// The queue's side is in feed.go.
type partitions struct {
	scope   *engine.Scope
	limit   int           // a partition that holds this many records is full
	window  int           // the most that one partition has in Each
	batch   int           // how many it gives Each, and takes back, at a time
	feed    *engine.Scope // paused while there is nothing to feed
	topUp   *engine.Timer
	stopped chan struct{} // closed with the scope
	drained chan struct{} // has a token after a full partition has got room

	// Touched only on the queue.
	released []*delivery // their results are delivered, and they still count as pending
	spares   []*delivery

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
	ps.topUp = s.NewTimer(ps.countOut)
	s.OnStop(func() { close(ps.stopped) })
	return ps
}

// add takes a poll's records. It waits for nothing, so it may run while rebalances are blocked.
func (ps *partitions) add(client *kgo.Client, fetches kgo.Fetches) {
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		if len(p.Records) == 0 {
			return
		}
		id, run := partitionID{p.Topic, p.Partition}, pin(p.Records)
		ps.mu.Lock()
		defer ps.mu.Unlock()
		ps.client = client
		a := ps.assigned[id]
		if a == nil {
			a = &assignment{id: id, key: fmt.Sprintf("%s/%d", id.topic, id.number), end: run[0].at}
			a.turn.Value, ps.assigned[id] = a, a
		}
		a.backlog.push(run)
		ps.lineUp(a)
	})
	ps.scope.Send(ps.resumeFeed)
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
				a.backlog = backlog{}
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
