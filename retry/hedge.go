package retry

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/sched"
)

// hedged calls task on this goroutine, and its copies on their timers' goroutines.
// It returns when all have.
func hedged[T any](ctx context.Context, s *series, task func(context.Context) (T, error)) (value T, err error) {
	if s.rules.hedges == 0 {
		return task(ctx)
	}
	h := &hedge[T]{rules: s.rules, clock: s.clock, passes: s.passes, task: task, running: 1, left: s.rules.hedges, idle: make(chan struct{})}
	h.ctx, h.cancel = context.WithCancel(ctx)
	h.mu.Lock()
	h.timer = h.clock.AfterFunc(h.rules.hedgeAfter, h.startCopy)
	h.mu.Unlock()
	defer func() {
		<-h.idle
		value, err = h.value, h.err
	}()
	h.run(h.ctx, nil)
	return value, err
}

// hedge is one attempt at a task, with its copies.
type hedge[T any] struct {
	rules  *rules
	clock  sched.Scheduler
	passes *passes
	task   func(context.Context) (T, error)
	ctx    context.Context
	cancel context.CancelFunc
	idle   chan struct{}

	mu            sync.Mutex
	timer         sched.Timer
	running, left int
	decided       bool
	value         T
	err           error
	panicked      bool
	hint          time.Duration // err's. The service has asked for a rest, so no more copies start.
}

// admitCopy asks the guards for one more copy, and returns its standing with them.
func (r *rules) admitCopy(attempt *passes) (_ *passes, ok bool) {
	if attempt == nil {
		return nil, true
	}
	ps := r.join(attempt.visitor)
	if a := ps.admit(request{retry: true, copy: true}); a.refusal != nil || a.hold > 0 {
		ps.leave()
		return nil, false
	}
	return ps, true
}

func (h *hedge[T]) startCopy() {
	h.mu.Lock()
	var ps *passes
	start := h.ctx.Err() == nil && h.hint == 0
	if start {
		h.left--
		if h.left > 0 {
			h.timer.Reset(h.rules.hedgeAfter)
		}
		ps, start = h.rules.admitCopy(h.passes)
	}
	if start {
		h.running++
	}
	h.mu.Unlock()
	if start {
		h.run(ps.begin(h.ctx), ps)
	}
}

func (h *hedge[T]) run(ctx context.Context, ps *passes) {
	var value T
	var o outcome
	var echo bool
	ticket, returned := h.clock.Ticket(), false
	defer func() {
		if !returned {
			o = outcome{err: fault.Recovered(recover()), final: true, panicked: true}
		}
		h.clock.Rejoin(ticket)
		cmp.Or(ps, h.passes).heed(o.hint)
		ps.leave()
		h.finish(value, o, echo)
	}()
	value, err := h.task(ctx)
	named, _ := errors.AsType[*traced](err)
	echo = err != nil && echoesTimeout(err)
	switch {
	case err == nil || named != nil && named.partial:
		o = outcome{err: err, final: true}
	case h.ctx.Err() != nil && echo:
		o = outcome{err: err}
	default:
		o = h.rules.judge(err)
	}
	returned = true
}

// finish takes a copy's outcome. A success stands even if it comes while a failure
// is cancelling the others, since the work is then done; and a panic is never hidden.
func (h *hedge[T]) finish(value T, o outcome, echo bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.decided || !h.panicked && (o.err == nil && h.err != nil || o.panicked) {
		if o.final || h.err == nil || !echo && o.hint >= h.hint {
			h.value, h.err, h.hint, h.panicked = value, o.err, o.hint, o.panicked
		}
		h.decided = o.final
	}
	h.running--
	if h.decided || h.running == 0 {
		h.timer.Stop()
		h.cancel()
	}
	if h.running == 0 {
		close(h.idle)
	}
}
