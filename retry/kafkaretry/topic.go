package kafkaretry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// topicFacts are what the cluster's metadata says of a topic.
type topicFacts struct {
	name                 string
	id                   [16]byte
	partitions, replicas int
}

// lookUpTopics returns those of the topics that exist, or with no names, all but Kafka's
// own. If it cannot tell for some, it returns the others beside the error.
func lookUpTopics(ctx context.Context, client *kgo.Client, names ...string) (map[string]topicFacts, error) {
	req := kmsg.NewPtrMetadataRequest()
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	resp, err := req.RequestWith(ctx, client)
	if isUnknown(err) {
		return nil, away{err} // Every broker has this request.
	} else if err != nil {
		return nil, err
	}
	found := map[string]topicFacts{}
	for _, t := range resp.Topics {
		switch {
		case t.ErrorCode == kerr.UnknownTopicOrPartition.Code, t.IsInternal && len(names) == 0:
		case t.ErrorCode != 0 || t.Topic == nil || len(t.Partitions) == 0:
			err = cmp.Or(err, kerr.ErrorForCode(t.ErrorCode))
		default:
			found[*t.Topic] = topicFacts{*t.Topic, t.TopicID, len(t.Partitions), len(t.Partitions[0].Replicas)}
		}
	}
	return found, err
}

// settings are a topic's, by name.
type settings map[string]string

// describeTopic returns no settings if the broker has no request for them.
func describeTopic(ctx context.Context, client *kgo.Client, topic string) (settings, error) {
	req := kmsg.NewPtrDescribeConfigsRequest()
	req.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic}}
	resp, err := req.RequestWith(ctx, client)
	if isUnknown(err) && lacks(ctx, client, kmsg.DescribeConfigs) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	found := settings{}
	for _, resource := range resp.Resources {
		if err := explained(resource.ErrorCode, resource.ErrorMessage); err != nil {
			return nil, err
		}
		for _, config := range resource.Configs {
			if config.Value != nil {
				found[config.Name] = *config.Value
			}
		}
	}
	return found, nil
}

// blueprint is how a topic is to be made.
type blueprint struct {
	model    topicFacts // for its replicas
	settings settings
}

// blueprintOf takes the replicas of the topic that has most, among those that are wanted,
// and such of its settings as the client may read. It fails while none of them exists.
func blueprintOf(ctx context.Context, client *kgo.Client, wanted *interest, keys ...string) (blueprint, error) {
	found, err := lookUpTopics(ctx, client, wanted.names...)
	if err != nil {
		return blueprint{}, err
	}
	var model topicFacts
	for _, name := range slices.Sorted(maps.Keys(found)) {
		if wanted.has(name) && found[name].replicas > model.replicas {
			model = found[name]
		}
	}
	if model.name == "" {
		return blueprint{}, fmt.Errorf("there is no source topic yet to take its replicas from: %w", kerr.UnknownTopicOrPartition)
	}
	s, err := describeTopic(ctx, client, model.name)
	if err != nil && !errors.Is(err, kerr.TopicAuthorizationFailed) {
		return blueprint{}, err
	}
	maps.DeleteFunc(s, func(key, _ string) bool { return !slices.Contains(keys, key) })
	return blueprint{model, s}, nil
}

// createTopic makes a topic of one partition, with the blueprint's settings and more.
func createTopic(ctx context.Context, client *kgo.Client, name string, b blueprint, more settings) error {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: 1, ReplicationFactor: int16(b.model.replicas)}
	for _, s := range []settings{b.settings, more} {
		for name, value := range s {
			topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
		}
	}
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Topics = []kmsg.CreateTopicsRequestTopic{topic}
	resp, err := req.RequestWith(ctx, client)
	if isUnknown(err) && lacks(ctx, client, kmsg.CreateTopics) {
		return fmt.Errorf("it is missing, and the broker has no CreateTopics request, so create it yourself: %w", kerr.UnsupportedVersion)
	} else if err != nil {
		return err
	}
	for _, created := range resp.Topics {
		if created.ErrorCode != kerr.TopicAlreadyExists.Code {
			return explained(created.ErrorCode, created.ErrorMessage)
		}
	}
	return nil
}

// explained returns the error for a code, with the broker's message if it has one.
func explained(code int16, message *string) error {
	err := kerr.ErrorForCode(code)
	if err == nil || message == nil {
		return err
	}
	return fmt.Errorf("%w (%s)", err, *message)
}

func (s settings) refuseCompaction() error {
	if policy := s["cleanup.policy"]; strings.Contains(policy, "compact") {
		return fmt.Errorf("its cleanup.policy is %s, so a record would remove an earlier one with its key", policy)
	}
	return nil
}
