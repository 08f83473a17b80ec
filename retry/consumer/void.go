package consumer

import (
	"slices"

	"github.com/rebound-go/rebound/retry/internal/each"
	"github.com/rebound-go/rebound/retry/internal/lease"
)

// ErrVoid is the answer of Ack, KeepAlive, Park or DeadLetter for a delivery that the broker has taken back. The
// core cancels its handler, and starts no other message until that has returned. A void delivery
// is not renewed, acknowledged or handed back. The later messages of its Queue.Key are left to
// wait out their leases, or they would pass it.
var ErrVoid = lease.ErrVoid

// isVoid reports whether the work on a message is to be dropped. The caller holds the lock.
func (d *delivery[M]) isVoid() bool { return d.loan.cancelled || d.loan.Void() && !d.finished.Load() }

// noticeVoid has cancelVoid run, and nothing start before that. The caller holds the lock.
func (q *queue[M]) noticeVoid() {
	if !q.voidIsNew {
		q.voidIsNew = true
		q.s.work.Send(q.cancelVoid)
	}
}

// cancelVoid cancels all in one job, so that none passes its key to another that is void too.
func (q *queue[M]) cancelVoid() {
	q.mu.Lock()
	q.voidIsNew = false
	broken := map[string]bool{} // the keys of those that have just become void
	for d := range q.held.All() {
		if !d.loan.cancelled && (d.isVoid() || broken[d.loan.key] && !d.finished.Load()) {
			d.loan.cancelled, broken[d.loan.key] = true, d.loan.key != "" && q.KeepAlive != nil
		}
	}
	q.dropFromBacklog(slices.DeleteFunc(q.backlog.Slice(), func(d *delivery[M]) bool { return !d.loan.cancelled }))
	q.mu.Unlock()
	q.cancelling += each.CancelVoid(q.s.stage.Scope(), func() {
		q.cancelling--
		q.s.wake()
	})
	q.s.wake()
}
