package kafkaretry

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The special offsets of kgo, which are also the special times of ListOffsets.
const (
	logEnd   = -1
	logStart = -2
)

// logBounds come from three look-ups, and records may have arrived between those. So
// none of them can stand in for another.
type logBounds struct {
	start  int64
	stable int64 // the end as this client sees it, which may be before an open transaction
	end    int64
	asked  time.Time
}

func (m *member) isolation() int8 { return option[int8](m.client, kgo.FetchIsolationLevel) }

// bounds leaves out partitions as listOffsets does.
func (m *member) bounds(ctx context.Context, ids []partitionID) (map[partitionID]logBounds, error) {
	var starts, stables, ends map[partitionID]int64
	var errs [3]error
	asked := time.Now()
	var asking sync.WaitGroup
	asking.Go(func() { starts, errs[0] = m.listOffsets(ctx, ids, logStart, 0) })
	asking.Go(func() { stables, errs[1] = m.listOffsets(ctx, ids, logEnd, m.isolation()) })
	asking.Go(func() { ends, errs[2] = m.listOffsets(ctx, ids, logEnd, 0) })
	asking.Wait()
	bounds := map[partitionID]logBounds{}
	for id, start := range starts {
		stable, hasStable := stables[id]
		end, hasEnd := ends[id]
		if hasStable && hasEnd {
			bounds[id] = logBounds{start, stable, end, asked}
		}
	}
	return bounds, cmp.Or(errs[:]...)
}

// listOwned looks up an offset of each of the member's partitions, and calls found for
// those whose leaders answer.
func (m *member) listOwned(ctx context.Context, timestamp int64, found func(*assignment, int64)) {
	owned := m.all()
	ids := make([]partitionID, len(owned))
	for i, a := range owned {
		ids[i] = a.id
	}
	offsets, _ := m.listOffsets(ctx, ids, timestamp, 0)
	for _, a := range owned {
		if offset, ok := offsets[a.id]; ok {
			found(a, offset)
		}
	}
}

// listOffsets leaves out the partitions for which it gets no answer within a step, and
// returns one of the reasons.
func (m *member) listOffsets(ctx context.Context, ids []partitionID, timestamp int64, isolation int8) (_ map[partitionID]int64, err error) {
	if len(ids) == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	req := kmsg.NewPtrListOffsetsRequest()
	req.IsolationLevel = isolation
	for _, id := range slices.SortedFunc(slices.Values(ids), func(a, b partitionID) int { return cmp.Compare(a.topic, b.topic) }) {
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
			err = cmp.Or(err, shard.Err)
			continue
		}
		for _, topic := range resp.Topics {
			for _, p := range topic.Partitions {
				err = cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
				if p.ErrorCode == 0 {
					offsets[partitionID{topic.Topic, p.Partition}] = p.Offset
				}
			}
		}
	}
	return offsets, err
}
