package hub

import (
	"slices"

	"github.com/rebound-go/rebound/internal/engine"
)

// replayer is a branch of any type.
type replayer interface {
	hasReplay() bool
	// awaitsReplay reports whether a replay is on its way from a Share's source.
	awaitsReplay() bool
}

func (b *branch[T]) hasReplay() bool { return len(b.replay) > 0 || b.awaitsReplay() }

func (b *branch[T]) awaitsReplay() bool {
	return b.shared != nil && b.shared.opensWithReplay.Load() && !b.shared.flowing.Load()
}

func anyBranch(s *engine.Scope, is func(replayer) bool) bool {
	return slices.ContainsFunc(s.Inlets(), func(inlet engine.Inlet) bool {
		b, ok := inlet.(replayer)
		return ok && is(b)
	})
}

// AfterReplay returns a child of s for a source that must not overtake the replay of one that
// has just been started in side. A replay comes at once, except through a Share that has yet
// to connect. The child is then paused until it has come.
func AfterReplay(s, side *engine.Scope) *engine.Scope {
	if !anyBranch(side, replayer.awaitsReplay) {
		return s.Child()
	}
	child := s.Gated()
	child.SetPaused(true)
	// The Share must not connect before the other branches of this pipeline have joined.
	s.Send(func() {
		waiting, _ := side.CatchUp()
		waiting.OnStop(func() { child.SetPaused(false) })
	})
	return child
}
