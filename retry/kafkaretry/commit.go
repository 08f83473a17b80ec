package kafkaretry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/kafkaretry/internal/admin"
	"github.com/rebound-go/rebound/retry/kafkaretry/internal/fault"
	"github.com/rebound-go/rebound/retry/kafkaretry/internal/finished"
)

// doubtfulTries is how often a commit that others wait for is tried against a doubtful error.
const doubtfulTries = 10

type commitCallback = func(*kgo.Client, *kmsg.OffsetCommitRequest, *kmsg.OffsetCommitResponse, error)

func (m *member) keepCommitting(ctx context.Context) {
	ticks := time.Tick(option[time.Duration](m.client, kgo.AutoCommitInterval))
	for {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		step, cancel := context.WithTimeout(ctx, stepTimeout)
		err := m.commit(step, moved(m.all))
		cancel()
		if ctx.Err() == nil {
			m.health.note("committing for group "+m.group, m.health.explain(err))
		}
	}
}

// moved narrows a choice of partitions to those whose positions are news to the broker.
func moved(which func() []*assignment) func() []*assignment {
	return func() []*assignment {
		return slices.DeleteFunc(which(), func(a *assignment) bool { return !a.hasMoved() })
	}
}

// insist commits what has moved, and tries again until ctx ends or the commit cannot succeed.
func (m *member) insist(ctx context.Context, which func() []*assignment) error {
	if len(which()) == 0 {
		return nil // Do not wait for a commit of other partitions.
	}
	for tries := 1; ; tries++ {
		err := m.commit(ctx, moved(which))
		hopeless := fault.Classify(err) == fault.Refused || fault.Classify(err) == fault.Doubtful && tries >= doubtfulTries || errors.Is(err, kerr.UnknownMemberID)
		if err == nil || hopeless || !sleep(ctx, errorPause) {
			return err
		}
	}
}

// commit sends the positions of some partitions. It does not use the client's commits,
// which never go back, and wait for a rebalance even when the broker would not.
func (m *member) commit(ctx context.Context, which func() []*assignment) error {
	m.committing.Lock()
	defer m.committing.Unlock()
	assignments, doubt := m.ofLivingTopics(ctx, which())
	for room := m.metadataRoom; ; {
		req, sent := m.commitRequest(assignments, room)
		if len(sent) == 0 {
			return doubt
		}
		longest := 0
		for _, s := range sent {
			longest = max(longest, len(s.metadata))
		}
		err := m.send(ctx, req, sent)
		if longest == 0 || !mayBeTooLarge(err) {
			return cmp.Or(err, doubt)
		}
		if room = 0; errors.Is(err, kerr.OffsetMetadataTooLarge) {
			room, m.metadataRoom = longest/2, longest/2
		}
	}
}

// ofLivingTopics leaves out the partitions of a topic that was deleted, and says so. A commit
// by name would reach its successor, and skip that one's records.
func (m *member) ofLivingTopics(ctx context.Context, all []*assignment) (_ []*assignment, doubt error) {
	var names []string
	for _, a := range all {
		if !m.commitsByID || a.isOf(noTopicID) {
			names = append(names, a.id.topic)
		}
	}
	if len(names) == 0 {
		return all, nil
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	found, doubt := admin.LookUp(ctx, m.client, names...)
	return slices.DeleteFunc(all, func(a *assignment) bool {
		if topic, exists := found[a.id.topic]; exists && a.isOf(topic.ID) || !slices.Contains(names, a.id.topic) {
			return false
		}
		doubt = cmp.Or(doubt, fmt.Errorf("%s: %w: %w", a.id.topic, fault.ErrDeleted, kerr.UnknownTopicID))
		return true
	}), doubt
}

// send makes a commit, and notes what the broker has kept.
func (m *member) send(ctx context.Context, req *kmsg.OffsetCommitRequest, sent map[partitionID]sentOffset) error {
	resp, err := sendCommit(ctx, m.client, req)
	option[commitCallback](m.client, kgo.AutoCommitCallback)(m.client, req, resp, err)
	for _, s := range sent {
		s.owner.doubtCommit(s.at)
	}
	if err != nil {
		return err
	}
	m.commitsByID = resp.Version > commitByName{}.MaxVersion()
	for _, topic := range resp.Topics {
		name := topic.Topic
		for _, asked := range req.Topics {
			if name == "" && asked.TopicID == topic.TopicID {
				name = asked.Topic
			}
		}
		for _, p := range topic.Partitions {
			refusal := kerr.ErrorForCode(p.ErrorCode)
			if s, ok := sent[partitionID{name, p.Partition}]; ok && refusal == nil {
				s.owner.setCommitted(s.at)
			}
			if err == nil || fault.Classify(refusal) > fault.Classify(err) {
				err = refusal
			}
		}
	}
	return err
}

type sentOffset struct {
	owner    *assignment
	at       consumer.Checkpoint
	metadata string
}

// commitRequest gives each partition's metadata room bytes at most.
func (m *member) commitRequest(assignments []*assignment, room int) (*kmsg.OffsetCommitRequest, map[partitionID]sentOffset) {
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group, req.InstanceID = m.group, instanceID(m.client)
	req.MemberID, req.Generation = m.client.GroupMetadata()
	sent := map[partitionID]sentOffset{}
	topics := map[string]kmsg.OffsetCommitRequestTopic{}
	for _, a := range assignments {
		at, topicID := a.finished()
		if at.Offset < 0 {
			continue
		}
		topic := topics[a.id.topic]
		topic.TopicID = topicID
		metadata := finished.Encode(finished.Partition{TopicID: topic.TopicID, Number: a.id.number}, at, min(room, requestRoom/len(assignments)))
		p := kmsg.NewOffsetCommitRequestTopicPartition()
		p.Partition, p.Offset, p.LeaderEpoch, p.Metadata = a.id.number, at.Offset, at.Epoch, &metadata
		topic.Topic, topic.Partitions = a.id.topic, append(topic.Partitions, p)
		topics[a.id.topic], sent[a.id] = topic, sentOffset{a, at, metadata}
	}
	req.Topics = slices.Collect(maps.Values(topics))
	return req, sent
}
