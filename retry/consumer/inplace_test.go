package consumer_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

// row parks in place: the delivery "a2" has what was parked, and "a1" is the original.
type row struct {
	mu       sync.Mutex
	progress retry.Progress
}

func (r *row) Park(_ context.Context, _ message, p retry.Progress) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.progress = p
	return nil
}

func (r *row) Progress(m message) retry.Progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	return map[string]retry.Progress{"a2": r.progress}[m.Value]
}

// unanswered has the acks of "a1" get no answer, and notes the handler's calls.
func unanswered(q *scriptedQueue, handled *journal[string]) func(context.Context, message) (int, error) {
	ack := q.Ack
	q.Ack = func(ctx context.Context, m message) error {
		if m.Value == "a1" {
			return errService
		}
		return ack(ctx, m)
	}
	return func(ctx context.Context, m message) (int, error) {
		handled.add(m.Value)
		return failOnly("a1")(ctx, m)
	}
}

func TestMessageThatIsParkedInPlaceRunsThoughItsAckWasNotAnswered(t *testing.T) {
	for name, wait := range map[string]time.Duration{"while the ack is tried": time.Second, "after that": time.Hour} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			q, handled := newScriptedQueue(h), new(journal[string])
			_, results := q.consume(every(wait), options{Parking: new(row), ParkAfter: time.Second}, unanswered(q, handled))
			q.send("a1")
			h.Advance(wait)
			q.send("a2")
			h.Advance(time.Minute)
			assert.Equal(t, []string{"a1", "a2"}, handled.all(), name)
			assert.Len(t, results.all(), 1, name)
			assert.Equal(t, []string{"ack a2"}, q.calls.all(), name)
		})
	}
}

func TestOriginalOfAParkedMessageDoesNotRunAgain(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		q, handled := newScriptedQueue(h), new(journal[string])
		q.consume(hourly, options{Parking: new(row)}, unanswered(q, handled))
		q.send("a1")
		h.Advance(time.Minute)
		q.send("a3")
		assert.Equal(t, []string{"a1"}, handled.all())
		assert.Equal(t, []string{"ack a3"}, q.calls.all())
	})
}

func TestDeadLetterThatIsReplayedInPlaceRunsThoughItsAckWasNotAnswered(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		q, handled := newScriptedQueue(h), new(journal[string])
		q.consume(retry.Policy{}, options{DeadLetter: func(context.Context, message, error) error { return nil }}, unanswered(q, handled))
		q.send("a1")
		h.Advance(time.Hour)
		q.send("a2")
		assert.Equal(t, []string{"a1", "a2"}, handled.all())
	})
}
