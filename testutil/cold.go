package testutil

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/observable"
)

// Source is a scripted stream that notes its subscriptions.
type Source[T any] struct {
	harness *Harness
	script  []Event[T]
	live    *broadcast // nil for a cold source

	mu    sync.Mutex
	spans []Span
}

// Span is the life of one subscription, in time since the test began.
type Span struct {
	From, To time.Duration // To is 0 while Open
	Open     bool
}

// Cold returns a source that plays events to each subscriber. Their times count
// from the subscription, and must not decrease. What falls due while the
// subscriber is paused waits, in order. With no ending event, it stays open.
// A drain completes it, except in an inner stream.
func Cold[T any](h *Harness, events ...Event[T]) *Source[T] {
	return newSource("testutil.Cold", h, events, caller())
}

func newSource[T any](fn string, h *Harness, events []Event[T], origin string) *Source[T] {
	check.NotNil(fn, "h", h != nil)
	var previous time.Duration
	for i, e := range events {
		if e.At < previous {
			panic(fmt.Sprintf("%s: events[%d] is at %v, before %v", fn, i, e.At, previous))
		}
		check.That(!e.ends() || i == len(events)-1, fn, "events go on after the end")
		previous = e.At
	}
	s := &Source[T]{harness: h, script: slices.Clone(events)}
	h.addClue(func() string { return s.clue(origin) })
	return s
}

// Observable returns the stream.
func (s *Source[T]) Observable() observable.Observable[T] {
	return observable.Observable[T](engine.New(s.play))
}

// Subscriptions returns the span of each subscription so far, oldest first.
func (s *Source[T]) Subscriptions() []Span {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.spans)
}

func (s *Source[T]) play(scope *engine.Scope, out engine.Sink[T]) {
	kind, now, played := engine.Finite, time.Duration(0), 0
	if s.live != nil {
		kind, now = engine.Live, s.harness.Elapsed()
		played = s.missed(now)
	}
	// In turn with synchronous sources: one that wins a race first leaves no span here.
	scope.Soon(func() {
		if !scope.Drains(kind) {
			scope.OnStop(s.open())
		}
	})
	var pump engine.Pump
	due := played
	pump.Init(scope, func() {
		if s.live == nil && scope.Drains(kind) {
			due = played // Only a hot source has accepted what is due.
		}
		for played < due && pump.Next() {
			e := s.script[played]
			if played++; e.ends() {
				out.End(e.Err)
				return
			}
			out.Next(e.Value)
		}
		if played == due && scope.Drains(kind) {
			out.End(nil)
		}
	})
	// A timer only moves the script on by one, so a shuffle cannot reorder it.
	moveOn := func() {
		if scope.Drains(kind) {
			return
		}
		due++
		if s.live != nil {
			s.live.pass(due)
		}
		pump.Wake()
	}
	for _, e := range s.script[played:] {
		scope.NewTimer(moveOn).Set(e.At - now)
	}
	scope.OnDrain(pump.Wake)
}

// open notes a subscription, and returns the function that notes its end.
func (s *Source[T]) open() func() {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := len(s.spans)
	s.spans = append(s.spans, Span{From: s.harness.Elapsed(), Open: true})
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.spans[i].To, s.spans[i].Open = s.harness.Elapsed(), false
	}
}

func (s *Source[T]) clue(origin string) string {
	spans := s.Subscriptions()
	if len(spans) == 0 {
		return ""
	}
	text := fmt.Sprintf("the source made at %s has had %d subscription(s)", origin, len(spans))
	if i := slices.IndexFunc(spans, func(span Span) bool { return span.Open }); i >= 0 {
		text += fmt.Sprintf("; the one from %v is still open", spans[i].From)
		if n := len(s.script); n == 0 || !s.script[n-1].Done {
			text += ", and its script has no end"
		}
	}
	return text
}
