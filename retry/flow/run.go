package flow

import (
	"slices"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/retry/internal/each"
	"github.com/rebound-go/rebound/retry/internal/guard"
	"github.com/rebound-go/rebound/retry/internal/intake"
	"github.com/rebound-go/rebound/retry/internal/monitor"
)

// run is one call of Run, and the intake.Flow of its session.
type run struct {
	session intake.Session
	plan    *plan
	scope   *engine.Scope // of all the stages' work
	enter   func(*node)   // the first stage
	shares  map[*engine.Scope]*share
	latest  *share
	spares  each.Spares[message]

	// The stages that hold values, in their order, and those of them that have a dispatcher.
	holders  []holder
	handlers []*handling

	live         int // messages that are not released
	siblings     uint64
	supply, told guard.Supply // the session's, and what the dispatchers have of that and of blocked
	blocked      int          // the fanOuts that are
	dropped      each.Tempo   // of the messages that never reach a handler
	probing      *handling    // it has asked for a probe, and has had no value since
	reviewDue    bool
}

// holder is a stage that holds values.
type holder interface {
	// flush has values go ahead that wait for others to join them, and reports whether any did.
	// Unless all is set, it may pass over those whose partition has room.
	flush(all bool) bool
}

// share is the work on one ownership of a partition, or on a queue, in all the stages.
type share struct {
	scope   *engine.Scope
	blocked int // its fanOuts that are
}

func newRun(session intake.Session, p *plan) *run {
	return &run{session: session, plan: p, scope: session.Work().Child().Shielded(), shares: map[*engine.Scope]*share{}}
}

// add puts a stage in front of those that have been built.
func (r *run) add(h holder) { r.holders = slices.Insert(r.holders, 0, h) }

func (r *run) listen() {
	r.session.Work().OnStop(r.session.Watch().Close)
	for _, h := range r.handlers {
		h.dispatcher.Listen(r.session.Work())
	}
}

func (r *run) Scope() *engine.Scope { return r.scope }

func (r *run) Accept(receipt intake.Receipt, terms each.Terms) {
	m := r.spares.Take()
	m.run, m.receipt, m.moved, m.outcome = r, receipt, terms.Moved, monitor.Succeeded
	m.message, m.unfinished, m.unreleased, m.share, m.failure = m, 1, 1, r.shareOf(terms.Scope), terms.Unfit
	if panicked := fault.Contain(func() { m.order = receipt.Order() }); panicked != nil {
		m.failure = panicked
	}
	if watch := r.session.Watch(); watch.Counts() {
		m.counted.watch = watch
		watch.Add(&m.counted.entry, monitor.Running, r.scope.JobTime())
		m.share.scope.Own(&m.counted.tie, &m.counted)
	}
	r.live++
	r.enter(&m.node)
}

func (r *run) shareOf(scope *engine.Scope) *share {
	if scope == nil {
		scope = r.scope
	}
	if r.latest != nil && r.latest.scope == scope {
		return r.latest
	}
	s := r.shares[scope]
	if s == nil {
		s = &share{scope: scope}
		r.shares[scope] = s
		scope.OnStop(func() { delete(r.shares, scope) })
	}
	r.latest = s
	return s
}

// drop ends a value that a stage has no use for. It may have been meant as a probe.
func (r *run) drop(n *node) {
	r.dropped.Add()
	n.finish()
	n.release()
	if h := r.probing; h != nil {
		r.scope.Post(func() {
			if r.probing == h {
				r.probe(h)
			}
		})
	}
}

// probe finds one more value for a stage: from the nearest FlatMap before it that holds one
// back, or else from the broker.
func (r *run) probe(h *handling) {
	r.probing = h
	for _, earlier := range slices.Backward(r.holders[:slices.Index(r.holders, holder(h))]) {
		if f, ok := earlier.(*fanOuts); ok && f.passOne() {
			return
		}
	}
	r.session.Probe()
}

func (r *run) SetSupply(supply guard.Supply) {
	r.supply = supply
	r.regulate()
}

// settle follows any change in the stages, and tells the session.
func (r *run) settle() {
	r.regulate()
	r.session.Settled()
}

func (r *run) regulate() {
	supply := r.supply
	if r.blocked > 0 {
		supply = max(supply, guard.AtLimit)
	}
	if supply != r.told {
		r.told = supply
		for _, h := range r.handlers {
			h.dispatcher.SetSupply(supply)
		}
	}
	if supply != guard.Flowing && r.plan.fills && !r.reviewDue && r.isQuiet() {
		r.reviewDue = true
		r.scope.Post(r.review)
	}
}

func (r *run) isQuiet() bool {
	return !slices.ContainsFunc(r.handlers, func(h *handling) bool { return h.dispatcher.Busy() })
}

// review has the earliest stage that waits to fill go ahead, if nothing else will make room.
func (r *run) review() {
	r.reviewDue = false
	ended := r.supply == guard.Ended
	if !r.isQuiet() || !ended && r.blocked == 0 && !r.session.Stuck() {
		return
	}
	for _, h := range r.holders {
		if h.flush(ended) {
			r.settle()
			return
		}
	}
}

func (r *run) stop() {
	r.session.Stop()
	for _, h := range r.handlers {
		h.dispatcher.BeginStop()
	}
}

func (r *run) abort(err error) {
	r.scope.Stop()
	r.session.Abort(err)
}

func (r *run) PollStop() { r.handlers[0].dispatcher.PollStop() }

func (r *run) Empty() bool { return r.live == 0 }

func (r *run) Running() (values int) {
	for _, h := range r.handlers {
		values += h.dispatcher.Running()
	}
	return values
}

func (r *run) Runnable() (values int) {
	for _, h := range r.handlers {
		values += h.dispatcher.Runnable()
	}
	return values
}

// Appetite is that of the first handler, unless any stage has enough to do.
func (r *run) Appetite() int {
	if r.blocked > 0 || slices.ContainsFunc(r.handlers, func(h *handling) bool { return h.dispatcher.Appetite() <= 0 }) {
		return 0
	}
	return min(r.handlers[0].dispatcher.Appetite(), r.plan.limits.MaxPending)*r.plan.gathers + r.dropped.Soon()
}
