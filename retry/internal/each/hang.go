package each

import (
	"log/slog"
	"time"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/internal/sched"
)

// hangTime is how long user code may run before the logger hears of it.
const hangTime = 5 * time.Minute

var callNames = map[State]string{Running: "handler", Hooks: "hook", Parking: "Park", DeadLetter: "DeadLetter"}

// hangs warns, once for each call, of user code that does not return. One timer serves
// all the calls.
type hangs[T, R any] struct {
	calls fifo.List[*item[T, R]] // on a goroutine, with a logger; the oldest first
	timer *engine.Timer
}

func (h *hangs[T, R]) watch(it *item[T, R]) {
	if it.series.Rules().Logger() == nil {
		return
	}
	it.more().calledAt = sched.Now()
	h.calls.Push(&it.place)
	if h.timer == nil {
		h.timer = it.dispatcher.work.NewTimer(h.warn)
	}
	if !h.timer.Pending() {
		h.timer.Set(hangTime)
	}
}

func (h *hangs[T, R]) warn() {
	for !h.calls.Empty() {
		elapsed := sched.Now() - h.calls.Front().extras.calledAt
		if elapsed < hangTime {
			h.timer.Set(hangTime - elapsed)
			return
		}
		it := h.calls.Pop()
		it.warn("a call has not returned", slog.String("call", callNames[it.state]), slog.Duration("elapsed", elapsed))
	}
}

// warnOfWait says, once, that an item cannot give up though its breaker is closed.
func (it *item[T, R]) warnOfWait(elapsed time.Duration) {
	if it.series.Rules().Logger() != nil && !it.more().warned {
		it.extras.warned = true
		it.warn("an item waits, since its error means an outage", slog.Duration("elapsed", elapsed))
	}
}

func (it *item[T, R]) warn(message string, attrs ...slog.Attr) {
	it.series.Rules().Logger().LogAttrs(it.context(), slog.LevelWarn, message, append(attrs, it.position()...)...)
}
