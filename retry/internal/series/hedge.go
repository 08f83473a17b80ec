package series

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/retry/internal/guard"
)

// hedged calls task on this goroutine, and its copies on their timers' goroutines.
// It returns when all have.
func hedged[T any](ctx context.Context, s *Series, task func(context.Context) (T, error)) (value T, err error) {
	if s.rules.Hedge.Copies == 0 {
		return task(ctx)
	}
	h := &hedge[T]{rules: s.rules, clock: s.clock, permits: s.permits, task: task, running: 1, left: s.rules.Hedge.Copies, idle: make(chan struct{})}
	h.ctx, h.cancel = context.WithCancel(ctx)
	h.mu.Lock()
	h.timer = h.clock.AfterFunc(h.rules.Hedge.After, h.startCopy)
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
	rules   *Rules
	clock   sched.Scheduler
	permits *guard.Permits
	task    func(context.Context) (T, error)
	ctx     context.Context
	cancel  context.CancelFunc
	idle    chan struct{}

	mu            sync.Mutex
	timer         sched.Timer
	running, left int
	decided       bool
	value         T
	err           error
	panicked      bool
	refused       bool
	hint          time.Duration // err's. The service has asked for a rest, so no more copies start.
}

func (h *hedge[T]) startCopy() {
	h.mu.Lock()
	var ps *guard.Permits
	start := h.ctx.Err() == nil && h.hint == 0
	if start {
		h.left--
		if h.left > 0 {
			h.timer.Reset(h.rules.Hedge.After)
		}
		ps, start = h.permits.AdmitCopy(&h.rules.guards)
	}
	if start {
		h.running++
	}
	h.mu.Unlock()
	if start {
		h.run(ps.Begin(h.ctx), ps)
	}
}

func (h *hedge[T]) run(ctx context.Context, ps *guard.Permits) {
	var value T
	var f Failure
	var echo bool
	ticket, returned := h.clock.Ticket(), false
	defer func() {
		if !returned {
			f = Failure{Outcome: guard.Outcome{Err: fault.Recovered(recover())}, Final: true, panicked: true}
		}
		h.clock.Rejoin(ticket)
		f.Heed(cmp.Or(ps, h.permits))
		ps.Leave()
		h.finish(value, f, echo)
	}()
	value, err := h.task(ctx)
	named, _ := errors.AsType[*traced](err)
	f.Err, echo = err, err != nil && isEcho(err)
	switch {
	case err == nil || isSkip(err) || named != nil && named.partial:
		f.Final = true
	case h.ctx.Err() == nil || !echo:
		f = h.rules.Judge(err)
	}
	returned = true
}

// finish takes a copy's outcome. A success stands even if it comes while a failure
// is cancelling the others, since the work is then done; and a panic is never hidden.
func (h *hedge[T]) finish(value T, f Failure, echo bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.decided || !h.panicked && (f.Err == nil && h.err != nil || f.panicked) {
		if f.Final || h.err == nil || !echo && h.isOutweighedBy(&f) {
			h.value, h.err, h.hint, h.panicked, h.refused = value, f.Err, f.Hint, f.panicked, f.Refused
		}
		h.decided = f.Final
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

// isOutweighedBy reports whether f is to be the attempt's failure. A guard's refusal uses no retry,
// so it must not hide a call that has really failed.
func (h *hedge[T]) isOutweighedBy(f *Failure) bool {
	if f.Refused != h.refused {
		return h.refused
	}
	return f.Hint >= h.hint
}
