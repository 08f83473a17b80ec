package kafkaretry_test

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/kafkaretry"
)

func TestOnlyTheBadRowsOfABatchAreSetAside(t *testing.T) {
	t.Parallel()
	bad := []int{3, 250, 251, 999}
	for name, names := range map[string]bool{"named": true, "not named": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, 1)
			c.produce(0, 1000)
			var sizes journal
			results := kafkaretry.ConsumeBatch(c.options(), every(time.Millisecond, 2), c.toDead(), 100, 50*time.Millisecond, func(_ context.Context, rows []*kgo.Record) error {
				sizes.Note(len(rows))
				failed := retry.BatchError{}
				for i, r := range rows {
					if slices.Contains(bad, number(r)) {
						failed[i] = errFlaky
					}
				}
				switch {
				case len(failed) == 0:
					return nil
				case names:
					return failed
				}
				return errFlaky
			})
			_, err := operators.Take(results, 1000).ToSlice(t.Context())
			require.NoError(t, err)
			assert.ElementsMatch(t, bad, numbers(c.read(c.dead)))
			assert.Equal(t, 100, slices.Max(sizes.All()), "records without a key share a batch")
			assert.EqualValues(t, 1000, c.committed(0))
		})
	}
}

func TestBatchesKeepTheOrderOfEachRecordKey(t *testing.T) {
	t.Parallel()
	const keys = 5
	c := newCluster(t, 1)
	var records []*kgo.Record
	for n := range 100 {
		records = append(records, &kgo.Record{Topic: c.in, Key: []byte(strconv.Itoa(n % keys)), Value: []byte(strconv.Itoa(n))})
	}
	c.send(records...)
	var byKey [keys]journal
	results := kafkaretry.ConsumeBatch(c.options(), quickly, options{Workers: 4}, 10, time.Millisecond, func(_ context.Context, rows []*kgo.Record) error {
		assert.LessOrEqual(t, len(rows), keys)
		for _, n := range numbers(rows) {
			byKey[n%keys].Note(n)
		}
		return nil
	})
	_, err := operators.Take(results, 100).ToSlice(t.Context())
	require.NoError(t, err)
	for i := range byKey {
		assert.Len(t, byKey[i].All(), 20)
		assert.IsIncreasing(t, byKey[i].All())
	}
}
