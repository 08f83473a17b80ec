package consumer_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/consumer/consumertest"
	"github.com/rebound-go/rebound/testutil"
)

func TestOnlyTheBadRowsAreDeadLettered(t *testing.T) {
	bad := []string{"17", "18", "512", "999"}
	for name, namesRows := range map[string]bool{"named": true, "unnamed": false} {
		t.Run(name, func(t *testing.T) {
			onBothKinds(t, func(t *testing.T, h *testutil.Harness, b *broker) {
				b.Publish("", numbers(1000)...)
				var inserted journal[string]
				var sizes journal[int]
				insert := func(ctx context.Context, rows []message) error {
					sizes.add(len(rows))
					work(ctx, 10*time.Millisecond)
					failures := retry.BatchError{}
					for i, row := range rows {
						if slices.Contains(bad, row.Value) {
							failures[i] = errService
						}
					}
					if len(failures) > 0 && !namesRows {
						return errService
					}
					inserted.add(slices.DeleteFunc(valuesOf(rows), func(v string) bool { return slices.Contains(bad, v) })...)
					if len(failures) > 0 {
						return failures
					}
					return nil
				}
				subscribe(h.Context(), consumer.ConsumeBatch(b.Source(), guarded(), options{DeadLetter: b.DeadLetter}, 100, time.Second, insert))
				h.Advance(time.Hour)

				var letters []string
				for _, l := range b.DeadLetters() {
					letters = append(letters, l.Value)
				}
				assert.ElementsMatch(t, bad, letters)
				assert.Len(t, inserted.all(), 996)
				assert.Equal(t, 100, sizes.all()[0])
				assert.Empty(t, b.Unfinished())
			})
		})
	}
}

func noteBatches(batches *journal[[]string]) func(context.Context, []message) error {
	return func(_ context.Context, batch []message) error {
		batches.add(valuesOf(batch))
		return nil
	}
}

func TestBatchOnALogHasOneMessageOfEachKey(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		b := consumertest.NewLog[string](consumertest.LogOptions{})
		b.Publish("a", "a1", "a2")
		b.Publish("", "x", "y")
		var batches journal[[]string]
		subscribe(h.Context(), consumer.ConsumeBatch(b.Source(), hourly, options{}, 10, time.Second, noteBatches(&batches)))
		h.Advance(time.Minute)
		assert.Equal(t, [][]string{{"a1", "x", "y"}, {"a2"}}, batches.all())
	})
}

func TestBatchDoesNotWaitForWhatTheLimitsKeepOut(t *testing.T) {
	onBothKinds(t, func(t *testing.T, h *testutil.Harness, b *broker) {
		b.Publish("", numbers(6)...)
		var batches journal[[]string]
		subscribe(h.Context(), consumer.ConsumeBatch(b.Source(), hourly, options{MaxPending: 3}, 10, 0, noteBatches(&batches)))
		h.Advance(time.Second)
		assert.Equal(t, [][]string{{"0", "1", "2"}, {"3", "4", "5"}}, batches.all())
	})
}

func TestPositionStopsAtABatchsFailureEvenAfterACancellation(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		b := consumertest.NewLog[string](consumertest.LogOptions{})
		b.Publish("", numbers(5)...)
		sub, _ := subscribe(h.Context(), consumer.ConsumeBatch(b.Source(), hourly, options{}, 5, 0, func(ctx context.Context, _ []message) error {
			<-ctx.Done()
			return retry.BatchError{1: errService}
		}))
		h.Advance(time.Second)
		sub.Cancel()
		require.ErrorIs(t, end(sub), context.Canceled)
		assert.Equal(t, []string{"1"}, valuesOf(b.Unfinished()))
	})
}

func TestRevokeWaitsForASharedBatchAndTheOthersRunAgain(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		l := newScriptedLog(h)
		_, results := subscribe(h.Context(), consumer.ConsumeBatch(l.source(), retry.MaxRetries(0), recordOptions{}, 2, time.Minute, func(ctx context.Context, _ []*record) error {
			work(ctx, 3*time.Second)
			return ctx.Err()
		}))
		h.Advance(0)
		revoked, kept := l.assign("in/0"), l.assign("in/1")
		l.fetch(revoked, "a")
		l.fetch(kept, "b")
		require.NoError(t, l.Revoke(h.Context(), revoked.Partition))
		assert.Greater(t, h.Elapsed(), 3*time.Second)
		h.Advance(4 * time.Second)
		assert.Len(t, results.all(), 1)
		assert.EqualValues(t, 0, revoked.commit(t))
		assert.EqualValues(t, 1, kept.commit(t))
	})
}
