package retry

import (
	"cmp"
	"time"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/retry/internal/guard"
	"github.com/rebound-go/rebound/retry/internal/series"
)

// streamHedge is one attempt at a stream, with its copies. It follows the first of
// them to give a value or to complete.
type streamHedge[T any] struct {
	series *series.Series
	scope  *engine.Scope
	in     engine.Source[T]
	out    engine.Sink[T]
	timer  *engine.Timer

	copies        []*engine.Scope // nil once one has won
	running, left int
	err           error // the failure with the longest hint
	hint          time.Duration
}

func hedgedSource[T any](s *series.Series, in engine.Source[T]) engine.Source[T] {
	return engine.New(func(scope *engine.Scope, out engine.Sink[T]) {
		h := &streamHedge[T]{series: s, scope: scope, in: in, out: out, left: s.Rules().Hedge.Copies}
		h.timer = scope.NewTimer(h.startCopy)
		h.subscribe(scope.Child(), nil)
		if h.copies != nil && h.running > 0 {
			h.timer.Set(s.Rules().Hedge.After)
		}
	})
}

func (h *streamHedge[T]) startCopy() {
	h.left--
	if h.left > 0 {
		h.timer.Set(h.series.Rules().Hedge.After)
	}
	if !h.scope.Ready() || h.scope.Drains(engine.Live) {
		return // The attempt is not slow: it is paused, or about to end.
	}
	ps, ok := h.series.Permits().AdmitCopy(h.series.Rules().Guards())
	if !ok {
		return
	}
	scope := h.scope.WithContext(ps.Begin(h.scope.Context()))
	mine := scope.Child()
	mine.OnStop(func() { scope.Close(ps.Leave) })
	h.subscribe(mine, ps)
}

func (h *streamHedge[T]) subscribe(mine *engine.Scope, ps *guard.Permits) {
	h.copies = append(h.copies, mine)
	h.running++
	h.in.Attach(mine, func(v T) {
		if h.copies != nil {
			h.follow(mine, ps)
		}
		h.out.Next(v)
	}, func(err error) {
		h.running--
		switch {
		case h.copies == nil:
			h.out.End(err)
		case err != nil:
			h.fail(err, ps)
		case h.running == 0 || !h.scope.Drains(engine.Live): // In a drain, another may yet deliver a value.
			h.out.End(nil)
		}
	})
}

// fail takes the failure of a copy that gave no value.
func (h *streamHedge[T]) fail(err error, ps *guard.Permits) {
	f := h.series.Rules().Judge(err)
	cmp.Or(ps, h.series.Permits()).Heed(f.Hint)
	ps.Withdraw()
	if f.Hint > 0 {
		h.timer.Stop() // The service has asked for a rest.
	}
	if f.Final || f.Hint >= h.hint {
		h.err, h.hint = err, f.Hint
	}
	if f.Final || h.running == 0 {
		h.out.End(h.err)
	}
}

func (h *streamHedge[T]) follow(winner *engine.Scope, ps *guard.Permits) {
	h.timer.Stop()
	for _, rival := range h.copies {
		if rival != winner {
			rival.Stop()
		}
	}
	if original := h.copies[0]; original != winner {
		original.Close(ps.Flowing)
	}
	h.copies = nil
}
