package kafkaretry

import (
	"context"
	"slices"
	"time"

	"github.com/rebound-go/rebound/retry/kafkaretry/internal/admin"
)

// renewInterval is well below a minute, which is the least that a broker keeps a commit.
const renewInterval = 10 * time.Second

// keepRenewing looks after the partitions from which nothing is being fetched.
func (m *member) keepRenewing(ctx context.Context) {
	for ticks := time.Tick(renewInterval); ; {
		select {
		case <-m.renewNow:
			m.renew(ctx)
		case <-ticks:
			m.renew(ctx)
			m.checkLogStarts(ctx)
		case <-ctx.Done():
			return
		}
	}
}

func (m *member) renewSoon() {
	select {
	case m.renewNow <- struct{}{}:
	default:
	}
}

// renew commits every position, moved or not. Under KIP-848, an empty group loses a commit
// by its own age, so an idle partition's would not outlast a restart.
//
// It leaves out a topic that was deleted: a commit by name would reach its successor. A
// failure loses no work, so it is left to the next renewal.
func (m *member) renew(ctx context.Context) {
	var names []string
	for _, a := range m.all() {
		names = append(names, a.id.topic)
	}
	if len(names) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	found, _ := admin.LookUp(ctx, m.client, slices.Compact(slices.Sorted(slices.Values(names)))...)
	_ = m.commit(ctx, func() []*assignment {
		return slices.DeleteFunc(m.all(), func(a *assignment) bool {
			topic, exists := found[a.id.topic]
			return !exists || !a.isOf(topic.ID)
		})
	})
}
