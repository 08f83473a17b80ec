package kafkaretry

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl"
)

// connect builds the member's client, which then joins the group.
func (m *member) connect(ctx context.Context, options []kgo.Opt) error {
	if hasRevokeCallbacks(options) {
		return errors.New("kafkaretry: refusing OnPartitionsRevoked and OnPartitionsLost: Consume needs them for its commits")
	}
	defaults := []kgo.Opt{
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.AutoCommitInterval(time.Second),
		kgo.FetchMaxWait(250 * time.Millisecond),
		kgo.FetchMaxBytes(unchosenFetchBytes),
		kgo.OnOffsetsFetched(m.readCommits),
		kgo.AdjustFetchOffsetsFn(m.start),
	}
	// The client outlives the subscription's context, for the last commit.
	life, kill := context.WithCancel(context.WithoutCancel(ctx))
	client, err := kgo.NewClient(slices.Concat(defaults, options, []kgo.Opt{
		kgo.WithContext(life),
		kgo.AutoCommitMarks(),          // Nothing is marked, so the client commits nothing.
		kgo.KeepControlRecords(),       // The commit must pass a transaction's marker.
		kgo.KeepRetryableFetchErrors(), // Some of them never pass.
		kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsRevoked(m.onRevoked),
		kgo.OnPartitionsLost(m.onLost),
		kgo.WithHooks(m.health, &m.fetchSize),
	})...)
	if err != nil {
		kill()
		return fmt.Errorf("kafkaretry: the options must name a ConsumerGroup and leave committing to Consume: %w", err)
	}
	m.client, m.kill, m.interest = client, kill, interestOf(client)
	m.fetchSize.begin(client)
	close(m.connected)
	switch {
	case option[bool](client, kgo.DisableAutoCommit):
		err = errors.New("kafkaretry: refusing TransactionalID: it turns off the commits of Consume")
	case m.group == "":
		err = errors.New("kafkaretry: the options must name a ConsumerGroup")
	case len(option[[]string](client, kgo.ConsumeTopics)) == 0:
		err = errors.New("kafkaretry: the options name no topic; add ConsumeTopics")
	default:
		return nil
	}
	m.disconnect(life)
	return err
}

// hasRevokeCallbacks finds out indirectly, since options cannot be read: the
// callbacks are invalid without a group, and nothing else here is.
func hasRevokeCallbacks(options []kgo.Opt) bool {
	groupless := slices.Concat(options, []kgo.Opt{kgo.ConsumerGroup(""), kgo.OnPartitionsAssigned(nil), kgo.AutoCommitCallback(nil)})
	return kgo.ValidateOpts(groupless...) != nil &&
		kgo.ValidateOpts(append(groupless, kgo.OnPartitionsRevoked(nil), kgo.OnPartitionsLost(nil))...) == nil
}

// option returns the client's value for one of kgo's option functions.
func option[T, F any](client *kgo.Client, opt F) T {
	value, _ := client.OptValue(opt).(T)
	return value
}

// reach returns the options with which another client gets to the same cluster, as
// the same user. The rest would not do twice: hooks, a group, a transactional id.
func reach(client *kgo.Client) []kgo.Opt {
	return []kgo.Opt{
		kgo.SeedBrokers(option[[]string](client, kgo.SeedBrokers)...),
		kgo.Dialer(option[func(context.Context, string, string) (net.Conn, error)](client, kgo.Dialer)),
		kgo.SASL(option[[]sasl.Mechanism](client, kgo.SASL)...),
		kgo.OnRebootstrapRequired(option[func() ([]string, error)](client, kgo.OnRebootstrapRequired)),
		kgo.ClientID(option[string](client, kgo.ClientID)),
		kgo.WithLogger(option[kgo.Logger](client, kgo.WithLogger)),
		kgo.MaxVersions(option[*kversion.Versions](client, kgo.MaxVersions)),
		kgo.MetadataMinAge(option[time.Duration](client, kgo.MetadataMinAge)),
		kgo.MetadataMaxAge(option[time.Duration](client, kgo.MetadataMaxAge)),
	}
}

// instanceID returns the id of a static member, and nil for any other.
func instanceID(client *kgo.Client) *string {
	if id := option[string](client, kgo.InstanceID); id != "" {
		return &id
	}
	return nil
}
