package admin

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rebound-go/rebound/retry/kafkaretry/internal/fault"
)

// Settings are a topic's, by name.
type Settings map[string]string

// Describe returns no settings if the broker has no request for them.
func Describe(ctx context.Context, client *kgo.Client, topic string) (Settings, error) {
	req := kmsg.NewPtrDescribeConfigsRequest()
	req.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic}}
	resp, err := req.RequestWith(ctx, client)
	if fault.IsUnknown(err) && lacks(ctx, client, kmsg.DescribeConfigs) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	found := Settings{}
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

// RefuseLosses says how the topic could remove a record that is younger than age.
func (s Settings) RefuseLosses(age time.Duration) error {
	if limit, err := strconv.ParseInt(s["retention.bytes"], 10, 64); err == nil && limit >= 0 {
		return fmt.Errorf("its retention.bytes is %d, so new records would push out those that wait; set it to -1", limit)
	}
	least := age.Milliseconds()
	if ms, err := strconv.ParseInt(s["retention.ms"], 10, 64); err == nil && ms >= 0 && ms < least {
		return fmt.Errorf("its retention.ms is %d, so records could be removed while they wait; it must be at least %d", ms, least)
	}
	return s.RefuseCompaction()
}

// RefuseCompaction returns an error for a compacted topic.
func (s Settings) RefuseCompaction() error {
	if policy := s["cleanup.policy"]; strings.Contains(policy, "compact") {
		return fmt.Errorf("its cleanup.policy is %s, so a record would remove an earlier one with its key", policy)
	}
	return nil
}
