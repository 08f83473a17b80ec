package consumertest

import "github.com/rebound-go/rebound/retry/consumer"

// Adapter returns the adapter behind a queue's Source, for a test to spoil.
func (b *Broker[T]) Adapter() consumer.Queue[Message[T]] { return b.store.(*queue[T]).join() }

// LimitDeliveries sets MaxDeliveries, on a queue that has no member yet.
func (b *Broker[T]) LimitDeliveries(n int) { b.store.(*queue[T]).MaxDeliveries = n }
