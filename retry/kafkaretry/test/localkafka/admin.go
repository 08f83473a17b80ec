package localkafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Admin makes the requests that set up a test and check its outcome. They suit kfake too.
type Admin struct{ *kgo.Client }

// CreateTopic returns once the topic exists, and each partition has a leader that answers.
func (a Admin) CreateTopic(ctx context.Context, name string, partitions int32, settings map[string]string) error {
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: name, NumPartitions: partitions, ReplicationFactor: -1}}
	for key, value := range settings {
		req.Topics[0].Configs = append(req.Topics[0].Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	resp, err := req.RequestWith(ctx, a)
	if err != nil {
		return err
	}
	err = kerr.ErrorForCode(resp.Topics[0].ErrorCode)
	if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		return err
	}
	return a.awaitLeaders(ctx, name, partitions)
}

// GrowTopic returns once the topic has that many partitions, each with a leader that answers.
func (a Admin) GrowTopic(ctx context.Context, name string, partitions int32) error {
	req := kmsg.NewPtrCreatePartitionsRequest()
	req.Topics = []kmsg.CreatePartitionsRequestTopic{{Topic: name, Count: partitions}}
	resp, err := req.RequestWith(ctx, a)
	if err != nil {
		return err
	}
	code := resp.Topics[0].ErrorCode
	if code != 0 && code != kerr.InvalidPartitions.Code { // That is the answer if it has them already.
		return kerr.ErrorForCode(code)
	}
	return a.awaitLeaders(ctx, name, partitions)
}

func (a Admin) awaitLeaders(ctx context.Context, topic string, partitions int32) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		ends, err := a.Ends(ctx, topic)
		if err == nil && len(ends) >= int(partitions) || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// Partitions describes a topic's partitions.
func (a Admin) Partitions(ctx context.Context, topic string) ([]kmsg.MetadataResponseTopicPartition, error) {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	resp, err := req.RequestWith(ctx, a)
	if err != nil {
		return nil, err
	}
	return resp.Topics[0].Partitions, kerr.ErrorForCode(resp.Topics[0].ErrorCode)
}

// Ends returns the offset that follows each partition's last record.
func (a Admin) Ends(ctx context.Context, topic string) (map[int32]int64, error) {
	partitions, err := a.Partitions(ctx, topic)
	if err != nil {
		return nil, err
	}
	req := kmsg.NewPtrListOffsetsRequest()
	req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: topic}}
	for _, p := range partitions {
		req.Topics[0].Partitions = append(req.Topics[0].Partitions,
			kmsg.ListOffsetsRequestTopicPartition{Partition: p.Partition, CurrentLeaderEpoch: -1, Timestamp: -1})
	}
	resp, err := req.RequestWith(ctx, a)
	if err != nil {
		return nil, err
	}
	ends := map[int32]int64{}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			ends[p.Partition], err = p.Offset, errors.Join(err, kerr.ErrorForCode(p.ErrorCode))
		}
	}
	return ends, err
}

// Committed returns a group's commits for a topic.
func (a Admin) Committed(ctx context.Context, group, topic string) (map[int32]int64, error) {
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Group = group
	resp, err := req.RequestWith(ctx, a)
	if err != nil {
		return nil, err
	}
	offsets := map[int32]int64{}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			if t.Topic == topic && p.Offset >= 0 {
				offsets[p.Partition] = p.Offset
			}
		}
	}
	return offsets, kerr.ErrorForCode(resp.ErrorCode)
}

// CaughtUp returns nil if the group's commits are at the ends of the topic.
func (a Admin) CaughtUp(ctx context.Context, group, topic string) error {
	offsets, err := a.Committed(ctx, group, topic)
	if err != nil {
		return err
	}
	ends, err := a.Ends(ctx, topic)
	for partition, end := range ends {
		if err == nil && offsets[partition] != end {
			err = fmt.Errorf("%s is at %d of %d in %s/%d", group, offsets[partition], end, topic, partition)
		}
	}
	return err
}

// ReadAll returns the records that a topic has now. It must not end in a transaction.
func (a Admin) ReadAll(ctx context.Context, topic string) ([]*kgo.Record, error) {
	ends, err := a.Ends(ctx, topic)
	if err != nil {
		return nil, err
	}
	reader, err := kgo.NewClient(append([]kgo.Opt{kgo.ConsumeTopics(topic)}, a.Opts()...)...)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	maps.DeleteFunc(ends, func(_ int32, end int64) bool { return end == 0 })
	var records []*kgo.Record
	for len(ends) > 0 && ctx.Err() == nil {
		reader.PollFetches(ctx).EachRecord(func(r *kgo.Record) {
			records = append(records, r)
			if r.Offset+1 >= ends[r.Partition] {
				delete(ends, r.Partition)
			}
		})
	}
	return records, ctx.Err()
}
