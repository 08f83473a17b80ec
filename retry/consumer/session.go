package consumer

import (
	"cmp"
	"context"
	"errors"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/retry/internal/each"
	"github.com/rebound-go/rebound/retry/internal/guard"
	"github.com/rebound-go/rebound/retry/internal/intake"
	"github.com/rebound-go/rebound/retry/internal/monitor"
)

// link is the part of a session that depends on the kind of broker. Its methods run
// on the subscription's queue, unless a comment says otherwise.
type link[M any] interface {
	// start begins to read the broker.
	start()
	// next returns a delivery for the stage, or nil. After nil, the link calls wake when
	// there may be another.
	next() *delivery[M]
	// release gives up the room of a delivery whose Result is going downstream.
	release(d *delivery[M])
	// makingRoom reports whether it has released deliveries whose room is yet to come free.
	makingRoom() bool
	// left and probe are as in each.Source.
	left(d *delivery[M])
	probe()
	// settle is called once the handlers have returned, and may start tasks in the background.
	settle()
	// close runs on a goroutine, once the background has ended. lost says that the end has
	// cost some messages their last delivery.
	close(ctx context.Context) (lost, err error)
}

// session is one subscription to a consumer. It opens the link, feeds its stage from that,
// and takes both down in order. Its scopes are:
//
//	scope ─┬─ work ─┬─ feed
//	       │        └─ the stage's
//	       └─ background
type session[M any] struct {
	config[M]
	scope, work *engine.Scope
	feed        feed
	background  background
	idle        chan struct{} // closed once the handlers have returned

	link     link[M]   // nil until the broker is open
	queue    *queue[M] // the link, if it is one
	stage    intake.Stages
	accept   func(*delivery[M], each.Terms) // the stage's
	traits   traits[M]
	watch    *monitor.Watch
	troubles monitor.Troubles
	drained  func(error) // has end called behind the results that are on their way
	passOn   func(error) // the stream's end; nil once it has begun to end
}

// feed is the scope that takes messages from the link. It stops when nothing more is to be taken.
type feed struct {
	*engine.Scope
	pump    engine.Pump
	waking  bool // a job is queued that will call woken
	woken   func()
	atLimit bool // the link was, at the last look
}

// background has the tasks that go on through a cancellation, until the handlers have
// returned. They run under ctx, and not under the scope's context.
type background struct {
	*engine.Scope
	ctx    context.Context
	cancel context.CancelFunc
}

func newSession[M any](c config[M], scope *engine.Scope, end func(error)) *session[M] {
	s := &session[M]{config: c, scope: scope, work: scope.Child(), idle: make(chan struct{}), passOn: end}
	s.feed.Scope, s.background.Scope = s.work.Decoupled(), scope.Child()
	s.background.ctx, s.background.cancel = context.WithCancel(s.troubles.In(context.WithoutCancel(scope.Context())))
	s.watch, s.troubles.Logger = monitor.Open(monitor.Of(c.opts.Monitor), c.rules.Logger()), c.rules.Logger()
	s.troubles.Changed = func() {
		s.work.Send(func() { s.watch.SetBrokerErr(s.troubles.Oldest()) })
	}
	s.feed.woken = func() {
		s.feed.waking = false
		s.feed.pump.Wake()
	}
	scope.OnStop(func() { s.end(nil) })
	return s
}

func (s *session[M]) start(stage intake.Stages, drained func(error), accept func(*delivery[M], each.Terms)) {
	s.stage, s.drained, s.accept = stage, drained, accept
	s.feed.pump.Init(s.feed.Scope, s.feedStage)
	// What the stage has not seen at a drain stays with the broker.
	s.feed.OnDrain(func() {
		s.feed.Stop()
		s.watch.SetBacklog(0)
		stage.SetSupply(guard.Ended)
		s.Settled()
	})
	s.feed.WhenReady(s.open)
}

func (s *session[M]) feedStage() {
	for s.stage.PollStop(); !s.feed.Drains(engine.Live) && s.feed.pump.Next(); s.stage.PollStop() {
		d := s.link.next()
		if d == nil {
			return
		}
		terms := each.Terms{Unfit: d.unfit, Moved: d.moved}
		if p := d.partition; p != nil {
			if p.scope == nil {
				p.scope = s.stage.Scope().Child() // So a revocation cancels its messages alone.
			}
			terms.Scope = p.scope
		}
		s.accept(d, terms)
	}
}

// setSupply says how many messages the link holds that the stage has not seen, and whether
// it can give more.
func (s *session[M]) setSupply(backlog int, supply guard.Supply) {
	s.watch.SetBacklog(backlog)
	s.feed.atLimit = supply.HoldsBack()
	s.stage.SetSupply(supply)
}

// wake has the feed look for deliveries, in a job of its own.
func (s *session[M]) wake() {
	if !s.feed.waking {
		s.feed.waking = true
		s.feed.Post(s.feed.woken)
	}
}

func (s *session[M]) open() {
	var opened link[M]
	s.feed.Go(func(ctx context.Context) (err error) {
		if s.source.log != nil {
			opened, err = openLog(s.troubles.In(ctx), s)
		} else {
			opened, err = openQueue(s.troubles.In(ctx), s)
		}
		return err
	}, func(err error) {
		s.link = opened
		switch {
		case s.feed.Stopped():
		case err != nil:
			s.end(err)
		default:
			s.link.start()
		}
	}).EvenIfStopped()
}

// inBackground runs task until the handlers have returned. An earlier error from it
// ends the stream.
func (s *session[M]) inBackground(task func(context.Context) error) {
	s.background.Go(func(context.Context) error { return task(s.background.ctx) }, func(err error) {
		if err != nil {
			s.end(err)
		}
	})
}

// end cuts off all work, closes the link, and then passes the end on. The first
// call counts.
func (s *session[M]) end(err error) {
	passOn := s.passOn
	if passOn == nil {
		return
	}
	s.passOn = nil
	if plain, ok := errors.AsType[*unacknowledged](err); ok {
		err = plain
	}
	s.work.Close(func() {
		close(s.idle)
		s.background.cancel()
		if s.link != nil {
			s.link.settle()
		}
		s.background.Close(func() {
			var lost error
			s.scope.Go(func(context.Context) (late error) {
				if s.link != nil {
					lost, late = s.link.close(context.WithoutCancel(s.background.ctx))
				}
				return late
			}, func(late error) { s.conclude(passOn, err, lost, late) }).EvenIfStopped()
		})
	})
}

// conclude reports the end. lost and late are from closing the link.
func (s *session[M]) conclude(passOn func(error), err, lost, late error) {
	if !s.scope.Stopped() {
		err = cmp.Or(both(err, lost), late)
		s.watch.Fail(err)
		passOn(err)
		return
	}
	if lost != nil {
		s.scope.Amend(lost)
	}
	if cause := s.scope.Cause(); fault.IsPanic(cause) {
		s.watch.Fail(cause)
	} else {
		s.watch.Fail(both(err, lost))
	}
}

// both is errors.Join that leaves a lone error as it is.
func both(a, b error) error {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	return errors.Join(a, b)
}
