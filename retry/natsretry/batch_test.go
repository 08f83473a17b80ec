package natsretry_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/natsretry"
)

func TestOnlyTheBadRowsOfABatchAreDeadLettered(t *testing.T) {
	t.Parallel()
	bad := []int{3, 404, 405, 999}
	for name, report := range map[string]func(retry.BatchError) error{
		"named":   func(rows retry.BatchError) error { return rows },
		"unnamed": func(retry.BatchError) error { return errors.New("a bad row") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, jetstream.ConsumerConfig{})
			r.publish(1000)
			var largest atomic.Int64
			p := retry.MaxRetries(2).WithBackoff(backoff.Constant(time.Millisecond))
			results := natsretry.ConsumeBatch(r.consumer, p, options{DeadLetter: natsretry.DeadLetterTo(r.js, "dead")}, 100, 100*time.Millisecond, func(_ context.Context, batch []jetstream.Msg) error {
				largest.Store(max(largest.Load(), int64(len(batch))))
				failed := retry.BatchError{}
				for i, m := range batch {
					if slices.Contains(bad, number(m)) {
						failed[i] = errFlaky
					}
					clear(m.Data())
				}
				if len(failed) > 0 {
					return report(failed)
				}
				return nil
			})
			_, err := operators.Take(results, 1000).ToSlice(t.Context())
			require.NoError(t, err)
			assert.Equal(t, bad, r.deadNumbers())
			assert.EqualValues(t, 100, largest.Load())
			assert.Zero(t, unacknowledged(t, r.consumer))
		})
	}
}

func TestIndexNamesTheRowThatIsThereOnceTheBatchIsSorted(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{})
	r.publish(10)
	results := natsretry.ConsumeBatch(r.consumer, retry.Policy{}, options{DeadLetter: natsretry.DeadLetterTo(r.js, "dead")}, 10, time.Hour, func(_ context.Context, batch []jetstream.Msg) error {
		slices.Reverse(batch)
		bad := slices.IndexFunc(batch, func(m jetstream.Msg) bool { return number(m) == 3 })
		clear(batch[bad].Data())
		return retry.BatchError{bad: retry.Permanent(errFlaky)}
	})
	_, err := operators.Take(results, 10).ToSlice(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []int{3}, r.deadNumbers())
}
