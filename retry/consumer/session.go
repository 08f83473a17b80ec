package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/intake"
	"github.com/rebound-go/rebound/observable"
)

// link is the part of a session that depends on the kind of broker. Its methods run
// on the subscription's queue, unless a comment says otherwise.
type link[M any] interface {
	// start begins to read the broker.
	start()
	// next returns a delivery for Each, or nil. After nil, the link calls wake when
	// there may be another.
	next() *delivery[M]
	// release gives up the room of a delivery whose Result is going downstream.
	release(d *delivery[M])
	// left is Lender.Left, and probe is Lender.Probe.
	left(d *delivery[M])
	probe()
	// settle is called once the handlers have returned, and may start tasks in the background.
	settle()
	// close runs on a goroutine, once the background has ended.
	close(ctx context.Context) error
}

// session is one subscription to a consumer. It opens the link, feeds Each from it,
// and takes both down in order. Its scopes are:
//
//	scope ─┬─ work ── each ── feed
//	       └─ background
type session[M any] struct {
	config[M]
	scope, work, each *engine.Scope
	feed              *engine.Scope // stops when nothing more is to be taken
	// background has the tasks that go on through a cancellation, until the handlers
	// have returned. They run under lasting, and not under the scope's context.
	background     *engine.Scope
	lasting        context.Context
	stopBackground context.CancelFunc
	idle           chan struct{} // closed once the handlers have returned

	link     link[M]   // nil until the broker is open
	queue    *queue[M] // the link, if it is one
	traits   traits[M]
	borrower intake.Borrower
	troubles troubles
	pump     engine.Pump
	waking   bool // a job is queued that will call woken
	woken    func()
	ownKeys  int
	lost     error       // set by the link's close, if the end has cost some messages their last delivery
	passOn   func(error) // the stream's end; nil once it has begun to end
}

func newSession[M any](c config[M], scope *engine.Scope, end func(error)) *session[M] {
	s := &session[M]{config: c, scope: scope, work: scope.Child(), background: scope.Child(), idle: make(chan struct{}), passOn: end}
	s.lasting, s.stopBackground = context.WithCancel(s.troubles.in(context.WithoutCancel(scope.Context())))
	s.troubles.changed = func() {
		s.each.Send(func() { s.borrower.Trouble(s.troubles.oldest()) })
	}
	s.woken = func() {
		s.waking = false
		s.pump.Wake()
	}
	scope.OnStop(func() { s.end(nil) })
	return s
}

// deliveries is the source for Each.
func (s *session[M]) deliveries() observable.Observable[*delivery[M]] {
	return observable.Observable[*delivery[M]](engine.New(func(scope *engine.Scope, out engine.Sink[*delivery[M]]) {
		s.feed = scope.Child()
		s.pump.Init(s.feed, func() {
			for !s.feed.Drains(engine.Live) && s.pump.Next() {
				d := s.link.next()
				if d == nil {
					return
				}
				out.Next(d)
			}
		})
		// What Each has not seen at a drain stays with the broker.
		s.feed.OnDrain(func() {
			s.feed.Stop()
			s.borrower.SetBacklog(0)
			out.End(nil)
		})
		s.feed.WhenReady(s.open)
	}))
}

// wake has the feed look for deliveries, in a job of its own.
func (s *session[M]) wake() {
	if !s.waking {
		s.waking = true
		s.feed.Post(s.woken)
	}
}

func (s *session[M]) open() {
	var opened link[M]
	s.feed.Go(func(ctx context.Context) (err error) {
		if s.source.log != nil {
			opened, err = openLog(s.troubles.in(ctx), s)
		} else {
			opened, err = openQueue(s.troubles.in(ctx), s)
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
	s.background.Go(func(context.Context) error { return task(s.lasting) }, func(err error) {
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
		s.stopBackground()
		if s.link != nil {
			s.link.settle()
		}
		s.background.Close(func() {
			s.scope.Go(s.close, func(late error) { s.conclude(passOn, err, late) }).EvenIfStopped()
		})
	})
}

// conclude reports the end. late is the error from closing the link.
func (s *session[M]) conclude(passOn func(error), err, late error) {
	if s.scope.Stopped() {
		if s.lost != nil {
			s.scope.Amend(s.lost)
		}
		if cause := s.scope.Cause(); isPanic(cause) {
			err = cause
		}
		s.fail(both(err, s.lost))
		return
	}
	err = cmp.Or(both(err, s.lost), late)
	s.fail(err)
	passOn(err)
}

func (s *session[M]) fail(err error) {
	if s.borrower != nil {
		s.borrower.Failed(err)
	}
}

func isPanic(err error) bool {
	_, panicked := errors.AsType[*observable.PanicError](err)
	return panicked
}

// both is errors.Join that leaves a lone error as it is.
func both(a, b error) error {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	return errors.Join(a, b)
}

func (s *session[M]) close(context.Context) error {
	if s.link == nil {
		return nil
	}
	return s.link.close(context.WithoutCancel(s.lasting))
}

// Open implements intake.Lender.
func (s *session[M]) Open(b intake.Borrower) { s.borrower, s.troubles.logger = b, b.Logger() }

// Scope implements intake.Lender. Each partition has its own, so that a revocation
// cuts off its messages alone.
func (s *session[M]) Scope(d *delivery[M], work *engine.Scope) *engine.Scope {
	p := d.partition
	if p == nil {
		return work
	}
	if p.scope == nil {
		p.scope = work.Child()
	}
	return p.scope
}

// Left implements intake.Lender.
func (s *session[M]) Left(d *delivery[M]) { s.link.left(d) }

// Probe implements intake.Lender.
func (s *session[M]) Probe() {
	if s.link != nil && !s.feed.Stopped() {
		s.link.probe()
	}
}

// Name implements intake.Lender.
func (s *session[M]) Name(d *delivery[M]) string {
	switch {
	case s.traits.name != nil:
		return s.traits.name(d.original(&s.traits))
	case d.partition != nil:
		return fmt.Sprintf("offset %d of %s", d.position.Offset, d.partition.name)
	}
	return "message " + d.lease.id
}

// Refuse implements intake.Lender.
func (s *session[M]) Refuse(d *delivery[M]) error { return d.unfit }

// Succeeded implements intake.Lender.
func (s *session[M]) Succeeded(d *delivery[M]) { d.finished.Store(true) }
