package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rebound-go/rebound/retry/kafkaretry/internal/fault"
)

// Ensure returns once a topic exists. If it is missing, it is made by plan, with the settings
// in more. Ensure waits for a cluster that is away.
func Ensure(ctx context.Context, client *kgo.Client, name string, plan func() (Blueprint, error), more Settings) error {
	return fault.Persist(ctx, "preparing "+name, func() (bool, error) {
		found, err := LookUp(ctx, client, name)
		if err != nil || len(found) > 0 {
			return err == nil, err
		}
		b, err := plan()
		if err != nil {
			return false, err
		}
		err = createTopic(ctx, client, name, b, more)
		if errors.Is(err, kerr.InvalidReplicationFactor) {
			if here, _ := LookUp(ctx, client, b.model.Name); here[b.model.Name].replicas >= b.model.replicas {
				return false, fault.Away(err) // This cluster has that many brokers, so one is down.
			}
		}
		return false, err
	})
}

// Blueprint is how a topic is to be made.
type Blueprint struct {
	model    Topic // for its replicas
	settings Settings
}

// BlueprintOf takes the replicas of the topic that has most, and such of its settings
// as the client may read. It fails if there are no topics.
func BlueprintOf(ctx context.Context, client *kgo.Client, found map[string]Topic, keys ...string) (Blueprint, error) {
	var model Topic
	for _, name := range slices.Sorted(maps.Keys(found)) {
		if found[name].replicas > model.replicas {
			model = found[name]
		}
	}
	if model.Name == "" {
		return Blueprint{}, fmt.Errorf("there is no source topic yet to take its replicas from: %w", kerr.UnknownTopicOrPartition)
	}
	s, err := Describe(ctx, client, model.Name)
	if err != nil && !errors.Is(err, kerr.TopicAuthorizationFailed) {
		return Blueprint{}, err
	}
	maps.DeleteFunc(s, func(key, _ string) bool { return !slices.Contains(keys, key) })
	return Blueprint{model, s}, nil
}

// createTopic makes a topic of one partition, with the blueprint's settings and more.
func createTopic(ctx context.Context, client *kgo.Client, name string, b Blueprint, more Settings) error {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: 1, ReplicationFactor: int16(b.model.replicas)}
	for _, s := range []Settings{b.settings, more} {
		for name, value := range s {
			topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
		}
	}
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Topics = []kmsg.CreateTopicsRequestTopic{topic}
	resp, err := req.RequestWith(ctx, client)
	if fault.IsUnknown(err) && lacks(ctx, client, kmsg.CreateTopics) {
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
