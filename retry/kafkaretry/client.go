package kafkaretry

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// connect builds the client. fail gets a connection's error that cannot heal.
func (m *member) connect(ctx context.Context, fail func(error)) error {
	if hasRevokeCallbacks(m.options) {
		return errors.New("kafkaretry: refusing OnPartitionsRevoked and OnPartitionsLost: Consume needs them for its commits")
	}
	defaults := []kgo.Opt{
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.AutoCommitInterval(time.Second),
		kgo.FetchMaxWait(250 * time.Millisecond),
	}
	// The client outlives the subscription's context, for the last commit.
	life, kill := context.WithCancel(context.WithoutCancel(ctx))
	client, err := kgo.NewClient(slices.Concat(defaults, m.options, []kgo.Opt{
		kgo.WithContext(life),
		kgo.AutoCommitMarks(),
		kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsRevoked(m.onRevoked),
		kgo.OnPartitionsLost(m.onLost),
		kgo.WithHooks(&loginWatch{fail: fail}),
	})...)
	if err != nil {
		kill()
		return fmt.Errorf("kafkaretry: the options must name a ConsumerGroup and leave committing to Consume: %w", err)
	}
	m.client, m.kill = client, kill
	if client.OptValue(kgo.DisableAutoCommit) == true {
		return errors.New("kafkaretry: refusing TransactionalID: it turns off the commits of Consume")
	}
	if reflect.ValueOf(client.OptValue(kgo.ConsumeTopics)).Len() == 0 {
		return errors.New("kafkaretry: the options name no topic; add ConsumeTopics")
	}
	return nil
}

// hasRevokeCallbacks finds out indirectly, since options cannot be read: the
// callbacks are invalid without a group, and nothing else here is.
func hasRevokeCallbacks(options []kgo.Opt) bool {
	groupless := slices.Concat(options, []kgo.Opt{kgo.ConsumerGroup(""), kgo.OnPartitionsAssigned(nil), kgo.AutoCommitCallback(nil)})
	return kgo.ValidateOpts(groupless...) != nil &&
		kgo.ValidateOpts(append(groupless, kgo.OnPartitionsRevoked(nil), kgo.OnPartitionsLost(nil))...) == nil
}
