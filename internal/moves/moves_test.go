package moves_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"

	"github.com/rebound-go/rebound/internal/moves"
	"github.com/rebound-go/rebound/internal/testkit"
)

const unknown = moves.Unknown

func TestOrigins(t *testing.T) {
	for name, c := range map[string]struct{ before, after, want []int }{
		"untouched":        {[]int{7, 7, 8}, []int{7, 7, 8}, []int{0, 1, 2}},
		"sorted":           {[]int{9, 7, 8}, []int{7, 8, 9}, []int{1, 2, 0}},
		"sorted twins":     {[]int{9, 9, 7, 7}, []int{7, 7, 9, 9}, []int{2, 3, 0, 1}},
		"one edited":       {[]int{7, 8, 9}, []int{7, 80, 9}, []int{0, 1, 2}},
		"two edited":       {[]int{7, 8, 9}, []int{7, 80, 90}, []int{0, unknown, unknown}},
		"one deleted":      {[]int{6, 7, 8, 9}, []int{6, 8, 9, 0}, []int{0, unknown, unknown, unknown}},
		"each one greater": {[]int{1, 2, 3}, []int{2, 3, 4}, []int{unknown, unknown, unknown}},
	} {
		assert.Equal(t, c.want, moves.Origins(c.before, c.after), name)
	}
}

func TestEveryKindOfValueIsRecognised(t *testing.T) {
	values := []any{
		nil, true, int8(1), uint(1), math.NaN(), 1i, "1", new(int), new(int), []int{1}, []int{1}, map[int]int{},
		make(chan int), func() {}, [2]byte{1, 2}, [2]byte{2, 1}, struct{ hidden []byte }{[]byte("a")},
	}
	after := slices.Concat(values[1:], values[:1])
	for i, origin := range moves.Origins(values, after) {
		assert.Equal(t, (i+1)%len(values), origin)
	}
}

func TestFieldsThatDisagreeTellNothing(t *testing.T) {
	type row struct{ place, id int }
	assert.Equal(t, []int{unknown, unknown}, moves.Origins([]row{{0, 9}, {1, 8}}, []row{{0, 8}, {1, 9}}))
}

func TestElementsAreRecognisedByWhatWasLeftAlone(t *testing.T) {
	type row struct {
		id   int
		name string
	}
	testkit.Property(t, func(t *rapid.T) {
		var before []row
		for id, name := range rapid.SliceOf(rapid.SampledFrom([]string{"a", "b"})).Draw(t, "names") {
			before = append(before, row{id, name})
		}
		after := slices.Clone(rapid.Permutation(before).Draw(t, "order"))
		for i := range after {
			after[i].name += rapid.SampledFrom([]string{"", "!"}).Draw(t, "edit")
		}
		for i, origin := range moves.Origins(before, after) {
			assert.Equal(t, after[i].id, origin)
		}
	})
}
