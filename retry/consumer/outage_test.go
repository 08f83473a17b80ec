package consumer_test

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/testutil"
)

func guarded() retry.Policy {
	return retry.MaxRetries(2).WithBreaker(retry.NewBreaker(retry.BreakerOptions{}))
}

func TestProbesReachBeyondAConsumerThatIsFullOfPoison(t *testing.T) {
	onBothKinds(t, func(t *testing.T, h *testutil.Harness, b *broker) {
		b.Publish("", numbers(200)...)
		opts := options{MaxPending: 12, DeadLetter: b.DeadLetter, Key: func(m message) string { return m.Value }}
		subscribe(h.Context(), consumer.Consume(b.Source(), guarded(), opts, func(ctx context.Context, m message) (int, error) {
			if m.Offset < 15 {
				return fail(ctx, m)
			}
			return succeed(ctx, m)
		}))
		h.Advance(time.Minute)
		assert.Empty(t, b.Unfinished())
		assert.Len(t, b.DeadLetters(), 15)
	})
}

func TestStopDuringAnOutageIsPromptAndBuriesNothing(t *testing.T) {
	for name, parks := range map[string]bool{"hands back": false, "parks": true} {
		t.Run(name, func(t *testing.T) {
			onBothKinds(t, func(t *testing.T, h *testutil.Harness, b *broker) {
				for i := range 100 {
					b.Publish(fmt.Sprint("key", i%20), strconv.Itoa(i))
				}
				stop, monitor := make(chan struct{}), new(retry.Monitor)
				opts := options{Workers: 4, Key: byKey, DeadLetter: b.DeadLetter, Stop: stop, Monitor: monitor}
				if parks {
					opts.Parking = b.Parking()
				}
				sub, results := subscribe(h.Context(), consumer.Consume(b.Source(), guarded(), opts, fail))
				h.Advance(5 * time.Minute)
				assert.Zero(t, monitor.Snapshot().Parked, "an open breaker parks nothing before a stop")
				close(stop)
				require.NoError(t, end(sub))
				assert.Equal(t, 5*time.Minute, h.Elapsed())
				assert.Empty(t, results.all())
				assert.Equal(t, parks, monitor.Snapshot().Parked == 100)

				opts.Stop = nil
				_, results = subscribe(h.Context(), consumer.Consume(b.Source(), guarded(), opts, succeed))
				h.Advance(2 * time.Second)
				assert.Len(t, results.all(), 100)
				assert.Empty(t, b.DeadLetters())
			})
		})
	}
}
