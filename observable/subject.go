package observable

import (
	"cmp"
	"context"
	"errors"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/hub"
)

// ErrClosed is what [Subject.Publish] returns once the subject has ended.
var ErrClosed = errors.New("observable: the subject has ended")

// Subject is a hot source: each subscriber gets the values that are published
// while it is subscribed, and all get them in the same order. The zero Subject
// is ready for use. It is safe for concurrent use, and its methods run no
// subscriber's code.
//
// A subscriber may fall 64 values behind; then Publish waits for it. Put
// operators.KeepLatest in front of one that should lose values instead.
type Subject[T any] struct{ hub hub.Hub[T] }

// NewReplaySubject returns a Subject that remembers its last n values. A new subscriber
// gets those as it joins, as from [Just], and then the live ones, with no gap and no
// duplicate. One that comes after the end gets them before the end.
func NewReplaySubject[T any](n int) *Subject[T] {
	check.AtLeast("observable.NewReplaySubject", "n", n, 0)
	return &Subject[T]{hub: hub.Hub[T]{Replay: n}}
}

// Observable returns the stream. A subscriber counts as soon as Subscribe
// returns, unless its pipeline reaches the subject only later, as through
// [Defer], [Using], an inner stream or retry.Resume. One that comes after the end gets
// the replay, if there is one, and the end.
func (s *Subject[T]) Observable() Observable[T] {
	check.NotNil("Subject.Observable", "the receiver", s != nil)
	return define(s.hub.Join)
}

// Publish gives v to every subscriber, waiting until each has room. If it
// returns an error, because ctx or the subject has ended, none got v. Calls that
// have to wait are served in order of arrival.
func (s *Subject[T]) Publish(ctx context.Context, v T) error {
	check.NotNil("Subject.Publish", "ctx", ctx != nil)
	if ctx.Err() == nil && s.hub.Publish(ctx, v) {
		return nil
	}
	return cmp.Or(fault.Cause(ctx), ErrClosed)
}

// Latest returns the last value that a subject from [NewReplaySubject] has accepted, even
// after its end. Subscribers may not have got that value yet. It returns false before the
// first value, and always for a subject that remembers none.
func (s *Subject[T]) Latest() (T, bool) { return s.hub.Latest() }

// Complete ends the stream, behind the values already published. Only the first
// Complete or Fail counts.
func (s *Subject[T]) Complete() { s.hub.End(nil) }

// Fail is [Subject.Complete] with an error.
func (s *Subject[T]) Fail(err error) {
	check.NotNil("Subject.Fail", "err", err != nil)
	s.hub.End(err)
}
