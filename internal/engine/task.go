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

// Task is one run of some Work.
type Task struct {
	// Solo, if it is set before the start, says that the work emits nothing until it returns. An
	// idle consumer may then do it.
	Solo bool

	ctx           *Context
	scope         *Scope
	work          Work
	err           error
	ticket        uint64
	endsWith      Kind
	returned      bool
	onlyWhileLive bool
	tie           Tie
}

// Start runs w with a context derived from ctx. If s has stopped, w still runs,
// with a context that has ended.
func (s *Scope) Start(ctx context.Context, w Work) *Task {
	both := new(struct {
		task Task
		ctx  Context
	})
	s.StartIn(ctx, &both.task, &both.ctx, w)
	return &both.task
}

// StartIn is Start in a Task of the caller's, which is free again once Done is called. own
// is to be the task's context, and must be new, since user code may keep that.
func (s *Scope) StartIn(parent context.Context, t *Task, own *Context, w Work) {
	own.Parent = parent
	t.ctx, t.scope, t.work = own, s, w
	t.ticket, t.endsWith, t.returned = s.sub.sched.Ticket(), Accepted, false
	s.hold()
	s.Own(&t.tie, t)
	s.sub.assign(t)
}

// Go starts the usual kind of Work: a panic ends the subscription, and done is
// called only while s lasts.
func (s *Scope) Go(do func(context.Context) error, done func(error)) *Task {
	t := s.Start(s.Context(), &funcWork{s, do, done})
	t.onlyWhileLive = true
	return t
}

// EvenIfStopped has Go's done called after its scope has stopped too.
func (t *Task) EvenIfStopped() { t.onlyWhileLive = false }

// EndWithDrain has the task's context end with a later drain of that kind.
func (t *Task) EndWithDrain(kind Kind) { t.endsWith = kind }

// Stop ends the task's context.
func (t *Task) Stop() { t.ctx.Cancel() }

// DrainTo implements Drainer.
func (t *Task) DrainTo(kind Kind, _ *Wave) {
	if kind >= t.endsWith {
		t.Stop()
	}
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

// perform does the work on a goroutine of the crew, or the consumer's, and queues the result.
// It returns as post does.
func (t *Task) perform() (acquired bool) {
	u, exiting := t.scope.sub, true
	defer func() {
		if exiting {
			u.send(t)
		}
	}()
	t.do()
	exiting = false
	return u.post(t)
}

func (t *Task) do() {
	clock := t.scope.sub.sched
	defer func() {
		if !t.returned {
			t.err = fault.Recovered(recover())
		}
		t.ctx.Cancel()
		clock.Rejoin(t.ticket)
	}()
	clock.Rejoin(clock.Ticket()) // A task that was claimed first may yet begin second.
	t.err = t.work.Do(t.ctx)
	t.returned = true
}

// run takes the result. In a live scope the goroutine is counted out first, so
// that a retry which hears of the failure finds the attempt idle. In a stopped
// one that may set off a Close, which must know of a panic by then.
func (t *Task) run() {
	s, work, err := t.scope, t.work, t.err
	t.tie.Remove()
	t.scope, t.work, t.err = nil, nil, nil // User code may keep the context.
	s.sub.current = s
	if s.stopped {
		s.interrupted(err)
		s.sub.jobs.PushFront(jobFunc(s.letGo))
	} else {
		s.letGo()
	}
	if !t.returned || !t.onlyWhileLive || !s.Stopped() {
		work.Done(err, !t.returned)
	}
}
