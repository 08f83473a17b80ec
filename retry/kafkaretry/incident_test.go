package kafkaretry_test

import (
	"context"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/test/incident"
)

func TestHealthCheckTellsAnOutageFromPoison(t *testing.T) {
	slow(t)
	incident.CheckLive(t, func(t *testing.T, messages, workers int, p retry.Policy, handle func(int) error) []int {
		c := newCluster(t, 1)
		c.produce(0, messages)
		opts := c.toDead()
		if workers > 1 {
			opts.Workers, opts.Key = workers, ownKey
		}
		c.join(p, opts, func(_ context.Context, r *kgo.Record) (int, error) { return 0, handle(number(r)) })
		c.awaitCommit(0, int64(messages))
		return numbers(c.read(c.dead))
	})
}
