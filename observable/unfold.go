package observable

import (
	"context"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/deep"
	"github.com/rebound-go/rebound/internal/engine"
)

// Unfold emits the values of a series of steps, such as the pages of a listing. The
// first step gets seed, and each later one gets the next that the step before returned.
// The stream completes after the value of a step whose more is false. A step's error
// ends the stream, without that step's value. Each subscription has its own copy of seed,
// and of the maps and slices in it, but not of what a pointer refers to.
//
// step runs on a goroutine, one call at a time, and only when downstream can take a
// value. Its context is good only until it returns, as that of [FromFunc] is.
func Unfold[S, T any](seed S, step func(context.Context, S) (value T, next S, more bool, err error)) Observable[T] {
	check.NotNil("observable.Unfold", "step", step != nil)
	ownSeed := deep.Seeder(seed)
	return define(func(s *engine.Scope, out engine.Sink[T]) {
		u := &unfolder[S, T]{scope: s, out: out, step: step, state: ownSeed(), more: true}
		u.pump.Start(s, u.advance)
	})
}

// unfolder is one run of Unfold, and the engine.Work of each of its steps.
type unfolder[S, T any] struct {
	scope *engine.Scope
	out   engine.Sink[T]
	step  func(context.Context, S) (T, S, bool, error)
	pump  engine.Pump

	state   S
	value   T
	more    bool
	holding bool // value has yet to be delivered
}

func (u *unfolder[S, T]) advance() {
	s := u.scope
	if u.holding {
		if !u.pump.Next() {
			return
		}
		var value T
		value, u.value, u.holding = u.value, value, false
		u.out.Next(value)
	}
	if !u.more || s.Drains(engine.Finite) {
		u.out.End(nil)
	} else if u.pump.Next() {
		s.Start(s.Context(), u).EndWithDrain(engine.Finite)
	}
}

// Do implements engine.Work.
func (u *unfolder[S, T]) Do(ctx context.Context) (err error) {
	u.value, u.state, u.more, err = u.step(ctx, u.state)
	return err
}

// Done implements engine.Work.
func (u *unfolder[S, T]) Done(err error, panicked bool) {
	switch s := u.scope; {
	case panicked:
		s.Panic(err)
	case s.Stopped():
	case err == nil:
		u.holding = true
		u.pump.Wake()
	default:
		engine.Finish(s, u.out, engine.Finite, err)
	}
}
