package engine

import (
	"context"
	"sync/atomic"

	"github.com/rebound-go/rebound/internal/fifo"
)

// Produce runs produce on a goroutine once s is ready, and passes what it emits
// to out. emit suits any goroutine. It returns when s is ready for another
// value, or with an error when none is wanted.
func Produce[T any](s *Scope, out Sink[T], produce func(context.Context, func(T) error) error) {
	p := &producer[T]{scope: s, next: out.Next}
	p.pump.Init(s, p.serve)
	s.WhenReady(func() {
		s.Go(func(ctx context.Context) error {
			p.ctx = ctx
			return produce(ctx, p.emit)
		}, func(err error) {
			p.closed = true
			End(s, out, err)
		})
	})
}

type producer[T any] struct {
	scope   *Scope
	ctx     context.Context
	next    func(T)
	closed  bool // produce has returned
	blocked fifo.Ring[*offer[T]]
	pump    Pump
	spare   atomic.Pointer[offer[T]]
}

// offer is a call of emit that has to wait.
type offer[T any] struct {
	from     *producer[T]
	value    T
	sent     bool
	accepted chan struct{}
}

func (p *producer[T]) emit(v T) error {
	sent := false
	if u := p.scope.sub; u.tryAcquire() {
		var ready bool
		if sent, ready = p.emitHere(v); ready {
			return nil
		}
	}
	if err := p.ctx.Err(); err != nil {
		return err
	}
	o := p.spare.Swap(nil)
	if o == nil {
		o = &offer[T]{from: p, accepted: make(chan struct{}, 1)}
	}
	o.value, o.sent = v, sent
	p.scope.sub.deliver(o, guest)
	select {
	case <-o.accepted:
		p.spare.Store(o)
		return nil
	case <-p.ctx.Done():
		return p.ctx.Err()
	}
}

// emitHere passes v down on the producer's goroutine, which holds the queue.
func (p *producer[T]) emitHere(v T) (sent, ready bool) {
	s, u := p.scope, p.scope.sub
	returned := false
	defer u.guard(&returned)
	u.role = guest
	if !s.stopped {
		u.beginJob()
	}
	if !p.closed && p.blocked.Len() == 0 && s.Ready() {
		u.current = s
		p.next(v)
		sent, ready = true, s.Ready()
	}
	returned = true
	if !u.release() {
		u.work(guest)
	}
	return sent, ready
}

func (o *offer[T]) run() {
	if p := o.from; !p.closed && !p.scope.stopped {
		p.blocked.Push(o)
		p.pump.Wake()
	}
}

// serve sends the blocked values in order, and lets each emit return once
// downstream is ready again.
func (p *producer[T]) serve() {
	for !p.closed && p.blocked.Len() > 0 && p.pump.Next() {
		o := p.blocked.Front()
		if !o.sent {
			o.sent = true
			p.next(o.value)
			continue
		}
		var zero T
		o.value = zero
		p.blocked.Pop().accepted <- struct{}{}
	}
}
