// Package marble reads RxJS's marble diagrams, and lays timelines side by side.
package marble

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"
	"unicode"
)

// Frame is the time that each character of a diagram takes.
const Frame = time.Millisecond

// The symbols with a fixed meaning. Any letter or digit is a value.
const (
	Complete    = '|'
	Fail        = '#'
	Subscribe   = '^'
	Unsubscribe = '!'
)

// Mark is a symbol at a time.
type Mark struct {
	At     time.Duration
	Symbol rune
	Column int // in the diagram, in characters from 1
}

// Diagram is a parsed diagram.
type Diagram struct {
	Marks []Mark
	Last  time.Duration // the last instant that is drawn
}

// Error is a fault in a diagram.
type Error struct {
	Diagram string
	Column  int
	Cause   string
}

func (e *Error) Error() string {
	flat := strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) {
			return ' '
		}
		return r
	}, e.Diagram)
	return fmt.Sprintf("bad diagram at column %d: %s\n  %s\n  %*s", e.Column, e.Cause, flat, e.Column, "^")
}

// Events parses a diagram of values and an optional end.
func Events(text string) (Diagram, error) {
	return parse(text, func(r, previous rune) string {
		switch {
		case previous == Complete || previous == Fail:
			return fmt.Sprintf("%q comes after the stream's end", r)
		case r == Subscribe || r == Unsubscribe:
			return fmt.Sprintf("%q belongs in a diagram of a subscription", r)
		case r != Complete && r != Fail && !unicode.IsLetter(r) && !unicode.IsDigit(r):
			return fmt.Sprintf("%q is not a letter, a digit, or one of - | # ( )", r)
		}
		return ""
	})
}

// Span parses a diagram of one subscription: a "^", and perhaps a "!".
func Span(text string) (Diagram, error) {
	d, err := parse(text, func(r, previous rune) string {
		if r == Subscribe && previous == 0 || r == Unsubscribe && previous == Subscribe {
			return ""
		}
		return fmt.Sprintf("%q is out of place: a subscription is one '^', and then at most one '!'", r)
	})
	if err == nil && len(d.Marks) == 0 {
		err = &Error{text, 1, "a subscription needs a '^'"}
	}
	return d, err
}

var (
	wholeDuration = regexp.MustCompile(`^(\d+(\.\d+)?(ns|us|µs|ms|s|m|h))+$`)
	someDuration  = regexp.MustCompile(`^\d+(\.\d+)?(ns|us|µs|ms|s|m|h)`)
	word          = regexp.MustCompile(`\S+`)
)

type parser struct {
	Diagram
	now      time.Duration
	refuse   func(symbol, previous rune) (cause string)
	previous rune
	group    int // the column of the open parenthesis, or 0
	groupAt  time.Duration
}

func parse(text string, refuse func(symbol, previous rune) string) (Diagram, error) {
	p := parser{refuse: refuse}
	column, offset := 1, 0
	for _, span := range word.FindAllStringIndex(text, -1) {
		column += span[0] - offset
		offset = span[1]
		w := text[span[0]:span[1]]
		if wholeDuration.MatchString(w) {
			if cause := p.wait(w); cause != "" {
				return Diagram{}, &Error{text, column, cause}
			}
			column += len([]rune(w))
			continue
		}
		for i, r := range w {
			if cause := p.symbol(r, column, w[i:]); cause != "" {
				return Diagram{}, &Error{text, column, cause}
			}
			column++
		}
	}
	if p.group != 0 {
		return Diagram{}, &Error{text, p.group, "this '(' is never closed"}
	}
	return p.Diagram, nil
}

func (p *parser) wait(duration string) (cause string) {
	d, err := time.ParseDuration(duration)
	switch {
	case p.group != 0:
		return "time cannot pass inside a group"
	case err != nil || d > math.MaxInt64/2-p.now:
		return duration + " is too long"
	}
	p.now += d
	p.Last = p.now
	return ""
}

func (p *parser) symbol(r rune, column int, rest string) (cause string) {
	at := p.now
	p.now += Frame
	if p.group != 0 {
		at = p.groupAt
	}
	p.Last = at
	switch {
	case r == '-' && p.group != 0:
		return "time cannot pass inside a group"
	case r == '(' && p.group != 0:
		return "groups cannot nest"
	case r == ')' && p.group == 0:
		return "this ')' closes no group"
	case r == '-':
	case r == '(':
		p.group, p.groupAt = column, at
	case r == ')':
		p.group = 0
	case someDuration.MatchString(rest):
		return "a duration needs a space on each side, and a unit of ms, s, m or h"
	default:
		p.Marks = append(p.Marks, Mark{at, r, column})
		cause, p.previous = p.refuse(r, p.previous), r
	}
	return cause
}
