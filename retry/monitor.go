package retry

import (
	"log/slog"
	"sync"
	"time"

	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/internal/sched"
)

// Monitor counts the items of [Each] or a consumer, for gauges and health checks. The
// zero Monitor is ready, and several subscriptions may share one. It is safe for
// concurrent use.
type Monitor struct {
	mu       sync.Mutex
	counts   Snapshot
	pending  fifo.List[*tally] // in order of acceptance
	troubled fifo.List[error]
	failure  error // of a subscription, since the latest began
}

// Snapshot is what a [Monitor] has counted.
type Snapshot struct {
	// The items just now: not yet tried, in the handler, and between attempts. An item
	// that is being parked or dead-lettered is still Waiting.
	Queued, Running, Waiting int
	// The totals so far. Retries counts the attempts at items that had failed before.
	Succeeded, GaveUp, Retries, Parked int64
	// Oldest is the time since the oldest of those items was accepted.
	Oldest time.Duration
	// SourceErr is why the broker cannot be read or written just now, or why an item
	// that should have been parked is waiting in the process. After a subscription has
	// failed, it is the cause, until the next one begins. It is nil when all is well.
	SourceErr error
}

// Snapshot returns the counts as they are now.
func (m *Monitor) Snapshot() Snapshot {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.counts
	s.SourceErr = m.failure
	if !m.pending.Empty() {
		s.Oldest = sched.Now() - m.pending.Front().accepted
	}
	if !m.troubled.Empty() {
		s.SourceErr = m.troubled.Front()
	}
	return s
}

// tally is one item in a Monitor. The methods of a nil tally do nothing.
type tally struct {
	monitor  *Monitor
	state    state
	accepted time.Duration
	place    fifo.Link[*tally]
}

type state uint8

const (
	queuedState state = iota
	runningState
	waitingState
	goneState
)

func (m *Monitor) add() *tally {
	t := &tally{monitor: m, accepted: sched.Now()}
	t.place.Value = t
	m.mu.Lock()
	defer m.mu.Unlock()
	m.counts.Queued++
	m.pending.Push(&t.place)
	return t
}

func (t *tally) move(to state) { t.change(to, nil) }

func (t *tally) park() { t.change(goneState, func(s *Snapshot) { s.Parked++ }) }

func (t *tally) start(again bool) {
	t.change(runningState, func(s *Snapshot) {
		if again {
			s.Retries++
		}
	})
}

func (t *tally) finish(err error) {
	t.change(goneState, func(s *Snapshot) {
		if err == nil {
			s.Succeeded++
		} else {
			s.GaveUp++
		}
	})
}

// change moves the item to another state, and adds to a total in the same moment.
func (t *tally) change(to state, total func(*Snapshot)) {
	if t == nil || t.state == goneState {
		return
	}
	m := t.monitor
	m.mu.Lock()
	defer m.mu.Unlock()
	gauges := [...]*int{queuedState: &m.counts.Queued, runningState: &m.counts.Running, waitingState: &m.counts.Waiting}
	*gauges[t.state]--
	if to == goneState {
		t.place.Remove()
	} else {
		*gauges[to]++
	}
	t.state = to
	if total != nil {
		total(&m.counts)
	}
}

// watch is what one subscription tells its Monitor and its logger, besides its items.
// Either may be nil.
type watch struct {
	monitor               *Monitor
	logger                *slog.Logger
	backlog               int
	brokerErr, parkingErr error
	unparked              int // the items that wait here because parking failed
	trouble               fifo.Link[error]
	closed                bool
}

func (w *watch) setBrokerErr(err error) {
	if (err == nil) != (w.brokerErr == nil) {
		logChange(w.logger, err != nil, "the broker is away", "the broker is back", err)
	}
	w.brokerErr = err
	w.publish(w.backlog)
}

func (w *watch) setParkingErr(err error) {
	if (err == nil) != (w.parkingErr == nil) {
		logChange(w.logger, err != nil, "parking has failed, so items wait in the process", "parking works again", err)
	}
	w.parkingErr = err
	w.publish(w.backlog)
}

func (w *watch) countUnparked(change int) {
	w.unparked += change
	w.publish(w.backlog)
}

func (w *watch) setBacklog(items int) {
	if items != w.backlog {
		w.publish(items)
	}
}

func (w *watch) open() { w.keep(nil) }

// fail takes the error, if there is one, with which the subscription ends.
func (w *watch) fail(err error) {
	if err != nil {
		w.keep(err)
		logChange(w.logger, true, "the consumer has ended", "", err)
	}
}

func (w *watch) keep(failure error) {
	if m := w.monitor; m != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.failure = failure
	}
}

func (w *watch) close() {
	w.brokerErr, w.parkingErr = nil, nil
	w.publish(0)
	w.closed = true
}

func (w *watch) publish(backlog int) {
	m := w.monitor
	if m == nil || w.closed {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.counts.Queued += backlog - w.backlog
	w.backlog, w.trouble.Value = backlog, w.brokerErr
	if w.brokerErr == nil && w.unparked > 0 {
		w.trouble.Value = w.parkingErr
	}
	if w.trouble.Value == nil {
		w.trouble.Remove()
	} else if !w.trouble.Linked() {
		m.troubled.Push(&w.trouble)
	}
}
