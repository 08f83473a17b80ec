package operators_test

import (
	"context"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/observable"
	op "github.com/rebound-go/rebound/operators"
)

// foldsAfresh checks that every subscription to each source with a seed begins anew. The
// results are compared at the end, since a later subscription must not change an earlier one's.
func foldsAfresh[A any](t *testing.T, seed func() A, f func(A, int) A) {
	t.Helper()
	var got []A
	for i, folded := range []observable.Observable[A]{
		op.Reduce(observable.Just(1), seed(), f),
		op.Scan(observable.Just(1), seed(), f),
		observable.Unfold(seed(), func(_ context.Context, a A) (A, A, bool, error) { return f(a, 1), a, false, nil }),
	} {
		for range 2 {
			v, err := folded.First(t.Context())
			require.NoError(t, err, i)
			got = append(got, v)
		}
	}
	for _, v := range got {
		assert.Equal(t, f(seed(), 1), v)
	}
}

func TestEachSubscriptionHasItsOwnSeed(t *testing.T) {
	type stats struct {
		name   string
		counts [1]map[int]int
	}
	foldsAfresh(t, func() map[int]int { return map[int]int{1: 5} }, func(m map[int]int, v int) map[int]int { m[v]++; return m })
	foldsAfresh(t, func() []int { return make([]int, 2) }, func(s []int, v int) []int { s[v]++; return s })
	foldsAfresh(t, func() map[int][]int { return map[int][]int{1: {0}} }, func(m map[int][]int, v int) map[int][]int { m[v][0]++; return m })
	foldsAfresh(t, func() stats { return stats{"a", [1]map[int]int{{}}} }, func(s stats, v int) stats { s.counts[0][v]++; return s })
	foldsAfresh(t, func() any { return []any{map[int]int{}, nil} }, func(a any, v int) any { a.([]any)[0].(map[int]int)[v]++; return a })
}

func TestCopyOfASeedKeepsItsShape(t *testing.T) {
	type seed struct {
		none   []int
		roomy  []int
		loop   map[int]any
		shared *int
	}
	original := seed{roomy: make([]int, 0, 8), loop: map[int]any{}, shared: new(int)}
	original.loop[0] = original.loop
	got, err := op.Reduce(observable.Just(7), original, func(s seed, v int) seed {
		s.roomy, s.loop[1] = append(s.roomy, v), v
		return s
	}).First(t.Context())
	require.NoError(t, err)
	assert.Nil(t, got.none)
	assert.Equal(t, 8, cap(got.roomy))
	assert.Zero(t, original.roomy[:1][0], "the room beyond the length is its own too")
	assert.Equal(t, 7, got.loop[0].(map[int]any)[1])
	assert.NotContains(t, slices.Collect(maps.Keys(original.loop)), 1)
	assert.Same(t, original.shared, got.shared)
}
