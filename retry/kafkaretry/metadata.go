package kafkaretry

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/kafkaretry/internal/finished"
)

const (
	// usualMetadataRoom is the default of a broker's offset.metadata.max.bytes.
	usualMetadataRoom = 4096
	// requestRoom is for the metadata of all partitions. A broker refuses a commit of about 1 MB.
	requestRoom = 512 << 10
)

// mayBeTooLarge reports whether a commit might have been kept if it had had less metadata.
func mayBeTooLarge(err error) bool {
	return errors.Is(err, kerr.OffsetMetadataTooLarge) || errors.Is(err, kerr.InvalidCommitOffsetSize) || errors.Is(err, kerr.UnknownServerError)
}

// checkpointOf reads a commit. Whatever is in doubt, the worst that follows is a duplicate.
func (m *member) checkpointOf(ctx context.Context, id partitionID, at consumer.Position, metadata *string) consumer.Checkpoint {
	if metadata == nil || !finished.Recognises(*metadata) {
		return consumer.Checkpoint{Position: at}
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &id.topic}}
	p := finished.Partition{Number: id.number}
	if resp, err := m.client.RequestCachedMetadata(ctx, req, stepTimeout); err == nil && len(resp.Topics) > 0 {
		p.TopicID = resp.Topics[0].TopicID
	}
	return finished.Decode(p, at, *metadata)
}
