package kafkaretry

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rebound-go/rebound/retry/consumer"
)

// start is called with the places at which new partitions will be read. It turns
// one that depends on when it is looked up, such as the log's end, into an offset,
// and has that committed. Otherwise a restart would look it up anew, and skip what
// came meanwhile.
func (m *member) start(ctx context.Context, offsets map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	<-m.connected
	m.health.note(m.joining(), nil)
	places := map[partitionID]kgo.Offset{}
	for topic, partitions := range offsets {
		for number, place := range partitions {
			places[partitionID{topic, number}] = place
		}
	}
	bounds, _ := m.bounds(ctx, slices.Collect(maps.Keys(places))) // The client checks a commit too.
	for id, place := range places {
		log, known := bounds[id]
		if place, open := m.admit(ctx, m.assign(id), place, log, known); open {
			places[id] = place
		} else {
			delete(places, id)
		}
	}
	resolved, err := m.resolveAll(ctx, places, bounds)
	if err != nil {
		return nil, err
	}
	for id, at := range resolved {
		offsets[id.topic][id.number] = places[id].At(at).Relative(0).WithEpoch(-1)
		a := m.assign(id)
		a.unread.set(at)
		a.add(nil, consumer.Position{Offset: at, Epoch: -1})
	}
	m.renewSoon()
	return offsets, nil
}

// admit compares the place of a new partition with its log, if that is known. Unless the
// partition is read from the group's commit, it returns the place that is still to be resolved.
func (m *member) admit(ctx context.Context, a *assignment, place kgo.Offset, log logBounds, known bool) (_ kgo.Offset, open bool) {
	committed := place.EpochOffset()
	hasCommit := place != option[kgo.Offset](m.client, kgo.ConsumeStartOffset)
	if hasCommit {
		a.resume(consumer.Checkpoint{Position: consumer.Position{Offset: committed.Offset, Epoch: committed.Epoch}})
	} else if m.reads != nil {
		a.unread.set(0) // Every parked record is the group's, and a commit expires sooner than they do.
	}
	if known {
		m.noteLogStart(ctx, a, log.start)
		a.checkEnd(log.end)
		a.arrivals.saw(log.end, log.asked)
	}
	reset := option[kgo.Offset](m.client, kgo.ConsumeResetOffset)
	switch {
	case !hasCommit:
		return place, true
	case !known || refusesReset(reset):
		return place, false
	case committed.Offset > log.end && committed.Epoch < 0: // With an epoch, the client finds where the log has diverged.
		reportTruncation(ctx, a.id, committed.Offset, log.end)
		return reset, true
	}
	return reset, committed.Offset < log.start
}

// readCommits takes up the group's commits with their metadata, which start does not
// see. It makes the member join again if one could not be read. The client would keep that
// partition, and never fetch from it.
func (m *member) readCommits(ctx context.Context, _ *kgo.Client, resp *kmsg.OffsetFetchResponse) error {
	<-m.connected
	for _, group := range resp.Groups {
		for _, topic := range group.Topics {
			for _, p := range topic.Partitions {
				if p.ErrorCode != 0 {
					return kerr.ErrorForCode(p.ErrorCode)
				}
				if p.Offset >= 0 && topic.Topic != "" {
					id := partitionID{topic.Topic, p.Partition}
					m.assign(id).resume(m.checkpointOf(ctx, id, consumer.Position{Offset: p.Offset, Epoch: p.LeaderEpoch}, p.Metadata))
				}
			}
		}
	}
	m.renewSoon()
	return nil
}

func refusesReset(reset kgo.Offset) bool {
	return reset.AfterMilli(0) == kgo.NoResetOffset().AfterMilli(0)
}

// resolveAll waits for a leader that does not answer, unless its partition is read from
// the start: no later look-up of that can skip a record.
func (m *member) resolveAll(ctx context.Context, places map[partitionID]kgo.Offset, bounds map[partitionID]logBounds) (map[partitionID]int64, error) {
	activity := "finding where group " + m.group + " starts"
	defer m.health.note(activity, nil)
	resolved := map[partitionID]int64{}
	for open := slices.Collect(maps.Keys(places)); ; {
		var trouble error
		open = slices.DeleteFunc(open, func(id partitionID) (settled bool) {
			place := places[id]
			log, known := bounds[id]
			if !known {
				return place == place.AtStart() || place == place.AtCommitted()
			}
			at, err := m.resolve(ctx, id, place, log)
			if at >= 0 {
				resolved[id] = at
			}
			trouble = cmp.Or(trouble, err)
			return err == nil
		})
		if len(open) == 0 {
			return resolved, nil
		}
		if !sleep(ctx, errorPause) {
			return nil, ctx.Err()
		}
		var err error
		bounds, err = m.bounds(ctx, open)
		m.health.note(activity, m.health.explain(cmp.Or(trouble, err)))
	}
}

// resolve finds the offset for a place that may have no record yet. For any other it
// returns -1: the first fetch brings a record, whose offset is committed.
func (m *member) resolve(ctx context.Context, id partitionID, place kgo.Offset, log logBounds) (int64, error) {
	switch at := place.EpochOffset().Offset; {
	case place == place.AtCommitted():
		return -1, nil
	case log.start == log.end:
		return log.start, nil
	case place == place.AtEnd().Relative(0):
		return log.stable, nil
	case at >= log.end && place == place.Relative(0) && place == option[kgo.Offset](m.client, kgo.ConsumeResetOffset):
		return log.end, nil // A reset stops there.
	case at >= 0 && place == place.AfterMilli(at):
		found, err := m.listOffsets(ctx, []partitionID{id}, at, m.isolation())
		if offset, ok := found[id]; ok && offset >= 0 {
			return offset, nil
		} else if ok {
			return log.stable, nil // That was looked up first, so no record before it is late enough.
		}
		return -1, err
	}
	return -1, nil
}
