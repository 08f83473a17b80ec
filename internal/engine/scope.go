package engine

import (
	"context"
	"iter"

	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/internal/sched"
)

// Scope is the lifetime of a run of stages. Scopes form a tree: stopping one
// stops its children, its timers and its tasks.
type Scope struct {
	sub      *Subscription
	gate     *gate // nil if nothing can pause it
	stopped  bool
	drain    Kind // the sources up to this kind must complete
	reach    Kind // the furthest that a drain of its parent gets in it
	isSignal bool
	busy     int32  // its goroutines, and its stopped children that have some
	began    Moment // set in an Inner
	parent   *Scope
	origin   origin
	owned    fifo.List[Stopper]
	place    Tie
	onIdle   func()
	watch    *stopwatch // made on demand
}

// origin is the attempt, or else the subscription, that a scope works for.
type origin interface {
	// Context is asked on demand, so that an attempt with no task builds none.
	Context() context.Context
	// interrupted hears of a failure that the cancellation kept from being reported.
	interrupted(failure error)
	// outlived hears of the failure of a task whose scope had stopped for another reason.
	outlived(failure error)
	// cutShort hears of work that a drain did not let finish.
	cutShort(err error)
}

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

// WithContext returns a Child whose tasks derive their contexts from ctx.
func (s *Scope) WithContext(ctx context.Context) *Scope {
	child := s.Child()
	child.origin = contextOrigin{s.origin, ctx}
	return child
}

type contextOrigin struct {
	origin
	ctx context.Context
}

func (o contextOrigin) Context() context.Context { return o.ctx }

func (s *Scope) adopt(child *Scope) *Scope {
	child.sub, child.parent, child.origin = s.sub, s, s.origin
	child.drain, child.reach = s.drain, Finite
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

// Owned yields what is to be stopped along with s.
func (s *Scope) Owned() iter.Seq[Stopper] { return s.owned.All() }

// OnStop has f called when s stops. f must not run user code; see Close.
func (s *Scope) OnStop(f func()) { s.Own(new(Tie), stopFunc(f)) }

// Stop ends s and all that it owns. It does not wait for goroutines.
func (s *Scope) Stop() {
	if !s.stopped && s.busy > 0 {
		s.parent.hold()
	}
	s.stopped = true
	s.place.Remove()
	for !s.owned.Empty() {
		s.owned.Pop().Stop()
	}
}

// Stopped reports whether s has stopped, or is about to be cancelled.
func (s *Scope) Stopped() bool { return s.stopped || s.sub.cancelled.Load() }

// OnQueue is false if nobody is running the queue, so the caller has no right to s.
func (s *Scope) OnQueue() bool { return s.sub.state.Load() != idle }

// Subscription returns, to any goroutine, the subscription that s belongs to.
func (s *Scope) Subscription() *Subscription { return s.sub }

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

// interrupted passes on a failure, if it is one, that s met as it was stopped.
func (s *Scope) interrupted(err error) {
	switch u := s.sub; {
	case err == nil:
	case u.cause == nil:
		s.origin.outlived(err)
	case !fault.Echoes(u.ctx, err):
		s.origin.interrupted(err)
	}
}

// Post runs f as a job of its own, unless s has stopped by then.
func (s *Scope) Post(f func()) { s.sub.jobs.Push(&scoped{s, f}) }

// Send is Post for any goroutine. It runs nothing on the caller's.
func (s *Scope) Send(f func()) { s.sub.send(&scoped{s, f}) }

// Soon runs f now if the job has fuel, and otherwise as Post does.
func (s *Scope) Soon(f func()) {
	if s.spend() {
		f()
	} else {
		s.Post(f)
	}
}

func (s *Scope) spend() bool {
	u := s.sub
	u.fuel--
	u.gaveWay = u.gaveWay || u.fuel < 0
	return u.fuel >= 0
}

// Pass gives v to next as work of s, which is then to blame for a panic.
func Pass[T any](s *Scope, next func(T), v T) {
	outer := s.sub.current
	s.sub.current = s
	next(v)
	s.sub.current = outer
}

// Replay is Pass for a value that a source has remembered. It gives back the fuel that the
// value took, unless none is left, so that nothing overtakes a long replay.
func Replay[T any](s *Scope, next func(T), v T) {
	u := s.sub
	fuel, outer := u.fuel+1, u.replaying
	u.replaying = true
	Pass(s, next, v)
	u.replaying = outer
	if u.fuel > 0 {
		u.fuel = fuel
	}
}

// WireIfReplaying calls start if a replayed value is on its way down. start gets no fuel,
// so it sets sources up as Subscribe does, and runs no user code.
func (s *Scope) WireIfReplaying(start func()) {
	if u := s.sub; u.replaying {
		fuel := u.fuel
		u.fuel = 0
		start()
		u.fuel = fuel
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
