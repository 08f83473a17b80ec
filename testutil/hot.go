package testutil

import (
	"sync"
	"time"
)

// Hot returns a live source, which plays events once, whether or not anybody listens.
// Their times count from the start of the test, and must not decrease. A subscriber gets
// those that happen while it is there; one that comes after the end gets just the end.
// What falls due while a subscriber is paused waits for it, in order. A drain completes
// it behind those events, even in an inner stream.
func Hot[T any](h *Harness, events ...Event[T]) *Source[T] {
	return newSource("testutil.Hot", h, events, caller()).goLive()
}

// HotMarbles is [Hot] from a diagram, in the notation of [Marbles].
func HotMarbles(h *Harness, diagram string) *Source[string] {
	h.t.Helper()
	return newSource("testutil.HotMarbles", h, script(h, diagram, nil, ownSymbol), caller()).goLive()
}

// HotMarblesOf is [HotMarbles] with the values and the error of a legend.
func HotMarblesOf[T any](h *Harness, diagram string, legend Legend[T]) *Source[T] {
	h.t.Helper()
	return newSource("testutil.HotMarblesOf", h, script(h, diagram, legend.Err, legend.lookUp), caller()).goLive()
}

// broadcast is how far a hot source has come. The time alone cannot tell, because a
// subscriber may join between two events of one instant.
type broadcast struct {
	mu            sync.Mutex
	fired, passed int
}

// fire counts an event whose time has come.
func (b *broadcast) fire() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.fired++
	b.passed = max(b.passed, b.fired)
}

// pass notes that the first n events have happened, and returns how many have.
func (b *broadcast) pass(n int) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.passed = max(b.passed, n)
	return b.passed
}

func (s *Source[T]) goLive() *Source[T] {
	h := s.harness
	s.live = new(broadcast)
	for _, e := range s.script {
		timer := h.clock.AfterFunc(e.At-h.Elapsed(), s.live.fire)
		h.t.Cleanup(func() { timer.Stop() })
	}
	return s
}

// missed returns how many events a subscriber that joins now does not get.
func (s *Source[T]) missed(now time.Duration) int {
	n := s.live.pass(0)
	for n < len(s.script) && s.script[n].At < now {
		n++
	}
	if n > 0 && s.script[n-1].ends() {
		n--
	}
	return n
}
