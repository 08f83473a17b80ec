// Package admin looks up Kafka's topics, reads their settings, and creates those that are missing.
package admin

import (
	"cmp"
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/rebound-go/rebound/retry/kafkaretry/internal/fault"
)

// Topic is what the cluster's metadata says of a topic.
type Topic struct {
	Name     string
	ID       [16]byte
	Leaders  map[int32]int32 // by partition; negative while there is none
	replicas int
}

func topicOf(t kmsg.MetadataResponseTopic) Topic {
	leaders := map[int32]int32{}
	for _, p := range t.Partitions {
		leaders[p.Partition] = p.Leader
	}
	return Topic{*t.Topic, t.TopicID, leaders, len(t.Partitions[0].Replicas)}
}

// LookUp returns those of the topics that exist, or with no names, all but Kafka's
// own. If it cannot tell for some, it returns the others beside the error.
func LookUp(ctx context.Context, client *kgo.Client, names ...string) (map[string]Topic, error) {
	req := kmsg.NewPtrMetadataRequest()
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	resp, err := req.RequestWith(ctx, client)
	if fault.IsUnknown(err) {
		return nil, fault.Away(err) // Every broker has this request.
	} else if err != nil {
		return nil, err
	}
	found := map[string]Topic{}
	for _, t := range resp.Topics {
		switch {
		case t.ErrorCode == kerr.UnknownTopicOrPartition.Code, t.IsInternal && len(names) == 0:
		case t.ErrorCode != 0 || t.Topic == nil || len(t.Partitions) == 0:
			err = cmp.Or(err, kerr.ErrorForCode(t.ErrorCode))
		default:
			found[*t.Topic] = topicOf(t)
		}
	}
	return found, err
}

// lacks reports whether the client's options or the broker rule out a kind of request.
// The client's own errors for that cannot be told from a Dialer's.
func lacks(ctx context.Context, client *kgo.Client, key kmsg.Key) bool {
	if allowed, _ := client.OptValue(kgo.MaxVersions).(*kversion.Versions); allowed != nil && !allowed.HasKey(key.Int16()) {
		return true
	}
	resp, err := kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, client)
	return err == nil && resp.ErrorCode == 0 && !kversion.FromApiVersionsResponse(resp).HasKey(key.Int16())
}

// explained returns the error for a code, with the broker's message if it has one.
func explained(code int16, message *string) error {
	err := kerr.ErrorForCode(code)
	if err == nil || message == nil {
		return err
	}
	return fmt.Errorf("%w (%s)", err, *message)
}
