package operators

import (
	"time"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/observable"
)

// Process makes an operator of your own. It calls start once for each subscription,
// so the variables that start declares are that subscription's state. start returns
// the handlers that get the events of src, and they answer through the [Stage].
//
// start, the handlers and the functions given to [Stage.After] run on the
// subscription's queue, one at a time. They need no lock, and must not block. None
// runs once the stage has ended, or the subscription has been cancelled.
//
// Unlike observable.Defer, Process has joined a hot source by the time that Subscribe
// returns. Test the result with testutil.CheckOperator.
func Process[T, R any](src observable.Observable[T], start func(s *Stage[R]) Handlers[T]) observable.Observable[R] {
	in := source("operators.Process", "src", src)
	check.NotNil("operators.Process", "start", start != nil)
	return define(func(s *engine.Scope, out engine.Sink[R]) {
		var next func(T)
		stage := newStage(s, out)
		s.Soon(func() {
			handlers := start(stage)
			check.NotNil("operators.Process", "Handlers.Next", handlers.Next != nil || stage.over())
			next, stage.onEnd, stage.started = handlers.Next, handlers.End, true
			stage.proceed()
		})
		// If start was put off, the job has no fuel, so src cannot emit before it is paused.
		in.Attach(stage.up, func(v T) { next(v) }, stage.sourceEnded)
		stage.regulate()
	})
}

// Handlers are the functions that get the events of a [Process] stage's source.
type Handlers[T any] struct {
	// Next gets each value. It is required.
	Next func(T)

	// End gets the source's error, or nil for completion or a drain. The stream then
	// lasts until [Stage.End] is called, so a stage can first emit what it holds. End
	// may come while the source is paused, but it never gets a panic or a cancellation.
	//
	// If End is nil, the source's end is passed on. A stage that has paused its source
	// until a timer fires gets to resume it first.
	End func(error)
}

// Stage is one subscription's run of a [Process] operator. Call its methods only from
// start, from the handlers, and from the functions given to After.
type Stage[R any] struct {
	scope, up *engine.Scope
	outbox    *engine.Outbox[R]
	alarms    alarms
	onEnd     func(error)
	sourceEnd latest[error] // until it has been handled

	started, ended bool
	paused         bool // by SetPaused
	backedUp       bool // the outbox holds values
}

func newStage[R any](scope *engine.Scope, out engine.Sink[R]) *Stage[R] {
	s := &Stage[R]{scope: scope, up: scope.Gated(), outbox: engine.NewOutbox(scope, out)}
	s.alarms.timer = scope.NewTimer(s.proceed)
	s.outbox.Sent = func() {
		if s.backedUp && s.outbox.Len() == 0 {
			s.backedUp = false
			s.proceed()
		}
	}
	return s
}

// Emit sends v downstream. It never blocks: if the consumer is not ready, v waits, and
// the source is paused until all that was emitted has been delivered. After End it
// does nothing.
func (s *Stage[R]) Emit(v R) {
	if s.over() {
		return
	}
	s.outbox.Next(v)
	if s.outbox.Len() > 0 {
		s.backedUp = true
		s.regulate()
	}
}

// End ends the stream with err, or completes it if err is nil, behind the values that
// were emitted. It stops the source and the timers at once. Only the first call counts.
func (s *Stage[R]) End(err error) {
	if s.over() {
		return
	}
	s.ended = true
	s.up.Stop()
	s.alarms.timer.Stop()
	s.outbox.End(err)
}

// After calls f once d has passed, and all that was emitted has been delivered.
// Functions are called in the order in which they are due, and those that are due
// together in the order in which they were given. The result cancels the call, if it
// has not been made.
func (s *Stage[R]) After(d time.Duration, f func()) (stop func()) {
	check.NotNil("Stage.After", "f", f != nil)
	if s.over() {
		return func() {}
	}
	return s.alarms.add(d, f)
}

// SetPaused pauses the source, or resumes it. Next is not called while it is paused.
func (s *Stage[R]) SetPaused(paused bool) {
	s.paused = paused
	s.regulate()
}

func (s *Stage[R]) over() bool { return s.ended || s.scope.Stopped() }

// free reports whether the stage's functions may be called.
func (s *Stage[R]) free() bool { return s.started && !s.backedUp && !s.over() }

func (s *Stage[R]) regulate() { s.up.SetPaused(s.paused || s.backedUp || !s.started) }

func (s *Stage[R]) sourceEnded(err error) {
	if isPanic(err) {
		s.End(err)
		return
	}
	s.sourceEnd.set(err)
	s.proceed()
}

// proceed does what had to wait: first the timers that are due, then the source's
// end, and only then its next value.
func (s *Stage[R]) proceed() {
	s.alarms.ring(s.free)
	if s.free() && s.onEnd != nil {
		s.sourceEnd.flush(s.onEnd)
	} else if s.free() && (!s.paused || s.alarms.empty()) {
		s.sourceEnd.flush(s.End)
	}
	s.regulate()
}
