package consumer

import (
	"context"
	"fmt"
	"slices"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/retry/internal/each"
	"github.com/rebound-go/rebound/retry/internal/suspect"
)

// suspects carries out the decisions of package suspect, on the subscription's queue.
type suspects[M any] struct {
	suspect.Isolation
	alone       *delivery[M]
	handingBack bool
	timer       *engine.Timer
}

// countDeliveries gives a message its standing. It reports whether the next one should be
// received alone.
func (q *queue[M]) countDeliveries(d *delivery[M]) (singly bool, _ error) {
	d.loan.Standing = suspect.Unlimited
	if q.Deliveries == nil {
		return false, nil
	}
	count, limit := q.Deliveries(d.Peek())
	if limit <= 0 {
		return false, nil
	}
	d.loan.Standing = suspect.Read(count, limit)
	if limit < MinDeliveries || count < 1 {
		return false, fault.Misuse(fmt.Sprintf("consumer: the Queue reports delivery %d of %d, but the count starts at 1, and a limit must be at least %d", count, limit, MinDeliveries))
	}
	if d.loan.Condemned() && d.unfit == nil {
		d.unfit = fmt.Errorf("%w: this is delivery %d of %d", ErrDeliveries, count, limit)
	}
	return count > 1, nil
}

func (q *queue[M]) view() suspect.View {
	stage := q.s.stage
	v := suspect.View{Now: sched.Now(), Runnable: stage.Runnable() > 0}
	v.Quiet = !v.Runnable && stage.Running() == 0 && !q.keeper.Acking()
	if b := q.s.breaker; b != nil && b.IsOpen() {
		v.Breaker = suspect.Open
		if q.probing {
			v.Breaker = suspect.WantsProbe
		}
	}
	return v
}

// letIn reports whether the front of the backlog, which it may change, is to run now. The
// caller holds the lock, as it does for the next four functions.
func (q *queue[M]) letIn() bool {
	sus := &q.suspects
	if sus.alone != nil || sus.handingBack {
		return false
	}
	var view suspect.View
	if q.backlog.Front().loan.Suspect {
		if slices.ContainsFunc(q.receivers, (*receiver[M]).busy) {
			return false
		}
		all := q.backlog.Slice()
		first := suspect.ChooseFront(candidates(all))
		q.setBacklog(slices.Concat(all[first:first+1], all[:first], all[first+1:]))
		view = q.view()
	}
	d := q.backlog.Front()
	if d.loan.Suspect && d.unfit == nil && len(q.surplus()) > 0 {
		return false
	}
	if d.loan.entry = sus.LetIn(d.candidate(), view); d.loan.entry >= suspect.Alone {
		sus.alone, d.moved = d, func(to each.State) { q.follow(d, to) }
	}
	return d.loan.entry != suspect.NotYet
}

func candidates[M any](backlog []*delivery[M]) (all []suspect.Candidate) {
	for _, d := range backlog {
		all = append(all, d.candidate())
	}
	return all
}

func (q *queue[M]) surplus() (surplus []*delivery[M]) {
	if q.HandBack == nil {
		return nil
	}
	all := q.backlog.Slice()
	for _, i := range suspect.Surplus(candidates(all)) {
		surplus = append(surplus, all[i])
	}
	return surplus
}

func (q *queue[M]) dropFromBacklog(some []*delivery[M]) {
	for _, d := range some {
		q.forget(d)
	}
	q.setBacklog(slices.DeleteFunc(q.backlog.Slice(), func(d *delivery[M]) bool { return !d.place.Linked() }))
}

func (q *queue[M]) setBacklog(all []*delivery[M]) {
	q.backlog = fifo.Ring[*delivery[M]]{}
	for _, d := range all {
		q.backlog.Push(d)
	}
}

func (d *delivery[M]) candidate() suspect.Candidate {
	return suspect.Candidate{Standing: d.loan.Standing, Parked: d.wasParked, Unfit: d.unfit != nil, Finished: d.finished.Load()}
}

// follow has a suspect prove harmless by coming back from a handler, and having to wait. One
// that has succeeded stays alone through the stages that follow, until it is acknowledged.
func (q *queue[M]) follow(d *delivery[M], to each.State) {
	switch {
	case to == each.Running && q.suspects.alone == d:
		d.loan.tried = true
		q.suspects.Start()
	case d.loan.tried && to != each.Ready && to != each.Done:
		q.clear(d)
	}
}

// clear lets others run again, if d is the suspect that ran alone.
func (q *queue[M]) clear(d *delivery[M]) {
	if q.suspects.alone == d {
		q.suspects.alone = nil
		q.suspects.Clear()
		q.s.wake()
	}
}

// isolate makes way for a suspect: it ends the calls of Receive, and hands back what came
// behind the suspect.
func (q *queue[M]) isolate(suspectIsNext bool) {
	sus, view := &q.suspects, q.view()
	receiving := false
	for _, r := range q.receivers {
		for _, call := range r.calls {
			receiving = true
			call.Stop()
		}
	}
	switch {
	case receiving || sus.handingBack:
	case sus.alone == nil && suspectIsNext:
		q.shed()
	case sus.alone != nil && !sus.StaysAlone(view):
		q.clear(sus.alone)
	}
	if limit := sus.NextLimit(view.Now); limit > 0 {
		sus.timer.Set(limit)
	}
}

// shed hands back the surplus.
func (q *queue[M]) shed() {
	q.mu.Lock()
	surplus := q.surplus()
	for _, d := range surplus {
		d.loan.from.singly = true
	}
	q.dropFromBacklog(surplus)
	q.mu.Unlock()
	if len(surplus) == 0 {
		return
	}
	q.suspects.handingBack = true
	q.s.work.Go(func(context.Context) error {
		q.keeper.HandBack(context.WithoutCancel(q.s.background.ctx), leasesOf(surplus...))
		return nil
	}, func(error) {
		q.suspects.handingBack = false
		q.s.wake()
	})
}
