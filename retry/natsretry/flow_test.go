package natsretry_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/flow"
	"github.com/rebound-go/rebound/retry/natsretry"
	"github.com/rebound-go/rebound/test/brokertest"
)

type flowOptions = flow.Options[jetstream.Msg]

func TestFlowDoesNotWaitForMoreThanMaxAckPending(t *testing.T) {
	t.Parallel()
	// Once the server's limit is raised, only the flow's own can send a group ahead.
	for name, onServer := range map[string]int{"at the server's limit": 10, "at the limit that it copied": 1000} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, jetstream.ConsumerConfig{MaxAckPending: 10})
			r.publish(100)
			groups := flow.Gather(natsretry.Flow(r.consumer, flowOptions{}), jetstream.Msg.Subject, 50, time.Hour)
			_, err := r.js.UpdateConsumer(t.Context(), "IN", jetstream.ConsumerConfig{Durable: "c", MaxAckPending: onServer})
			require.NoError(t, err)
			runFlow(t, flow.Each(groups, retry.Policy{}, flow.Stage[[]jetstream.Msg]{}, func(_ context.Context, group []jetstream.Msg) (int, error) {
				assert.LessOrEqual(t, len(group), 10)
				for _, msg := range group {
					r.Note(number(msg))
				}
				return 0, nil
			}))
			brokertest.Await(t, "all but the last group", func() bool { return r.Distinct() > 90 })
			assert.IsIncreasing(t, r.All())
		})
	}
}

func TestFlowAcknowledgesOnlyWhenEveryRowIsStored(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{})
	r.publish(3)
	rows := flow.FlatMap(flow.Map(natsretry.Flow(r.consumer, flowOptions{}), number), twoRows)
	leave := runFlow(t, flow.Each(rows, hourly, flow.Stage[int]{}, func(_ context.Context, row int) (int, error) {
		if row == 3 {
			return 0, errFlaky
		}
		r.Note(row)
		return row, nil
	}))
	brokertest.Await(t, "the other rows", func() bool { return r.Distinct() == 5 })
	r.awaitInfo("two acks", func(i *jetstream.ConsumerInfo) bool { return i.NumAckPending == 1 })
	leave()

	again, err := natsretry.Consume(r.consumer, quickly, options{}, r.handle).First(t.Context())
	require.NoError(t, err)
	assert.Equal(t, 1, again.Value)
}

func TestFlowParksInItsFirstStageAndDeadLettersFromItsLast(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{MaxAckPending: 10})
	r.publish(50)
	opts := flowOptions{
		Parking: natsretry.ParkIn(r.js, "PARKED"), ParkAfter: time.Millisecond,
		DeadLetter: natsretry.DeadLetterTo(r.js, "dead"), Monitor: new(retry.Monitor),
	}
	p := retry.MaxRetries(1).WithBackoff(backoff.Constant(100 * time.Millisecond))
	rows := flow.FlatMap(flow.Each(natsretry.Flow(r.consumer, opts), p, flow.Stage[jetstream.Msg]{}, r.flaky), twoRows)
	var stored brokertest.Journal
	runFlow(t, flow.EachBatch(rows, p, flow.Stage[int]{}, 8, time.Millisecond, func(_ context.Context, batch []int) error {
		if slices.ContainsFunc(batch, func(row int) bool { return row/2 == 7 || row == 20 }) {
			return errFlaky
		}
		for _, row := range batch {
			stored.Note(row)
		}
		return nil
	}))
	r.awaitAll()
	brokertest.Await(t, "the parked messages", func() bool {
		counts := opts.Monitor.Snapshot()
		return counts.Succeeded == 48 && counts.GaveUp == 2 && r.count("PARKED") == 0
	})

	assert.EqualValues(t, 8, opts.Monitor.Snapshot().Parked, "every seventh message, and nothing from the last stage")
	assert.Equal(t, 97, stored.Distinct())
	assert.Equal(t, []int{7, 10}, r.deadNumbers(), "one letter for a message, even if both its rows fail")
	for _, letter := range r.stored("DEAD") {
		assert.Equal(t, "in", letter.Header.Get("Rebound-Origin"))
		assert.Regexp(t, `^stage 3 \(EachBatch\): .*flaky`, letter.Header.Get("Rebound-Error"))
	}
}

func twoRows(n int) []int { return []int{2 * n, 2*n + 1} }

// runFlow runs a flow until the test ends, or leave is called. It must not end before that.
func runFlow[T any](t *testing.T, f flow.Flow[T]) (leave func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var member sync.WaitGroup
	member.Go(func() { assert.ErrorIs(t, f.Run(ctx), context.Canceled) })
	t.Cleanup(member.Wait)
	return func() { cancel(); member.Wait() }
}
