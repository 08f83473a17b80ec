package kafkaretry

import (
	"context"
	"time"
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
// A failure loses no work, so it is left to the next renewal.
func (m *member) renew(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	_ = m.commit(ctx, m.all)
}
