package consumer

import (
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/internal/each"
	"github.com/rebound-go/rebound/retry/internal/intake"
	"github.com/rebound-go/rebound/retry/internal/monitor"
)

// forFlows returns src with the means for package flow to start it.
func (src Source[M]) forFlows() Source[M] {
	src.opener = intake.NewOpener(func(scope *engine.Scope, p retry.Policy, opts retry.EachOptions[M], build func(intake.Session) intake.Flow, end func(error)) {
		s := newSession(newConfig("flow.From", src, p, opts), scope, end)
		stages := build(s)
		s.start(stages, s.end, func(d *delivery[M], terms each.Terms) { stages.Accept(d, terms) })
	})
	return src
}

// These make a session an intake.Session, and most of an each.Source.

func (s *session[M]) Work() *engine.Scope { return s.work }

func (s *session[M]) Watch() *monitor.Watch { return s.watch }

func (s *session[M]) Stuck() bool { return s.feed.atLimit && !s.feed.waking && !s.link.makingRoom() }

func (s *session[M]) Probe() {
	if s.link != nil && !s.feed.Stopped() {
		s.link.probe()
	}
}

func (s *session[M]) Stop() { s.feed.Drain() }

func (s *session[M]) Abort(err error) {
	s.feed.Stop()
	s.endBehindAcks(err)
}

func (s *session[M]) Settled() {
	switch {
	case s.feed.Stopped():
		if !s.work.Stopped() && s.stage.Empty() {
			s.endBehindAcks(nil)
		}
	case s.queue != nil && s.queue.watching:
		s.wake()
	}
}

func (s *session[M]) endBehindAcks(err error) {
	if s.queue == nil {
		s.drained(err)
	} else {
		s.queue.afterAcks(func() { s.drained(err) })
	}
}
