package engine

import (
	"context"
	"sync/atomic"

	"github.com/rebound-go/rebound/internal/fifo"
)

// Produce runs produce on a goroutine once s is ready, and passes what it emits
// to out. Any goroutine may call emit. It returns nil if its value went downstream,
// and does so when s is ready for another or the context has ended.
//
// A drain that ends sources of the given kind ends the context. In an inner stream that
// may cut work short, which only produce can tell, so it is called even after the drain.
func Produce[T any](s *Scope, out Sink[T], kind Kind, produce func(context.Context, func(T) error) error) {
	Open(s, out, Finite, func() {
		p := &producer[T]{scope: s, out: out, refusedBy: kind}
		late := s.Drains(kind)
		p.start(func(ctx context.Context) error {
			if late {
				ctx.(*Context).Cancel()
			}
			return produce(ctx, p.emit)
		}, func(err error) {
			if err != nil && kind == Live && s.drain == Live {
				s.CutShort(cutShortError(s, produce, err))
			}
			Finish(s, out, kind, err)
		}).EndWithDrain(kind)
	})
}

type producer[T any] struct {
	scope     *Scope
	out       Sink[T]
	ctx       context.Context
	refusedBy Kind // the drain after which no value goes downstream
	returned  bool
	blocked   fifo.Ring[*offer[T]]
	pump      Pump
	spare     atomic.Pointer[offer[T]]
}

// offer is a call of emit that has to wait.
type offer[T any] struct {
	from  *producer[T]
	value T
	state atomic.Int32 // the queue and the caller race to move it on from offered
	ready chan struct{}
}

const (
	offered = iota
	sent
	withdrawn
)

// start runs produce, and then done on the queue.
func (p *producer[T]) start(produce func(context.Context) error, done func(error)) *Task {
	p.pump.Init(p.scope, p.serve)
	return p.scope.Go(func(ctx context.Context) error {
		p.ctx = ctx
		return produce(ctx)
	}, func(err error) {
		p.returned = true
		done(err)
	})
}

func (p *producer[T]) open() bool { return !p.returned && !p.scope.Drains(p.refusedBy) }

func (p *producer[T]) emit(v T) error {
	state := int32(offered)
	if p.scope.sub.tryAcquire() {
		var ready bool
		state, ready = p.emitHere(v)
		if ready {
			return nil
		}
	}
	if p.ctx.Err() == nil {
		state = p.await(v, state)
	}
	if state == sent {
		return nil
	}
	return p.ctx.Err()
}

// emitHere passes v down on the producer's goroutine, which holds the queue.
func (p *producer[T]) emitHere(v T) (state int32, ready bool) {
	s, u := p.scope, p.scope.sub
	returned := false
	defer u.guard(&returned)
	u.role = guest
	if !s.stopped {
		u.beginJob()
	}
	if p.open() && p.blocked.Len() == 0 && s.Ready() {
		u.current, state = s, sent
		p.out.Next(v)
		ready = s.Ready()
	}
	returned = true
	if !u.release() {
		u.work(guest)
	}
	return state, ready
}

// await has the queue send v, unless it has been sent, and waits for room.
func (p *producer[T]) await(v T, state int32) int32 {
	o := p.spare.Swap(nil)
	if o == nil {
		o = &offer[T]{from: p, ready: make(chan struct{}, 1)}
	}
	o.value = v
	o.state.Store(state)
	p.scope.sub.deliver(o, guest)
	select {
	case <-o.ready:
		p.spare.Store(o)
		return sent
	case <-p.ctx.Done():
		o.state.CompareAndSwap(offered, withdrawn)
		return o.state.Load()
	}
}

func (o *offer[T]) run() {
	if p := o.from; p.open() && !p.scope.stopped {
		p.blocked.Push(o)
		p.pump.Wake()
	}
}

// serve sends the blocked values in order, and lets each emit return once
// downstream is ready again.
func (p *producer[T]) serve() {
	for p.open() && p.blocked.Len() > 0 && p.pump.Next() {
		o := p.blocked.Front()
		if o.state.CompareAndSwap(offered, sent) {
			p.out.Next(o.value)
			continue
		}
		var zero T
		o.value = zero
		p.blocked.Pop().ready <- struct{}{}
	}
}
