package scan

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rebound-go/rebound/retry/kafkaretry/internal/fault"
)

// fetchBytes limits a fetch. A broker sends the first batch even if that is larger.
const fetchBytes = 1 << 20

// fetchByName keeps a fetch to the versions that name topics, since some brokers give no ids.
type fetchByName struct{ *kmsg.FetchRequest }

func (fetchByName) MaxVersion() int16 { return 12 }

// fetch asks the leader once, and moves From past all that came, markers and aborted
// records included.
func (s *Span) fetch(ctx context.Context, client *kgo.Client) ([]*kgo.Record, error) {
	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition, p.FetchOffset, p.PartitionMaxBytes = s.Partition, s.From, fetchBytes
	req := kmsg.NewPtrFetchRequest()
	req.IsolationLevel, req.MaxBytes = readCommitted, fetchBytes
	req.Topics = []kmsg.FetchRequestTopic{{Topic: s.Topic, Partitions: []kmsg.FetchRequestTopicPartition{p}}}
	answer, err := client.Broker(int(s.leader)).Request(ctx, fetchByName{req})
	if err != nil {
		return nil, err
	}
	resp := answer.(*kmsg.FetchResponse)
	if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
		return nil, err
	}
	if len(resp.Topics) == 0 || len(resp.Topics[0].Partitions) == 0 {
		return nil, fault.Away(fmt.Errorf("broker %d has left the partition out, as it does to a client over its quota", s.leader))
	}
	got, next := kgo.ProcessFetchPartition(
		kgo.ProcessFetchPartitionOpts{Topic: s.Topic, Partition: s.Partition, Offset: s.From, IsolationLevel: kgo.ReadCommitted()},
		&resp.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
	s.From = next
	return got.Records, got.Err
}
