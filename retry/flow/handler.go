package flow

import (
	"cmp"
	"context"
	"slices"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/internal/each"
	"github.com/rebound-go/rebound/retry/internal/intake"
	"github.com/rebound-go/rebound/retry/internal/monitor"
	"github.com/rebound-go/rebound/retry/internal/series"
)

// handling is what a run sees of a handlerStage, whatever its types.
type handling struct {
	run        *run
	room       int // the values that its workers can have at once
	dispatcher interface {
		intake.Stages
		Listen(*engine.Scope)
		BeginStop()
		Busy() bool
		Flush() bool
	}
}

func (h *handling) flush(bool) bool { return h.dispatcher.Flush() }

// handlerStage is one Each or EachBatch in a run, and the each.Source of its dispatcher.
type handlerStage[T, H, R any] struct {
	handling
	plan    *plan // up to this stage
	options Stage[T]
	borrow  *borrowing[T]
	result  func(T, H) R
	next    sink[R]
	accepts *each.Dispatcher[value[T], H]
}

func (h *handlerStage[T, H, R]) start(r *run, policy retry.Policy, workers int, handler each.Handler[value[T], H]) {
	opts := each.Options[value[T]]{
		Limits: r.plan.limits, Rules: series.RulesOf(policy), DeadLetter: h.deadLetter, ParkingWatch: r.session.Watch(), FlushesOnDemand: true,
		Name: func(v value[T]) string { return v.firstMessage().receipt.Name() },
		Void: value[T].void,
	}
	opts.Workers = workers
	if h.options.PolicyFor != nil {
		opts.RulesFor = func(v value[T]) *series.Rules {
			if v.failure != nil {
				return opts.Rules
			}
			return series.RulesOf(h.options.PolicyFor(h.borrow.peek(v)))
		}
	}
	if r.plan.context {
		opts.Context = func(ctx context.Context, v value[T]) context.Context { return v.message.context(ctx) }
	}
	if h.plan.handlers == 1 {
		opts.Stop = r.plan.stop
	}
	if h.plan.handlers == 1 && r.plan.parks {
		opts.Park = func(ctx context.Context, v value[T], p series.Progress) error { return v.message.receipt.Park(ctx, p) }
		opts.Progress = func(v value[T]) series.Progress { return v.message.receipt.Progress() }
	}
	h.accepts = each.NewDispatcher(r.scope, opts, handler, monitor.Open(monitor.Of(h.options.Monitor), nil), h)
	h.handling = handling{run: r, room: workers * max(handler.Size, 1), dispatcher: h.accepts}
	r.add(&h.handling)
	r.handlers = slices.Insert(r.handlers, 0, &h.handling)
}

// context returns ctx with the message's values. After a Gather there is no message.
func (m *message) context(ctx context.Context) context.Context {
	if m == nil {
		return ctx
	}
	if m.ctx == nil {
		m.ctx = m.receipt.Context(ctx)
	}
	return m.ctx
}

func (h *handlerStage[T, H, R]) accept(in value[T]) {
	if in.void() {
		in.release()
		return
	}
	if key := h.options.Key; key != nil {
		in.order = each.Order{}
		h.plan.try(in.node, func() error {
			in.order = each.Order{Key: key(h.borrow.peek(in)), Given: true}
			return nil
		})
	}
	if h.run.probing == &h.handling {
		h.run.probing = nil
	}
	terms := each.Terms{Scope: in.share.scope, Order: in.order, Unfit: in.failure}
	if m := in.message; m != nil {
		terms.Moved = m.moved
	}
	h.accepts.Accept(in, &terms)
}

// deadLetter runs on a goroutine.
func (h *handlerStage[T, H, R]) deadLetter(ctx context.Context, v value[T], failure error) (err error) {
	if v.failure == nil {
		failure = h.plan.blame(failure)
	}
	v.messages(func(m *message) bool {
		own := ctx
		if v.message == nil && h.run.plan.context {
			_ = fault.Contain(func() { own = cmp.Or(m.receipt.Context(ctx), ctx) }) // The letter matters more.
		}
		err = m.deadLetter(own, failure)
		return err == nil
	})
	return err
}

// Finished finishes a value, unless it has only passed a stage that is not the last.
func (h *handlerStage[T, H, R]) Finished(v value[T], by each.State) {
	switch {
	case by == each.DeadLetter:
		v.eachMessage(func(m *message) { m.outcome = monitor.GaveUp })
	case by == each.Parking:
		v.message.outcome = monitor.Parked
	case h.next != nil:
		return
	}
	v.finish()
}

func (h *handlerStage[T, H, R]) Result(v value[T], _ int, out H, _ int, err error) {
	if err != nil || h.next == nil {
		v.release()
	} else {
		h.next(value[R]{v.node, h.result(v.v, out)})
	}
}

func (h *handlerStage[T, H, R]) Left(v value[T], _ int) { v.release() }

func (h *handling) Probe() { h.run.probe(h) }

func (h *handling) Stop() { h.run.stop() }

func (h *handling) Abort(err error) { h.run.abort(err) }

func (h *handling) Settled() { h.run.settle() }
