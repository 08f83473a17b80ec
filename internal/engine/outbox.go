package engine

import "github.com/rebound-go/rebound/internal/fifo"

// Outbox is a sink that takes values at any time, and holds them while its
// scope is paused. The stage that fills it must keep it bounded.
type Outbox[T any] struct {
	// Sent, if set, is called after each value has gone downstream.
	Sent func()

	out   Sink[T]
	held  fifo.Ring[T]
	ended bool
	err   error
	pump  Pump
}

// NewOutbox returns an empty Outbox in front of out.
func NewOutbox[T any](s *Scope, out Sink[T]) *Outbox[T] {
	o := &Outbox[T]{out: out}
	o.pump.Init(s, o.flush)
	return o
}

// Len returns the number of values held.
func (o *Outbox[T]) Len() int { return o.held.Len() }

// DropOldest takes back the value that has been held longest.
func (o *Outbox[T]) DropOldest() T { return o.held.Pop() }

// Next sends v now if it can, and later otherwise.
func (o *Outbox[T]) Next(v T) {
	if o.held.Len() == 0 && o.pump.scope.Ready() {
		o.send(v)
		return
	}
	o.held.Push(v)
	o.pump.Suspend()
}

// End ends the stream behind the values that are held. The first call counts.
func (o *Outbox[T]) End(err error) {
	if o.ended {
		return
	}
	o.ended, o.err = true, err
	if o.held.Len() == 0 {
		o.out.End(err)
	}
}

func (o *Outbox[T]) send(v T) {
	o.out.Next(v)
	if o.Sent != nil && !o.pump.scope.Stopped() {
		o.Sent()
	}
}

func (o *Outbox[T]) flush() {
	for o.held.Len() > 0 && o.pump.Next() {
		last := o.ended && o.held.Len() == 1
		o.send(o.held.Pop())
		if last {
			o.out.End(o.err)
		}
	}
}
