package engine

import (
	"context"

	"github.com/rebound-go/rebound/internal/fault"
)

// Work is user code that may block.
type Work interface {
	// Do runs on a goroutine. Its context ends with the scope, or when Do returns.
	Do(ctx context.Context) error
	// Done then runs on the queue, even if the scope has stopped. If Do did not
	// return, err is a PanicError and panicked is true.
	Done(err error, panicked bool)
}

// Start runs w with a context derived from ctx. If s has stopped, w still runs,
// with a context that has ended.
func (s *Scope) Start(ctx context.Context, w Work) {
	t := &task{scope: s, work: w, ticket: s.sub.sched.Ticket()}
	t.ctx.Parent = ctx
	s.hold()
	s.Own(&t.tie, t)
	s.sub.sched.Go(t.perform)
}

// Go is Start for the usual case: a panic ends the subscription, and done is
// called only while s lasts.
func (s *Scope) Go(do func(context.Context) error, done func(error)) {
	s.Always(do, func(err error) {
		if !s.Stopped() {
			done(err)
		}
	})
}

// Always is Go with a done that is called even if s has stopped.
func (s *Scope) Always(do func(context.Context) error, done func(error)) {
	s.Start(s.ctx, &funcWork{s, do, done})
}

// Panic ends the subscription with a PanicError that a task met.
func (s *Scope) Panic(err error) {
	s.sub.current = s
	s.sub.panicked(err)
}

type funcWork struct {
	scope *Scope
	do    func(context.Context) error
	done  func(error)
}

func (w *funcWork) Do(ctx context.Context) error { return w.do(ctx) }

func (w *funcWork) Done(err error, panicked bool) {
	if panicked {
		w.scope.Panic(err)
	} else {
		w.done(err)
	}
}

type task struct {
	ctx      Context
	scope    *Scope
	work     Work
	ticket   uint64
	err      error
	returned bool
	tie      Tie
}

func (t *task) Stop() { t.ctx.Cancel() }

func (t *task) perform() {
	defer t.finish()
	t.err = t.work.Do(&t.ctx)
	t.returned = true
}

func (t *task) finish() {
	u := t.scope.sub
	if !t.returned {
		t.err = fault.Recovered(recover())
	}
	t.ctx.Cancel()
	u.sched.Rejoin(t.ticket)
	u.deliver(t, owner)
}

// run takes the result. In a live scope the goroutine is counted out first, so
// that a retry which hears of the failure finds the attempt idle. In a stopped
// one that may set off a Close, which must know of a panic by then.
func (t *task) run() {
	s := t.scope
	t.tie.Remove()
	s.sub.current = s
	if s.stopped {
		s.sub.jobs.PushFront(jobFunc(func() { s.letGo(t.err) }))
	} else {
		s.letGo(nil)
	}
	t.work.Done(t.err, !t.returned)
}
