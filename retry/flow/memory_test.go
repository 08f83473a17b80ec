package flow_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rebound-go/rebound/internal/testkit"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/flow"
)

func TestMemoryStaysFlatWhileALaterStageIsDown(t *testing.T) {
	const (
		messages, maxPending = 5000, 100
		rowSize              = 16 << 10
		outage               = 12 * time.Hour
	)
	onBothKinds(t, func(r *rig) {
		r.publishKeyed(messages, 300)
		before := testkit.LiveHeap()
		var stored atomic.Int64
		first := flow.Each(r.values(options{Key: byKey, MaxPending: maxPending}), protected(), stage{Workers: 8},
			func(_ context.Context, v int) (int, error) { return v, nil })
		rows := flow.FlatMap(first, func(int) [][]byte { return [][]byte{make([]byte, rowSize), make([]byte, rowSize)} })
		start(r, flow.EachBatch(rows, protected(), flow.Stage[[]byte]{}, 20, s, func(_ context.Context, batch [][]byte) error {
			if r.h.Elapsed() <= outage {
				return retry.Outage(errBad)
			}
			stored.Add(int64(len(batch)))
			return nil
		}))

		r.h.Advance(outage / 6)
		early := testkit.LiveHeap() - before
		r.h.Advance(outage - r.h.Elapsed())
		late := testkit.LiveHeap() - before
		r.Logf("of %d KiB of rows, %d KiB are held after 2 hours, and %d KiB after 12", 2*messages*rowSize>>10, early>>10, late>>10)
		assert.Greater(r, early, int64(maxPending*rowSize/2), "the measure sees the rows")
		assert.Less(r, late, int64(3*maxPending*rowSize), "twice MaxPending rows with the probes, and the flow itself")
		assert.Less(r, late-early, int64(8*rowSize))

		r.h.Advance(time.Hour)
		assert.EqualValues(r, 2*messages, stored.Load())
		assert.Empty(r, r.unfinished())
	})
}
