package retry

import (
	"log/slog"
	"time"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/internal/sched"
)

// hangTime is how long user code may run before the logger hears of it.
const hangTime = 5 * time.Minute

// hangs warns, once for each call, of user code that does not return. One timer serves
// all the calls.
type hangs[T, R any] struct {
	calls fifo.List[*item[T, R]] // the oldest first
	timer *engine.Timer
}

// timedCall is an item's call of user code, if its policy has a logger.
type timedCall[T, R any] struct {
	what  string
	since time.Duration
	place fifo.Link[*item[T, R]]
}

func (h *hangs[T, R]) watch(it *item[T, R], what string) {
	if it.series.rules.logger == nil {
		return
	}
	c := &it.more().call
	c.what, c.since, c.place.Value = what, sched.Now(), it
	h.calls.Push(&c.place)
	if h.timer == nil {
		h.timer = it.dispatcher.work.NewTimer(h.warn)
	}
	if !h.timer.Pending() {
		h.timer.Set(hangTime)
	}
}

func (h *hangs[T, R]) warn() {
	for !h.calls.Empty() {
		elapsed := sched.Now() - h.calls.Front().extras.call.since
		if elapsed < hangTime {
			h.timer.Set(hangTime - elapsed)
			return
		}
		it := h.calls.Pop()
		attrs := []slog.Attr{slog.String("call", it.extras.call.what), slog.Duration("elapsed", elapsed)}
		if lender := it.dispatcher.lender; lender != nil {
			attrs = append(attrs, slog.String("position", lender.Name(it.input)))
		}
		it.series.rules.logger.LogAttrs(it.context(), slog.LevelWarn, "a call has not returned", attrs...)
	}
}
