package kafkaretry

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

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
	if metadata != nil && finished.Recognises(*metadata) {
		ctx, cancel := context.WithTimeout(ctx, stepTimeout)
		defer cancel()
		if topicID, err := m.topicID(ctx, id.topic); err == nil {
			return finished.Decode(finished.Partition{TopicID: topicID, Number: id.number}, at, *metadata)
		}
	}
	return consumer.Checkpoint{Position: at}
}
