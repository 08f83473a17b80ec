package retry_test

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

func TestIndexNamesTheElementThatIsThereAtTheReturn(t *testing.T) {
	type row struct {
		id   int
		name string
	}
	sorted := func(batch []row) { slices.SortFunc(batch, func(a, b row) int { return cmp.Compare(a.id, b.id) }) }
	edited := func(batch []row) {
		for i := range batch {
			batch[i].name = strings.ToUpper(batch[i].name)
		}
	}
	rows := []row{{4, "bad"}, {3, "c"}, {2, "b"}, {1, "a"}}
	for name, c := range map[string]struct {
		change func([]row)
		calls  int
	}{
		"sorted":            {sorted, 1},
		"edited":            {edited, 1},
		"sorted and edited": {func(batch []row) { sorted(batch); edited(batch) }, 1},
		"beyond recognition": {func(batch []row) {
			sorted(batch)
			edited(batch)
			for i := range batch {
				batch[i].id += 100
			}
		}, 5},
	} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			calls := 0
			results, err := retry.EachBatch(observable.FromSlice(rows), retry.Policy{}, retry.EachOptions[row]{}, 4, 0, func(_ context.Context, batch []row) error {
				calls++
				c.change(batch)
				if i := slices.IndexFunc(batch, func(r row) bool { return strings.EqualFold(r.name, "bad") }); i >= 0 {
					return fmt.Errorf("inserting: %w", retry.BatchError{i: errFlaky})
				}
				return nil
			}).ToSlice(h.Context())
			require.NoError(t, err)
			require.Len(t, results, len(rows))
			for _, r := range results {
				assert.Equal(t, r.Input == rows[0], r.Err != nil, "%s: %v", name, r)
			}
			assert.Equal(t, c.calls, calls, name)
		})
	}
}

func TestEmptyBatchErrorEndsTheStream(t *testing.T) {
	for _, mistake := range []error{retry.BatchError{}, retry.BatchError(nil), retry.Permanent(fmt.Errorf("inserting: %w", retry.BatchError{}))} {
		for _, size := range []int{1, 100} {
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
				calls := 0
				opts := options{DeadLetter: func(context.Context, int, error) error { t.Error("a dead letter"); return nil }}
				each := retry.EachBatch(observable.Range(0, 100), every(s, 3), opts, size, 0, func(context.Context, []int) error {
					calls++
					return mistake
				})
				results, err := retry.Stream(each, every(s, 3)).ToSlice(h.Context())
				assert.ErrorContains(t, err, "empty BatchError")
				assert.Empty(t, results)
				assert.Equal(t, 1, calls)
			})
		}
	}
}
