package kafkaretry

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/kafkaretry/internal/fault"
)

const (
	// stepTimeout limits a request that others wait for.
	stepTimeout = 5 * time.Second
	// errorPause is the wait before a request that failed is made again.
	errorPause = 100 * time.Millisecond
)

// member is one client's membership of a group.
type member struct {
	core      *consumer.Member[*kgo.Record]
	health    *health
	fetchSize fetchSize
	reads     *parkingTopics // for the member that reads parked records
	skips     *parkingTopics // for the other, whose options may take them in

	connected chan struct{} // closed once the next three are set
	client    *kgo.Client
	interest
	kill context.CancelFunc // abandons the client's requests

	// committing is held from reading positions until their commit is answered, and to
	// give up a partition. So no commit can come after its partition has moved.
	committing   sync.Mutex
	commitsByID  bool // as the latest answer shows; guarded by committing
	metadataRoom int  // for one partition; guarded by committing
	renewNow     chan struct{}
	lostWork     atomic.Bool // partitions were lost ahead of their commits, and none has come since

	mu       sync.Mutex
	assigned map[partitionID]*assignment
	topics   map[string]bool // of all that were ever assigned
}

func newMember(core *consumer.Member[*kgo.Record], fail func(error)) *member {
	return &member{
		core: core, health: newHealth(fail), assigned: map[partitionID]*assignment{}, topics: map[string]bool{},
		connected: make(chan struct{}), renewNow: make(chan struct{}, 1), metadataRoom: usualMetadataRoom,
	}
}

// poll takes records until ctx ends.
func (m *member) poll(ctx context.Context) {
	for ctx.Err() == nil {
		fetches := m.client.PollFetches(ctx)
		m.fetchSize.adjust()
		fetches.EachError(func(topic string, number int32, err error) { // The records of the same poll are from after it.
			if loss, ok := errors.AsType[*kgo.ErrDataLoss](err); ok {
				m.rewind(ctx, partitionID{topic, number}, loss)
			}
		})
		for _, fetch := range fetches {
			for _, topic := range fetch.Topics {
				for _, p := range topic.Partitions {
					m.take(ctx, topic, p)
				}
			}
		}
		m.client.AllowRebalance()
		if fetches.Empty() {
			sleep(ctx, errorPause) // The client does not back off from the errors that it passes on.
		} else {
			m.core.AwaitRoom(ctx)
		}
	}
}

// take waits for nothing, since rebalances are blocked while it runs.
func (m *member) take(ctx context.Context, topic kgo.FetchTopic, p kgo.FetchPartition) {
	id := partitionID{topic.Topic, p.Partition}
	if len(p.Records) > 0 {
		a, next := m.assign(id), after(p.Records[len(p.Records)-1])
		a.expect(topic.TopicID, position(p.Records[0]))
		m.noteLogStart(ctx, a, min(p.LogStartOffset, p.Records[0].Offset))
		a.unread.set(next.Offset)
		records := slices.DeleteFunc(p.Records, func(r *kgo.Record) bool { return r.Attrs.IsControl() || m.passesOver(r) })
		switch {
		case m.reads != nil:
			records = slices.DeleteFunc(records, func(r *kgo.Record) bool { return a.partition.Skips(position(r)) }) // Or they would move on again.
			a.arrivals.saw(max(p.HighWatermark, next.Offset), time.Time{})
			a.hold(ctx, func(ctx context.Context) { m.release(ctx, a, records, next) })
		case m.skips != nil && m.skips.isTier(id.topic):
			a.add(nil, next)
		default:
			a.add(records, next)
		}
	}
	if ctx.Err() == nil {
		m.judge(id, m.health.explain(p.Err))
	}
}

// judge acts on what a poll says of a partition, or with no topic, of the group.
func (m *member) judge(id partitionID, err error) {
	if _, ok := errors.AsType[*kgo.ErrDataLoss](err); ok {
		return
	}
	missing := errors.Is(err, kerr.UnknownTopicID) || errors.Is(err, kerr.UnknownTopicOrPartition)
	switch {
	case missing && m.byPattern():
		// The client drops a deleted topic that only a pattern asked for.
	case missing && m.hasOwned(id.topic):
		m.health.note(id.fetching(), fmt.Errorf("%w: %w", fault.ErrDeleted, err))
		m.client.ForceMetadataRefresh() // KIP-848 takes the partitions away, and then no fetch would ask again.
	case fault.IsUnknown(err):
		// The client itself cannot go on, as at a batch that it cannot decode. It may not say so again.
		m.health.fail(fmt.Errorf("kafkaretry: %s: %w", id.fetching(), err))
	case id.topic == "":
		m.health.note(m.joining(), err)
	default:
		m.health.note(id.fetching(), err)
	}
}

func (m *member) joining() string { return "in group " + m.group }

func (m *member) rewind(ctx context.Context, id partitionID, loss *kgo.ErrDataLoss) {
	reportTruncation(ctx, id, loss.ConsumedTo, loss.ResetTo)
	to := consumer.Position{Offset: loss.ResetTo, Epoch: loss.ResetToEpoch}
	for _, a := range m.owned(id.asSet()) {
		a.unread.set(to.Offset)
		if a.expect(noTopicID, to) {
			a.add(nil, to)
		}
	}
}

// assign returns the partition's assignment, which it begins if there is none.
func (m *member) assign(id partitionID) *assignment {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.assigned[id] == nil {
		m.lostWork.Store(false)
		m.topics[id.topic] = true
		m.assigned[id] = newAssignment(m.core, m.client, id)
	}
	return m.assigned[id]
}

func (m *member) hasOwned(topic string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.topics[topic]
}

func (m *member) all() []*assignment {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.assigned))
}

func (m *member) owned(set map[string][]int32) []*assignment {
	return slices.DeleteFunc(m.all(), func(a *assignment) bool { return !slices.Contains(set[a.id.topic], a.id.number) })
}

func (m *member) onRevoked(ctx context.Context, _ *kgo.Client, set map[string][]int32) {
	gone := m.owned(set)
	m.halt(ctx, gone)
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	_ = m.insist(ctx, func() []*assignment { return m.owned(set) }) // If it fails, the next owner repeats some records.
	m.forget(gone)
}

// onLost is the loss of every partition. It commits nothing: they may have new owners.
func (m *member) onLost(ctx context.Context, _ *kgo.Client, _ map[string][]int32) {
	gone := m.all()
	m.halt(ctx, gone)
	if slices.ContainsFunc(gone, (*assignment).hasMoved) {
		m.lostWork.Store(true)
	}
	m.forget(gone)
}

// halt cancels the work on some partitions. It waits for their handlers for as long
// as the group will wait for this member.
func (m *member) halt(ctx context.Context, gone []*assignment) {
	if len(gone) == 0 {
		return
	}
	partitions := make([]*consumer.Partition[*kgo.Record], len(gone))
	for i, a := range gone {
		a.dropHeld()
		partitions[i] = a.partition
	}
	ctx, cancel := context.WithTimeout(ctx, option[time.Duration](m.client, kgo.RebalanceTimeout)*3/4)
	defer cancel()
	_ = m.core.Revoke(ctx, partitions...) // A handler that outlasts the wait has its record repeated.
}

func (m *member) forget(gone []*assignment) {
	if len(gone) == 0 {
		return
	}
	m.committing.Lock()
	defer m.committing.Unlock()
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, a := range gone {
		delete(m.assigned, a.id)
		m.health.note(a.id.fetching(), nil)
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
