package testutil

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/rebound-go/rebound/internal/marble"
	"github.com/rebound-go/rebound/observable"
)

// Expect advances the clock to the diagram's last instant, and fails the test
// unless the events so far are those drawn. The notation is that of [Marbles],
// with times since the test began. A symbol matches a value that prints as that
// symbol, such as "a" or 7, and "#" matches any error but a panic.
func (r *Recorder[T]) Expect(diagram string) {
	r.harness.t.Helper()
	r.ExpectOf(diagram, Legend[T]{})
}

// ExpectOf is [Recorder.Expect] with a legend. Its values are compared with
// [reflect.DeepEqual], and its error with [errors.Is].
func (r *Recorder[T]) ExpectOf(diagram string, legend Legend[T]) {
	h := r.harness
	h.t.Helper()
	d := h.parse(marble.Events, diagram)
	h.advanceThrough(d)
	i := firstDifference(d.Marks, r.Events(), legend.matches)
	if i < 0 {
		return
	}
	if i >= len(r.Events()) {
		h.Advance(h.Elapsed() + time.Second) // to show the missing event, if it is only late
	}
	var expected, actual []marble.Entry
	for _, m := range d.Marks {
		expected = append(expected, marble.Entry{At: m.At, Text: legend.describe(m.Symbol)})
	}
	for _, e := range r.Events() {
		actual = append(actual, marble.Entry{At: e.At, Text: e.symbol()})
	}
	h.mismatch("events differ", expected, actual, i)
	if i < min(len(expected), len(actual)) {
		if detail := legend.explain(d.Marks[i], r.Events()[i]); detail != "" {
			h.t.Log(detail)
		}
	}
	if p, ok := errors.AsType[*observable.PanicError](r.sub.Err()); ok {
		h.t.Logf("%v\n%s", p, p.Stack)
	}
}

// ExpectSubscriptions advances the clock through the diagrams, and fails the test
// unless there has been one subscription for each. In a diagram "^" is the start,
// and "!" the end; without a "!", the subscription must still be open.
func (s *Source[T]) ExpectSubscriptions(diagrams ...string) {
	h := s.harness
	h.t.Helper()
	h.Advance(0)
	var expected, actual []marble.Entry
	for n, diagram := range diagrams {
		d := h.parse(marble.Span, diagram)
		h.advanceThrough(d)
		for _, m := range d.Marks {
			expected = append(expected, spanEntry(m.At, m.Symbol, n))
		}
	}
	for n, span := range s.Subscriptions() {
		actual = append(actual, spanEntry(span.From, marble.Subscribe, n))
		if !span.Open {
			actual = append(actual, spanEntry(span.To, marble.Unsubscribe, n))
		}
	}
	if i := firstDifference(expected, actual, func(a, b marble.Entry) bool { return a == b }); i >= 0 {
		h.mismatch("subscriptions differ", expected, actual, i)
	}
}

func spanEntry(at time.Duration, symbol rune, n int) marble.Entry {
	return marble.Entry{At: at, Text: fmt.Sprintf("%c%d", symbol, n+1)}
}

func (h *Harness) advanceThrough(d marble.Diagram) { h.Advance(max(d.Last-h.Elapsed(), 0)) }

// firstDifference returns the index at which two sequences part, or -1.
func firstDifference[A, B any](a []A, b []B, same func(A, B) bool) int {
	for i := range max(len(a), len(b)) {
		if i >= len(a) || i >= len(b) || !same(a[i], b[i]) {
			return i
		}
	}
	return -1
}

func (h *Harness) mismatch(title string, expected, actual []marble.Entry, i int) {
	h.t.Helper()
	at := time.Duration(1<<63 - 1)
	describe := func(timeline []marble.Entry) string {
		if i >= len(timeline) {
			return "nothing more"
		}
		at = min(at, timeline[i].At)
		return fmt.Sprintf("%s at %v", timeline[i].Text, timeline[i].At)
	}
	want, got := describe(expected), describe(actual)
	h.t.Errorf("%s: expected %s, got %s\n%s", title, want, got, marble.Compare(expected, actual, at))
}

func (l Legend[T]) matches(m marble.Mark, e Event[T]) bool {
	switch {
	case m.At != e.At:
		return false
	case m.Symbol == marble.Fail:
		if l.Err != nil {
			return errors.Is(e.Err, l.Err)
		}
		_, panicked := errors.AsType[*observable.PanicError](e.Err)
		return e.Err != nil && !panicked
	case m.Symbol == marble.Complete || e.Done:
		return m.Symbol == marble.Complete && e.Done && e.Err == nil
	}
	if v, ok := l.Values[m.Symbol]; ok {
		return reflect.DeepEqual(v, e.Value)
	}
	return fmt.Sprint(e.Value) == string(m.Symbol)
}

// explain says what the timelines may not show about an event that does not match.
func (l Legend[T]) explain(m marble.Mark, e Event[T]) string {
	want, inLegend := l.Values[m.Symbol]
	isEnd := m.Symbol == marble.Complete || m.Symbol == marble.Fail
	switch {
	case m.At != e.At:
		return ""
	case isEnd && !e.Done:
		return "expected the end of the stream, got a value"
	case !isEnd && e.Done:
		return "expected a value, got the end of the stream"
	case m.Symbol == marble.Fail && l.Err != nil && e.Err != nil:
		return fmt.Sprintf("errors.Is does not find the legend's error (%T) in the stream's (%T); equal text is not enough", l.Err, e.Err)
	case inLegend && !isEnd:
		return difference(want, e.Value)
	}
	return ""
}

func (l Legend[T]) describe(symbol rune) string {
	if v, ok := l.Values[symbol]; ok {
		return fmt.Sprint(v)
	}
	if symbol == marble.Fail && l.Err != nil {
		return Error[T](0, l.Err).symbol()
	}
	return string(symbol)
}

func (e Event[T]) symbol() string {
	switch {
	case e.Err != nil:
		return fmt.Sprintf("#%q", e.Err)
	case e.Done:
		return "|"
	}
	return fmt.Sprint(e.Value)
}
