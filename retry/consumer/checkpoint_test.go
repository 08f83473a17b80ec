package consumer_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/testutil"
)

// epochLog is a partition whose records have their epoch as their value's length. Those with
// an "x" fail.
type epochLog struct {
	*consumer.Partition[*record]
	h       *testutil.Harness
	ran     journal[int64]
	monitor retry.Monitor
}

func withEpochLog(t *testing.T, body func(*testing.T, *epochLog)) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		l, e := newScriptedLog(h), &epochLog{h: h}
		l.Position = func(r *record) consumer.Position {
			return consumer.Position{Offset: r.offset, Epoch: int32(len(r.value))}
		}
		l.consume(hourly, recordOptions{Monitor: &e.monitor, Key: func(r *record) string { return string(rune(r.offset)) + r.value }}, func(_ context.Context, r *record) (int, error) {
			e.ran.add(r.offset)
			return 0, map[bool]error{true: errService}[r.value[0] == 'x']
		})
		e.Partition = l.Assign("p", func(bool) {})
		body(t, e)
	})
}

func (e *epochLog) fetch(from int64, values ...string) {
	var records []*record
	for i, v := range values {
		records = append(records, &record{offset: from + int64(i), value: v})
	}
	e.Add(records, consumer.Position{Offset: from + int64(len(values)), Epoch: int32(len(values[len(values)-1]))})
	e.h.Advance(time.Second)
}

func (e *epochLog) beyond() []consumer.Span {
	c, _ := e.Checkpoint()
	e.h.Advance(0)
	return c.Beyond
}

func spans(bounds ...int64) (all []consumer.Span) {
	for i := 0; i < len(bounds); i += 2 {
		all = append(all, consumer.Span{From: bounds[i], To: bounds[i+1]})
	}
	return all
}

func TestCheckpointHasWhatIsFinishedBeyondThePosition(t *testing.T) {
	withEpochLog(t, func(t *testing.T, e *epochLog) {
		e.fetch(0, "a", "x", "a", "a", "x", "x", "aa")
		c, _ := e.Checkpoint()
		assert.Equal(t, consumer.Checkpoint{Position: consumer.Position{Offset: 1, Epoch: 1}, Beyond: spans(2, 4, 6, 7), LastEpoch: 2}, c)
		e.h.Advance(0)
		assert.EqualValues(t, 3, e.monitor.Snapshot().CommitLag)
	})
}

func TestInheritedSpansAreSkippedAndHandedOn(t *testing.T) {
	withEpochLog(t, func(t *testing.T, e *epochLog) {
		e.Resume(consumer.Checkpoint{Position: consumer.Position{Offset: 1}, Beyond: spans(2, 4, 6, 9), LastEpoch: 1})
		assert.Equal(t, spans(2, 4, 6, 9), e.beyond(), "before any fetch")
		e.fetch(1, "x", "a", "a", "a")
		assert.Equal(t, spans(2, 5, 6, 9), e.beyond())
		e.fetch(5, "a", "a", "a", "a", "aa")
		assert.Equal(t, spans(2, 10), e.beyond())
		assert.Equal(t, []int64{1, 4, 5, 9}, e.ran.all())
	})
}

func TestLaterEpochEndsTheSkipping(t *testing.T) {
	withEpochLog(t, func(t *testing.T, e *epochLog) {
		e.Resume(consumer.Checkpoint{Beyond: spans(1, 9), LastEpoch: 1})
		e.fetch(0, "x", "a", "aa", "xx")
		assert.Equal(t, []int64{0, 2, 3}, e.ran.all())
		assert.Equal(t, spans(1, 3), e.beyond())
	})
}

func TestLogThatGoesBackHasNoSpansUntilItIsPastTheOldEnd(t *testing.T) {
	withEpochLog(t, func(t *testing.T, e *epochLog) {
		e.Resume(consumer.Checkpoint{Beyond: spans(2, 9), LastEpoch: 1})
		e.fetch(0, "a", "a", "a", "a")
		e.fetch(2, "a", "x", "a", "a")
		assert.Equal(t, []int64{0, 1, 2, 3, 4, 5}, e.ran.all())
		assert.Empty(t, e.beyond())
	})
}
