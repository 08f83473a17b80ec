package engine

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"

	"github.com/rebound-go/rebound/internal/fault"
)

const errCutShort = fault.Misuse("write finite work with observable.Generate, which a drain lets finish, " +
	"or return nil from a live feed when its context ends")

// cutShortError describes an inner Create in s, whose producer failed when a drain ended it.
func cutShortError(s *Scope, producer any, err error) error {
	fn := runtime.FuncForPC(reflect.ValueOf(producer).Pointer())
	file, line := fn.FileLine(fn.Entry())
	if errors.Is(err, context.Canceled) {
		err = errors.New(fault.Text(err)) // Callers take a cancellation for an orderly stop.
	}
	return fmt.Errorf("observable: a drain cut short the inner Create of %s (%s:%d)%s, which returned: %w; %w",
		fn.Name(), file, line, s.Whereabouts(), err, errCutShort)
}

// CutShort notes that a drain has cut work in s short, unless err is nil. No stage sees the
// error, so the drain goes on. The subscription ends with all such errors.
func (s *Scope) CutShort(err error) {
	if err != nil {
		s.origin.cutShort(err)
	}
}

// Expendable returns a Child whose work may be cut short without an error.
func (s *Scope) Expendable() *Scope {
	child := s.Child()
	child.origin = expendable{s.origin}
	return child
}

type expendable struct{ origin }

func (expendable) cutShort(error) {}

func (r *Resubscriber[T]) cutShort(err error) { r.scope.CutShort(err) }

// cutShort makes a new list each time, since a Share gives its own to all its subscribers.
func (u *Subscription) cutShort(err error) {
	list := new(cutShortList)
	list.add(u.unfinished)
	list.add(err)
	if u.unfinished = list; len(list.first) == 1 {
		u.unfinished = list.first[0]
	}
}

func (l *cutShortList) add(err error) {
	switch other, isList := err.(*cutShortList); { //nolint:errorlint // It is never wrapped.
	case isList:
		for _, e := range other.first {
			l.add(e)
		}
		l.more += other.more
	case err == nil || slices.Contains(l.first, err):
	case len(l.first) < maxCutShort:
		l.first = append(l.first, err)
	default:
		l.more++
	}
}

// maxCutShort is how many such errors a subscription keeps.
const maxCutShort = 10

type cutShortList struct {
	first []error
	more  int
}

func (l *cutShortList) Error() string {
	text := errors.Join(l.first...).Error()
	if l.more > 0 {
		text += fmt.Sprintf("\nand %d more", l.more)
	}
	return text
}

func (l *cutShortList) Unwrap() []error { return l.first }

// TakeCutShort returns the error from CutShort, for a subscription that works for others
// and passes it on to them.
func (s *Scope) TakeCutShort() (err error) {
	err, s.sub.unfinished = s.sub.unfinished, nil
	return err
}
