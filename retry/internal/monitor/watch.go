package monitor

import (
	"log/slog"

	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/fifo"
)

// Watch is what one subscription tells its counts and its logger. Either may be nil. Call
// its methods on the subscription's queue.
type Watch struct {
	counts                *Counts
	logger                *slog.Logger
	backlog               int
	commitLag             int64
	brokerErr, parkingErr error
	unparked              int // the items that wait here because parking failed
	trouble               fifo.Link[error]
	closed                bool
}

// Open begins a subscription. The counts forget why an earlier one failed.
func Open(counts *Counts, logger *slog.Logger) *Watch {
	w := &Watch{counts: counts, logger: logger}
	w.keep(nil)
	return w
}

// Counts reports whether there are any counts to tell.
func (w *Watch) Counts() bool { return w.counts != nil }

// SetBrokerErr says why the broker cannot be read or written, or with nil that it can again.
func (w *Watch) SetBrokerErr(err error) {
	w.set(&w.brokerErr, err, "the broker is away", "the broker is back")
}

// SetParkingErr says how the latest call of Park went.
func (w *Watch) SetParkingErr(err error) {
	w.set(&w.parkingErr, err, "parking has failed, so items wait in the process", "parking works again")
}

// ParkingFails reports whether that was an error.
func (w *Watch) ParkingFails() bool { return w.parkingErr != nil }

func (w *Watch) set(trouble *error, err error, begins, ends string) {
	if (err == nil) != (*trouble == nil) {
		fault.LogChange(w.logger, err, begins, ends)
	}
	*trouble = err
	w.publish(w.backlog)
}

// CountUnparked changes the number of items that wait here because parking failed.
func (w *Watch) CountUnparked(change int) {
	w.unparked += change
	w.publish(w.backlog)
}

// SetBacklog says how many items the source holds that have no Entry yet. They count as Queued.
func (w *Watch) SetBacklog(items int) {
	if items != w.backlog {
		w.publish(items)
	}
}

// AddCommitLag changes the number of offsets that are finished beyond the partitions' positions.
func (w *Watch) AddCommitLag(change int64) {
	if c := w.counts; c != nil && !w.closed {
		w.commitLag += change
		c.mu.Lock()
		defer c.mu.Unlock()
		c.commitLag += change
	}
}

// Fail logs and keeps the error, if there is one, with which the subscription ends.
func (w *Watch) Fail(err error) {
	if err != nil {
		w.keep(err)
		fault.LogChange(w.logger, err, "the consumer has ended", "")
	}
}

func (w *Watch) keep(failure error) {
	if c := w.counts; c != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.failure = failure
	}
}

// Close takes the backlog, the lag and the troubles out of the counts. Fail still works.
func (w *Watch) Close() {
	w.brokerErr, w.parkingErr = nil, nil
	w.publish(0)
	w.AddCommitLag(-w.commitLag)
	w.closed = true
}

func (w *Watch) publish(backlog int) {
	c := w.counts
	if c == nil || w.closed {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.in[Queued] += int64(backlog - w.backlog)
	w.backlog, w.trouble.Value = backlog, w.brokerErr
	if w.brokerErr == nil && w.unparked > 0 {
		w.trouble.Value = w.parkingErr
	}
	if w.trouble.Value == nil {
		w.trouble.Remove()
	} else if !w.trouble.Linked() {
		c.troubles.Push(&w.trouble)
	}
}
