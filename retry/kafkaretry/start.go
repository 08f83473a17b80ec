package kafkaretry

import (
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rebound-go/rebound/retry/consumer"
)

// The special offsets of kgo, which are also the special times of ListOffsets.
const (
	logEnd   = -1
	logStart = -2
)

// start is called with the places at which new partitions will be read. It turns
// one that depends on when it is looked up, such as the log's end, into an offset,
// and has that committed. Otherwise a restart would look it up anew, and skip what
// came meanwhile. A partition whose leader does not answer is left to the client.
func (m *member) start(ctx context.Context, offsets map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	<-m.connected
	m.health.note(m.joining(), nil)
	var ids []partitionID
	for topic, partitions := range offsets {
		for number := range partitions {
			ids = append(ids, partitionID{topic, number})
		}
	}
	lookUp, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	bounds := m.bounds(lookUp, ids)
	first, reset := option[kgo.Offset](m.client, kgo.ConsumeStartOffset), option[kgo.Offset](m.client, kgo.ConsumeResetOffset)
	for _, id := range ids {
		a, offset := m.assign(id), offsets[id.topic][id.number]
		log, known := bounds[id]
		if committed := offset.EpochOffset(); offset != first {
			a.setCommitted(committed.Offset)
			// With an epoch, the client finds where a log that lost its end has diverged.
			outside := known && (committed.Offset < log.start || committed.Offset > log.end && committed.Epoch < 0)
			if !outside || refusesReset(reset) {
				a.add(nil, consumer.Position{Offset: committed.Offset, Epoch: committed.Epoch})
				continue
			}
			offset = reset
		}
		if !known {
			continue
		}
		if at, ok := m.resolve(lookUp, id, offset, log); ok {
			offsets[id.topic][id.number] = offset.At(at).Relative(0).WithEpoch(-1)
			a.add(nil, consumer.Position{Offset: at, Epoch: -1})
		}
	}
	select {
	case m.commitNow <- struct{}{}:
	default:
	}
	return offsets, nil
}

// requireEveryOffset makes the member join again if a partition's commit could not be
// read. The client would keep that partition, and never fetch from it.
func requireEveryOffset(_ context.Context, _ *kgo.Client, resp *kmsg.OffsetFetchResponse) error {
	for _, group := range resp.Groups {
		for _, topic := range group.Topics {
			for _, p := range topic.Partitions {
				if p.ErrorCode != 0 {
					return kerr.ErrorForCode(p.ErrorCode)
				}
			}
		}
	}
	return nil
}

func refusesReset(reset kgo.Offset) bool {
	return reset.AfterMilli(0) == kgo.NoResetOffset().AfterMilli(0)
}

// resolve finds the offset for a place that may have no record yet. At any other,
// the first fetch brings a record, whose offset is committed.
func (m *member) resolve(ctx context.Context, id partitionID, place kgo.Offset, log logBounds) (offset int64, ok bool) {
	at := place.EpochOffset().Offset
	switch {
	case place == place.AtCommitted():
		return 0, false
	case log.start == log.end || place == place.AtEnd().Relative(0):
		return log.stable, true
	case at >= 0 && place == place.AfterMilli(at):
		offset, ok = m.listOffsets(ctx, []partitionID{id}, at, m.isolation())[id]
		if offset < 0 {
			offset = log.stable
		}
	}
	return offset, ok
}

type logBounds struct {
	start  int64
	stable int64 // the end as this client sees it, which may be before an open transaction
	end    int64
}

func (m *member) isolation() int8 { return option[int8](m.client, kgo.FetchIsolationLevel) }

func (m *member) bounds(ctx context.Context, ids []partitionID) map[partitionID]logBounds {
	var starts, stables, ends map[partitionID]int64
	var asking sync.WaitGroup
	asking.Go(func() { starts = m.listOffsets(ctx, ids, logStart, 0) })
	asking.Go(func() { stables = m.listOffsets(ctx, ids, logEnd, m.isolation()) })
	asking.Go(func() { ends = m.listOffsets(ctx, ids, logEnd, 0) })
	asking.Wait()
	bounds := map[partitionID]logBounds{}
	for id, start := range starts {
		stable, hasStable := stables[id]
		end, hasEnd := ends[id]
		if hasStable && hasEnd {
			bounds[id] = logBounds{start, stable, end}
		}
	}
	return bounds
}

// listOffsets leaves out the partitions for which it got no answer.
func (m *member) listOffsets(ctx context.Context, ids []partitionID, timestamp int64, isolation int8) map[partitionID]int64 {
	req := kmsg.NewPtrListOffsetsRequest()
	req.IsolationLevel = isolation
	for _, id := range ids {
		p := kmsg.NewListOffsetsRequestTopicPartition()
		p.Partition, p.Timestamp = id.number, timestamp
		if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != id.topic {
			req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{Topic: id.topic})
		}
		topic := &req.Topics[len(req.Topics)-1]
		topic.Partitions = append(topic.Partitions, p)
	}
	offsets := map[partitionID]int64{}
	for _, shard := range m.client.RequestSharded(ctx, req) {
		resp, ok := shard.Resp.(*kmsg.ListOffsetsResponse)
		if !ok || shard.Err != nil {
			continue
		}
		for _, topic := range resp.Topics {
			for _, p := range topic.Partitions {
				if p.ErrorCode == 0 {
					offsets[partitionID{topic.Topic, p.Partition}] = p.Offset
				}
			}
		}
	}
	return offsets
}
