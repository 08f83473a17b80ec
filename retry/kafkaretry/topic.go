package kafkaretry

import (
	"context"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// settings are a topic's, by name.
type settings map[string]string

func describeTopic(ctx context.Context, client *kgo.Client, topic string) (settings, error) {
	req := kmsg.NewPtrDescribeConfigsRequest()
	req.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic}}
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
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

// createTopic makes a topic of one partition, with the broker's default replication.
func createTopic(ctx context.Context, client *kgo.Client, name string, s settings) error {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: 1, ReplicationFactor: -1}
	for name, value := range s {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Topics = []kmsg.CreateTopicsRequestTopic{topic}
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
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
