package consumertest

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
)

// These are the rules that need one of the Adapter's hooks.

// whileDown runs f with the broker away.
func (x *trial[M]) whileDown(f func()) {
	x.SetDown(true)
	defer x.SetDown(false)
	f()
}

func (x *trial[M]) crashes() {
	x.needs("SetDown", x.SetDown != nil)
	m, unfinished := x.leaveGaps()
	x.whileDown(m.cancel)
	x.expectGaps(unfinished)
}

// ridesOut has a receive, a renewal and an ack fail, in that order.
func (x *trial[M]) ridesOut() {
	x.needs("SetDown", x.SetDown != nil)
	want, release := x.publish(1), make(chan struct{})
	m := x.start(quickly, retry.EachOptions[M]{}, blockUntil(release))
	m.awaitCalls(1)
	x.whileDown(func() {
		m.await("the Monitor to show that the broker is away", m.seesBrokerAway)
		time.Sleep(x.Lease)
		close(release)
		time.Sleep(x.Lease / 2)
	})
	want = append(want, x.publish(1)...)
	m.awaitFinished(want)
	m.await("the Monitor to show that the broker is back", func() bool { return !m.seesBrokerAway() })
	x.outwaitLease()
	m.stop()
	if results := m.results(); len(results) > len(want) && !x.isLog() {
		x.t.Fatalf("the results were %v: an Ack that the broker has not confirmed must fail", results)
	}
	x.expectLeft()
}

// getsRevokedBack has a message come again to the member that is running it. That may go on
// with the first run, or cancel it and begin another.
func (x *trial[M]) getsRevokedBack() {
	x.needs("Revoke", x.Revoke != nil)
	want, release := x.publish(1), make(chan struct{})
	var running atomic.Int64
	m := x.start(quickly, noOrder[M](), func(ctx context.Context, payload string) error {
		defer running.Add(-1)
		if running.Add(1) > 1 {
			x.t.Error("a message ran twice at once: its ID must be the same for every delivery, unless the earlier one is void")
		}
		return blockUntil(release)(ctx, payload)
	})
	m.awaitCalls(1)
	x.Revoke()
	if x.isLog() {
		m.awaitCalls(2)
	}
	x.outwaitLease()
	close(release)
	m.awaitFinished(want)
	m.stop()
	x.expectLeft()
}

// losesLease has a member renew a message that another has taken and finished.
func (x *trial[M]) losesLease() {
	x.needsQueue()
	x.needs("Revoke", x.Revoke != nil)
	x.publish(1)
	release := make(chan struct{})
	loser := x.start(quickly, retry.EachOptions[M]{MaxPending: 1}, blockUntil(release))
	loser.awaitCalls(1)
	other := x.start(quickly, retry.EachOptions[M]{}, nil)
	x.Revoke()
	x.outwaitLease()
	other.stop()
	close(release)
	loser.awaitFinished(x.publish(1))
	loser.stop()
}

// countsDeliveries ends one member after another in the middle of the same message.
func (x *trial[M]) countsDeliveries() {
	x.needsQueue()
	x.needs("LimitDeliveries", x.LimitDeliveries != nil)
	const limit = consumer.MinDeliveries
	x.LimitDeliveries(limit)
	x.publish(1)
	opts := retry.EachOptions[M]{MaxPending: 1, DeadLetter: func(_ context.Context, _ M, err error) error {
		if !errors.Is(err, consumer.ErrDeliveries) {
			x.t.Errorf("the message was dead-lettered with %v", err)
		}
		return nil
	}}
	for delivery := 1; delivery < limit; delivery++ {
		m := x.start(quickly, opts, blockUntil(nil))
		m.await("a call or a dead letter", func() bool { return len(m.calls())+len(m.results()) > 0 })
		m.cancel()
		if ran := len(m.calls()) > 0; ran != (delivery < limit-1) {
			x.t.Fatalf("the handler had %v at delivery %d of %d: it must run until the last but one, so check Deliveries", m.calls(), delivery, limit)
		}
	}
}
