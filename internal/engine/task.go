package engine

import (
	"context"

	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/sched"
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
//
// If the queue is being run by a goroutine that has just finished a task, w may
// be kept for that goroutine, until the end of the job. So a stage should emit
// first, and call Start last.
func (s *Scope) Start(ctx context.Context, w Work) {
	t, u := s.newTask(ctx, w), s.sub
	if u.role == worker && u.kept == nil {
		u.kept = t
	} else {
		u.launch(t)
	}
}

func (s *Scope) newTask(ctx context.Context, w Work) *task {
	var t *task
	if s.sub.spares.Len() > 0 {
		t = s.sub.spares.Pop()
		// User code may keep a context, so none is used twice.
		if len(t.fresh) == 0 {
			t.fresh = make([]Context, 8)
		}
		t.ctx, t.fresh = &t.fresh[0], t.fresh[1:]
	} else {
		t = &task{ctx: new(Context)}
	}
	t.scope, t.work, t.ctx.Parent = s, w, ctx
	s.hold()
	s.Own(&t.tie, t)
	return t
}

// launch starts t, behind the task that was being kept.
func (u *Subscription) launch(t *task) {
	if _, isReal := u.sched.(sched.Real); isReal {
		u.launchKept()
		u.crew.add(t)
		return
	}
	ticket := u.sched.Ticket()
	u.sched.Go(func() {
		defer func() {
			u.sched.Rejoin(ticket)
			u.deliver(t, owner)
		}()
		t.do()
	})
}

func (u *Subscription) launchKept() {
	if t := u.kept; t != nil {
		u.kept = nil
		u.crew.add(t)
	}
}

// Go is like Start, for the usual case: a panic ends the subscription, and done is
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
	s.sub.launch(s.newTask(s.Context(), &funcWork{s, do, done}))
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

// maxSpares is how many finished tasks a subscription keeps for use again.
const maxSpares = 16

type task struct {
	ctx      *Context
	scope    *Scope
	work     Work
	err      error
	returned bool
	tie      Tie
	fresh    []Context // for its next uses
}

func (t *task) Stop() { t.ctx.Cancel() }

func (t *task) do() {
	defer func() {
		if !t.returned {
			t.err = fault.Recovered(recover())
		}
		t.ctx.Cancel()
	}()
	t.err = t.work.Do(t.ctx)
	t.returned = true
}

// perform does t for the crew, and returns the task that was kept for this goroutine.
func (t *task) perform() (next *task) {
	u, exiting := t.scope.sub, true
	defer func() {
		if exiting {
			u.send(t)
		}
	}()
	t.do()
	exiting = false
	if u.post(t) {
		return u.work(worker)
	}
	return nil
}

// run takes the result. In a live scope the goroutine is counted out first, so
// that a retry which hears of the failure finds the attempt idle. In a stopped
// one that may set off a Close, which must know of a panic by then.
func (t *task) run() {
	s := t.scope
	t.tie.Remove()
	s.sub.current = s
	if s.stopped {
		s.interrupted(t.err)
		s.sub.jobs.PushFront(jobFunc(s.letGo))
	} else {
		s.letGo()
	}
	work, err, panicked := t.work, t.err, !t.returned
	if s.sub.spares.Len() < maxSpares {
		*t = task{fresh: t.fresh}
		s.sub.spares.Push(t)
	}
	work.Done(err, panicked)
}
