package natsretry_test

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/natsretry"
)

func TestSlowTenantThatFillsMaxAckPendingIsParked(t *testing.T) {
	t.Parallel()
	const healthy = 200
	r := newRig(t, jetstream.ConsumerConfig{MaxAckPending: 100})
	r.publish(healthy + 1)
	slow := retry.Policy{}.WithLimiter(retry.NewLimiter(retry.LimiterOptions{PerSecond: 1.1}))
	opts := options{Parking: natsretry.ParkIn(r.js, "PARKED"), ParkAfter: time.Second, PolicyFor: func(m jetstream.Msg) retry.Policy {
		return map[bool]retry.Policy{true: slow}[number(m) != healthy]
	}}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute) // Without parking it takes 90 s.
	defer cancel()
	results := natsretry.Consume(r.consumer, retry.Policy{}, opts, r.handle)
	_, err := operators.Filter(results, func(r retry.Result[jetstream.Msg, int]) bool { return number(r.Input) == healthy }).First(ctx)
	require.NoError(t, err)
}

func TestConsumerThatIsMadeAgainStoresItsOwnDeadLetter(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{})
	r.publish(1)
	info := r.consumer.CachedInfo()
	for letters := 1; letters <= 2; letters++ {
		_, err := natsretry.Consume(r.consumer, retry.Policy{}, options{DeadLetter: natsretry.DeadLetterTo(r.js, "dead")}, failing).First(t.Context())
		require.NoError(t, err)
		require.Equal(t, letters, r.count("DEAD"))
		require.NoError(t, r.js.DeleteConsumer(t.Context(), info.Stream, info.Name))
		r.consumer, err = r.js.CreateConsumer(t.Context(), info.Stream, info.Config)
		require.NoError(t, err)
	}
}
