package kafkaretry

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/kafkaretry/internal/fault"
)

const (
	watchInterval = 250 * time.Millisecond
	pingTimeout   = 3 * time.Second
)

// watch tells the core when the cluster cannot be used, and when it can again.
func (m *member) watch(ctx context.Context) {
	var trouble error
	for sleep(ctx, watchInterval) {
		trouble = m.trouble(ctx, trouble != nil)
		if ctx.Err() == nil {
			consumer.Report(ctx, "group "+m.group, trouble)
		}
	}
}

// trouble returns why the cluster cannot be used just now. Once there has been
// trouble, it takes a broker's answer to end it.
func (m *member) trouble(ctx context.Context, hadTrouble bool) error {
	if hadTrouble || m.health.isQuiet() {
		if err := m.ping(ctx); err != nil {
			return fmt.Errorf("kafkaretry: no broker answers: %w", err)
		}
	}
	m.health.note("reaching the leaders for group "+m.group, m.unreachableLeader())
	return m.health.lasting()
}

// unreachableLeader leaves out paused partitions, whose leaders the client does not dial.
func (m *member) unreachableLeader() error {
	for _, a := range m.all() {
		leader, _, _ := m.client.PartitionLeader(a.id.topic, a.id.number)
		if err := m.health.dialError(leader); err != nil && !a.pause.isOn() {
			return fmt.Errorf("%v: %w", a.id, fault.Away(err))
		}
	}
	return nil
}

// ping returns nil if any broker answers. Unlike the client's, it asks all at once,
// so that one which hangs does not use up the time.
func (m *member) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	brokers := slices.Concat(m.client.SeedBrokers(), m.client.DiscoveredBrokers())
	errs := make([]error, len(brokers))
	var asking sync.WaitGroup
	for i, broker := range brokers {
		asking.Go(func() {
			_, errs[i] = broker.Request(ctx, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}})
		})
	}
	asking.Wait()
	if slices.Contains(errs, nil) {
		return nil
	}
	return errs[0]
}
