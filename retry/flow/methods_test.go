//go:build go1.27

package flow_test

import (
	"context"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rebound-go/rebound/internal/testkit"
	"github.com/rebound-go/rebound/retry/flow"
)

func TestEveryStageIsAMethod(t *testing.T) {
	onBothKinds(t, func(r *rig) {
		r.Publish("", 1, 2, 3)
		start(r, flow.From(r.Source(), options{}).
			Map(func(m message) string { return strconv.Itoa(m.Value) }).
			TryMap(strconv.Atoi).
			Filter(func(v int) bool { return v != 2 }).
			Each(once, stage{}, func(_ context.Context, v int) (int, error) { return v + 1, nil }).
			FlatMap(twins).
			Gather(func(v int) string { return strconv.Itoa(v % 2) }, 2, s).
			EachBatch(once, flow.Stage[[]int]{}, 2, s, notingBatches[[]int](r)))
		r.h.Advance(2 * s)
		assert.Equal(r, []string{"[[20 40] [21 41]] at 0s"}, r.noted())
		assert.Empty(r, r.unfinished())
		testkit.Mistakes(r.T, map[string]func(){"Flow.Filter: keep": func() { r.values(options{}).Filter(nil) }})
	})
}
