package testutil

import (
	"errors"
	"fmt"

	"github.com/rebound-go/rebound/internal/marble"
)

// ErrMarble is the error that "#" stands for in a source, unless a [Legend] has another.
var ErrMarble = errors.New("marble error")

// Legend says what the symbols of a diagram stand for.
type Legend[T any] struct {
	Values map[rune]T
	Err    error // for "#"
}

// Marbles is [Cold] from a marble diagram: a timeline in a string, in RxJS's notation.
// Each value is its own symbol, as a string.
//
//	a       a value: any letter or digit
//	|  #    completion, and an error
//	-       nothing
//	(ab|)   events at one instant, that of the "("
//	2s      that much time, with a space on each side
//
// Every character but spaces and durations takes 1 ms. So "a 2s b-#" is a at 0,
// b at 2.001 s and an error at 2.003 s. A malformed diagram fails the test.
func Marbles(h *Harness, diagram string) *Source[string] {
	h.t.Helper()
	return newSource("testutil.Marbles", h, script(h, diagram, nil, ownSymbol), caller())
}

// MarblesOf is [Marbles] with the values and the error of a legend.
func MarblesOf[T any](h *Harness, diagram string, legend Legend[T]) *Source[T] {
	h.t.Helper()
	return newSource("testutil.MarblesOf", h, script(h, diagram, legend.Err, legend.lookUp), caller())
}

func ownSymbol(r rune) (string, bool) { return string(r), true }

func (l Legend[T]) lookUp(r rune) (T, bool) {
	v, ok := l.Values[r]
	return v, ok
}

func script[T any](h *Harness, diagram string, failure error, lookUp func(rune) (T, bool)) []Event[T] {
	h.t.Helper()
	if failure == nil {
		failure = ErrMarble
	}
	var events []Event[T]
	for _, m := range h.parse(marble.Events, diagram).Marks {
		v, known := lookUp(m.Symbol)
		switch {
		case m.Symbol == marble.Complete:
			events = append(events, Complete[T](m.At))
		case m.Symbol == marble.Fail:
			events = append(events, Error[T](m.At, failure))
		case known:
			events = append(events, Next(m.At, v))
		default:
			h.t.Fatalf("testutil: %v", &marble.Error{
				Diagram: diagram, Column: m.Column, Cause: fmt.Sprintf("the legend has no value for %q", m.Symbol),
			})
		}
	}
	return events
}

func (h *Harness) parse(parser func(string) (marble.Diagram, error), diagram string) marble.Diagram {
	h.t.Helper()
	d, err := parser(diagram)
	if err != nil {
		h.t.Fatalf("testutil: %v", err)
	}
	return d
}
