package engine

import (
	"context"

	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/internal/sched"
)

// Scope is the lifetime of a run of stages. Scopes form a tree: stopping one
// stops its children, its timers and its tasks.
type Scope struct {
	sub     *Subscription
	gate    *gate // nil if nothing can pause it
	stopped bool
	busy    int32 // goroutines and holds in this subtree
	parent  *Scope
	origin  origin
	owned   fifo.List[Stopper]
	place   Tie
	onIdle  func(error)
}

// origin supplies a context on demand, so that an attempt with no task builds none.
type origin interface{ Context() context.Context }

// Stopper is something that ends with a scope. Stop must not run user code.
type Stopper interface{ Stop() }

// Tie binds a Stopper to a scope, until its Remove method is called.
type Tie = fifo.Link[Stopper]

type stopFunc func()

func (f stopFunc) Stop() { f() }

// Child returns a scope that can be stopped alone, and is paused along with s.
func (s *Scope) Child() *Scope { return s.adopt(&Scope{gate: s.gate}) }

// Gated returns a Child that SetPaused can also pause.
func (s *Scope) Gated() *Scope { return s.adopt(&Scope{gate: &gate{parent: s.gate}}) }

// Decoupled returns a child that runs on while s is paused. Only SetPaused pauses it.
func (s *Scope) Decoupled() *Scope { return s.adopt(&Scope{gate: &gate{}}) }

func (s *Scope) adopt(child *Scope) *Scope {
	child.sub, child.parent, child.origin = s.sub, s, s.origin
	s.Own(&child.place, child)
	return child
}

// Own has x stopped along with s, at once if s has stopped.
func (s *Scope) Own(tie *Tie, x Stopper) {
	if s.stopped {
		x.Stop()
	} else if !tie.Linked() {
		tie.Value = x
		s.owned.Push(tie)
	}
}

// OnStop has f called when s stops. f must not run user code; see Close.
func (s *Scope) OnStop(f func()) { s.Own(new(Tie), stopFunc(f)) }

// Stop ends s and all that it owns. It does not wait for goroutines.
func (s *Scope) Stop() {
	s.stopped = true
	s.place.Remove()
	for !s.owned.Empty() {
		s.owned.Pop().Stop()
	}
}

// Stopped reports whether s has stopped, or is about to be cancelled.
func (s *Scope) Stopped() bool { return s.stopped || s.sub.cancelled.Load() }

// Busy reports whether goroutines started under s have yet to return.
func (s *Scope) Busy() bool { return s.busy > 0 }

// SharesQueue tells any goroutine whether two scopes belong to one subscription.
func (s *Scope) SharesQueue(other *Scope) bool { return s.sub == other.sub }

// Context returns the context from which the scope's tasks derive theirs.
func (s *Scope) Context() context.Context { return s.origin.Context() }

// Scheduler returns the subscription's scheduler, to any goroutine.
func (s *Scope) Scheduler() sched.Scheduler { return s.sub.sched }

// Cause returns the cancellation or panic that stopped the subscription, or nil
// if s stopped only because its values were no longer wanted.
func (s *Scope) Cause() error {
	if s.sub.culprit != nil {
		return s.sub.err
	}
	return s.sub.cause
}

// Post runs f as a job of its own, unless s has stopped by then.
func (s *Scope) Post(f func()) { s.sub.jobs.Push(&scoped{s, f}) }

// Send is Post for any goroutine. It runs nothing on the caller's.
func (s *Scope) Send(f func()) { s.sub.send(&scoped{s, f}) }

// Spend uses up some of the job's fuel. If there was none, the caller must give
// way: it returns, and goes on from a Post.
func (s *Scope) Spend() bool {
	s.sub.fuel--
	s.sub.gaveWay = s.sub.gaveWay || s.sub.fuel < 0
	return s.sub.fuel >= 0
}

// InTurn calls f now, unless a source has just given way; then f goes after it.
// It keeps synchronous sources in the order in which they were subscribed to.
// Like Post, it does nothing once s has stopped.
func (s *Scope) InTurn(f func()) {
	if s.sub.gaveWay {
		s.Post(f)
	} else if !s.Stopped() {
		f()
	}
}

type scoped struct {
	scope *Scope
	f     func()
}

func (j *scoped) run() {
	if !j.scope.stopped {
		j.scope.sub.current = j.scope
		j.f()
	}
}

// Close stops s, and calls f in a later job, once the goroutines of s have
// returned. f gets the error of the last one. It runs even if the parent has
// stopped too, and the subscription's end waits for it. A second Close replaces f.
func (s *Scope) Close(f func(late error)) {
	s.Stop()
	s.onIdle = f
	if s.busy == 0 {
		s.hold()
		s.sub.jobs.Push(jobFunc(func() { s.letGo(nil) }))
	}
}

// Hold counts work elsewhere as one of the scope's goroutines, until release is
// called, once, from any goroutine.
func (s *Scope) Hold() (release func()) {
	s.hold()
	return func() { s.sub.send(jobFunc(func() { s.letGo(nil) })) }
}

func (s *Scope) hold() {
	for ; s != nil; s = s.parent {
		s.busy++
	}
}

// letGo undoes hold. Where it reaches a closed scope that is now idle, the
// ancestors stay held until a later job, so they see whatever onIdle starts.
func (s *Scope) letGo(late error) {
	for ; s != nil; s = s.parent {
		if s.busy--; s.busy == 0 && s.onIdle != nil {
			f, parent := s.onIdle, s.parent
			s.onIdle = nil
			s.sub.jobs.Push(jobFunc(func() { parent.letGo(late) }))
			s.sub.current = parent
			f(late)
			return
		}
	}
}
