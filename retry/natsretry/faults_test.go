package natsretry_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/natsretry"
	"github.com/rebound-go/rebound/test/brokertest"
)

func TestLeaderThatStopsLosesNothing(t *testing.T) {
	slow(t)
	c := startCluster(t)
	r := rigOn(t, connect(t, c.urls), 3, jetstream.ConsumerConfig{AckWait: 2 * time.Second})
	r.publish(1500)
	var leader string
	r.awaitInfo("a leader", func(i *jetstream.ConsumerInfo) bool { leader = i.Cluster.Leader; return leader != "" })

	// Every tenth message counts only once its dead letter is stored.
	store := natsretry.DeadLetterTo(r.js, "dead")
	opts := options{Workers: 4, MaxPending: 32, DeadLetter: func(ctx context.Context, m jetstream.Msg, failure error) error {
		err := store(ctx, m, failure)
		if err == nil {
			r.Note(number(m))
		}
		return err
	}}
	r.start(quickly, opts, func(ctx context.Context, m jetstream.Msg) (int, error) {
		if number(m) == 301 {
			c.stop(leader)
		}
		if number(m)%10 == 0 {
			return 0, retry.Permanent(errFlaky)
		}
		return r.flaky(ctx, m)
	})
	r.awaitAll()
	brokertest.Await(t, "one dead letter each", func() bool {
		dead, err := r.js.Stream(t.Context(), "DEAD")
		return err == nil && dead.CachedInfo().State.Msgs == 150
	})
}

func TestServerThatIsAwayIsRiddenOut(t *testing.T) {
	slow(t)
	dir := t.TempDir()
	s := startServer(t, &server.Options{StoreDir: dir})
	port := portOf(s.Addr())
	r := rigOn(t, connect(t, s.ClientURL()), 1, jetstream.ConsumerConfig{AckWait: time.Second})
	r.publish(300)
	away := make(chan struct{})
	var results brokertest.Journal
	sub := natsretry.Consume(r.consumer, quickly, options{MaxPending: 20}, func(ctx context.Context, m jetstream.Msg) (int, error) {
		if number(m) == 50 && s.Running() {
			s.Shutdown()
			s.WaitForShutdown()
			close(away)
		}
		return r.flaky(ctx, m)
	}).Subscribe(t.Context(), func(res result) { results.Note(res.Value) })
	t.Cleanup(func() { <-sub.Done() })

	<-away
	brokertest.Await(t, "an ack to be given up on", func() bool { return slices.Contains(results.All(), 50) })
	startServer(t, &server.Options{StoreDir: dir, Port: port})
	r.awaitAll()
}

func TestDeletedConsumerEndsTheStream(t *testing.T) {
	t.Parallel()
	for name, messages := range map[string]int{"while pulling": 1, "while full": 2} {
		t.Run(name, func(t *testing.T) {
			slow(t)
			r := newRig(t, jetstream.ConsumerConfig{})
			r.publish(messages)
			sub := r.start(hourly, options{MaxPending: 2}, failing)
			r.awaitInfo("the fetch", func(i *jetstream.ConsumerInfo) bool { return i.NumAckPending == messages })
			require.NoError(t, r.js.DeleteConsumer(t.Context(), "IN", "c"))
			assert.ErrorIs(t, r.endOf(sub), jetstream.ErrConsumerNotFound)
		})
	}
}

func TestRevokedCredentialsEndTheStream(t *testing.T) {
	t.Parallel()
	opts := &server.Options{Username: "u", Password: "old"}
	s := startServer(t, opts)
	changed := &server.Options{Username: "u", Password: "new", Port: portOf(s.Addr()), StoreDir: opts.StoreDir}
	r := rigOn(t, connect(t, s.ClientURL(), nats.UserInfo("u", "old")), 1, jetstream.ConsumerConfig{})
	sub := r.start(quickly, options{}, r.handle)
	s.Shutdown()
	s.WaitForShutdown()
	startServer(t, changed)
	assert.ErrorContains(t, r.endOf(sub), "refused credentials")
}

func TestMissingPullPermissionEndsTheStream(t *testing.T) {
	slow(t)
	r := rigDenied(t, jetstream.ConsumerConfig{}, "$JS.API.CONSUMER.MSG.NEXT.>")
	assert.ErrorContains(t, r.endOf(r.start(quickly, options{}, r.handle)), "permissions")
}

func TestRecreatedStreamIsNotAcknowledgedByOldHandles(t *testing.T) {
	slow(t)
	r := newRig(t, jetstream.ConsumerConfig{})
	r.publish(3)
	sub := r.start(quickly, options{Workers: 3, MaxPending: 3}, func(ctx context.Context, m jetstream.Msg) (int, error) {
		defer func() { <-ctx.Done() }()
		return r.handle(ctx, m)
	})
	brokertest.Await(t, "the handlers", func() bool { return r.Distinct() == 3 })
	require.NoError(t, r.js.DeleteStream(t.Context(), "IN"))
	fresh := rigOn(t, r.js, 1, jetstream.ConsumerConfig{})
	fresh.publish(3)
	_, err := fresh.consumer.Next()
	require.NoError(t, err)

	assert.ErrorContains(t, r.endOf(sub), "deleted")
	fresh.awaitInfo("no ack", func(i *jetstream.ConsumerInfo) bool { return i.NumAckPending == 1 && i.NumPending == 2 })
}

func TestMissingAckPermissionEndsTheStream(t *testing.T) {
	slow(t)
	r := rigDenied(t, jetstream.ConsumerConfig{AckWait: 300 * time.Millisecond}, "$JS.ACK.>")
	r.publish(1)
	assert.ErrorContains(t, r.endOf(r.start(quickly, options{}, r.handle)), "permissions")
	assert.Len(t, r.All(), 1)
}

func TestLargeMessagesKeepTheConnectionAndTheirOrder(t *testing.T) {
	slow(t)
	s := startServer(t, &server.Options{MaxPayload: 20 << 20})
	r := rigOn(t, connect(t, s.ClientURL()), 1, jetstream.ConsumerConfig{})
	const n = 200
	for i := range n + 1 {
		size := 500 << 10
		if i == n {
			size = 17 << 20 // more than one pull's budget
		}
		_, err := r.js.Publish(t.Context(), "in", make([]byte, size))
		require.NoError(t, err)
	}
	r.start(quickly, options{}, func(_ context.Context, m jetstream.Msg) (int, error) {
		meta, err := m.Metadata()
		r.Note(int(meta.Sequence.Stream))
		return 0, err
	})
	brokertest.Await(t, "every message", func() bool { return r.Distinct() == n+1 })
	assert.IsIncreasing(t, r.All())
	assert.Zero(t, s.NumSlowConsumers())
}
