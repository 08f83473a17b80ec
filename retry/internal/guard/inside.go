package guard

import (
	"context"
	"sync/atomic"

	"github.com/rebound-go/rebound/internal/slab"
)

// Inside is the context of an attempt that a guard has admitted. By it, the guard knows
// a call from inside that attempt. A nil *Inside is no attempt.
type Inside struct {
	context.Context
	by    Guard
	ended atomic.Bool // somebody may keep the context for longer
	calls atomic.Bool // one has been counted by FirstCall
}

// Enter returns the context of an attempt that g has admitted.
func Enter(ctx context.Context, g Guard) *Inside { return &Inside{Context: ctx, by: g} }

// Insides makes the contexts of many attempts in a row, for less than Enter costs.
type Insides struct{ slab slab.Of[Inside] }

// Enter is as the function.
func (s *Insides) Enter(ctx context.Context, g Guard) *Inside {
	in := s.slab.New()
	in.Context, in.by = ctx, g
	return in
}

// Enclosing returns the attempt that g has admitted and that ctx comes from, or nil.
func Enclosing(ctx context.Context, g Guard) *Inside {
	in, _ := ctx.Value(g).(*Inside)
	return in
}

// Value implements context.Context.
func (in *Inside) Value(key any) any {
	if key == in.by {
		return in
	}
	return in.Context.Value(key)
}

// Running reports whether the attempt is under way.
func (in *Inside) Running() bool { return in != nil && !in.ended.Load() }

// FirstCall reports, only once, that the attempt is under way.
func (in *Inside) FirstCall() bool { return in.Running() && !in.calls.Swap(true) }

// End says that the attempt is over.
func (in *Inside) End() {
	if in != nil {
		in.ended.Store(true)
	}
}
