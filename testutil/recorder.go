package testutil

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/observable"
)

// Recorder is a subscriber that notes each event and when it came.
type Recorder[T any] struct {
	harness *Harness
	sub     *engine.Subscription
	paused  atomic.Bool

	mu     sync.Mutex
	events []Event[T]
}

// Record subscribes to src now. Its events show after the next
// [Harness.Advance], with their times since the test began.
func Record[T any](h *Harness, src observable.Observable[T]) *Recorder[T] {
	check.NotNil("testutil.Record", "h", h != nil)
	r := &Recorder[T]{harness: h}
	in := engine.Source[T](src).Must("testutil.Record", "src")
	r.sub = engine.Prepare(h.Context(), func(err error) { r.note(Event[T]{Err: err, Done: true}) })
	engine.Wire(r.sub, in, func(v T) { r.note(Event[T]{Value: v}) })
	r.sub.Start()
	origin := caller()
	h.addClue(func() string {
		if r.paused.Load() {
			return "the recorder made at " + origin + " is paused"
		}
		return ""
	})
	return r
}

// Events returns what has been recorded so far.
func (r *Recorder[T]) Events() []Event[T] {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.events)
}

// Pause makes the recorder a consumer that can take no more: no value arrives
// until Resume.
func (r *Recorder[T]) Pause() { r.setPaused(true) }

// Resume undoes Pause. What was held up shows after the next Advance.
func (r *Recorder[T]) Resume() { r.setPaused(false) }

// Cancel cancels the subscription. After the next Advance, the last event is an
// error that matches context.Canceled, unless the stream had ended.
func (r *Recorder[T]) Cancel() { r.sub.Cancel() }

func (r *Recorder[T]) setPaused(paused bool) {
	r.paused.Store(paused)
	r.sub.Regulate(r.paused.Load)
}

func (r *Recorder[T]) note(e Event[T]) {
	e.At = r.harness.Elapsed()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, e)
}
