// Package lease has the loans of a queue's messages to one member, and makes the calls that
// renew and end them.
package lease

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/internal/series"
)

// ErrVoid is consumer.ErrVoid.
var ErrVoid = errors.New("the delivery is void")

// Lease is the loan of one message. It is safe for concurrent use.
type Lease[M any] struct {
	mu    sync.Mutex
	acked bool
	// Of the latest delivery, to which the broker listens.
	number   int
	message  M
	renewed  time.Duration   // on the scheduler's clock
	lifetime context.Context // nil if the adapter gives none
	unwatch  func() bool
	refused  bool // with ErrVoid
}

// Void reports whether the broker has taken the latest delivery back.
func (l *Lease[M]) Void() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.void()
}

func (l *Lease[M]) void() bool { return l.refused || l.lifetime != nil && l.lifetime.Err() != nil }

// Acked reports whether the broker has confirmed an ack, or Settle has been called.
func (l *Lease[M]) Acked() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.acked
}

// Settle says that the loan has been ended in some other way.
func (l *Lease[M]) Settle() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.acked = true
}

// Unwatch has the end of the delivery's lifetime go unnoticed.
func (l *Lease[M]) Unwatch() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unwatch != nil {
		l.unwatch()
	}
}

// Call is a request about some messages.
type Call[M any] func(context.Context, []M) error

// Options are what a Keeper needs of the adapter and the session.
type Options[M any] struct {
	Ack, KeepAlive, HandBack Call[M] // the last two may be nil
	AckSize, BatchSize       int     // the most in a call of Ack, and in one of the others
	// Report is told how an activity goes, and Voided that a delivery has become void, on any goroutine.
	Report func(activity string, err error)
	Voided func()
	// Work is the scope of the acks, and Context adds the session's values to their contexts.
	Work    *engine.Scope
	Context func(context.Context) context.Context
}

// Keeper makes the calls for one member. Only Acknowledge and Acking need the subscription's queue.
type Keeper[M any] struct {
	opts     Options[M]
	acks     acks[M]
	renewing chan struct{} // held during KeepAlive and HandBack
	arrival  chan struct{} // has a token after a message has come
}

// NewKeeper returns a Keeper.
func NewKeeper[M any](opts Options[M]) *Keeper[M] {
	return &Keeper[M]{opts: opts, renewing: make(chan struct{}, 1), arrival: make(chan struct{}, 1)}
}

// Lend makes m the lease's latest delivery. lifetime may be nil.
func (k *Keeper[M]) Lend(lifetime context.Context, l *Lease[M], m M) {
	l.Unwatch()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.number++
	l.message, l.renewed, l.lifetime, l.refused = m, sched.Now(), lifetime, false
	if lifetime != nil {
		l.unwatch = k.opts.Work.Scheduler().OnDone(lifetime, k.opts.Voided)
	}
	select {
	case k.arrival <- struct{}{}:
	default:
	}
}

// HandBackTime is how long one call of HandBack may take.
const HandBackTime = 5 * time.Second

// HandBack has the broker deliver messages again, in this order. If that fails, the leases run out.
func (k *Keeper[M]) HandBack(ctx context.Context, all []*Lease[M]) {
	if k.opts.HandBack == nil || len(all) == 0 {
		return
	}
	k.renewing <- struct{}{}
	defer func() { <-k.renewing }()
	for batch := range slices.Chunk(all, k.opts.BatchSize) {
		ctx, cancel := sched.From(ctx).WithTimeout(ctx, HandBackTime)
		_ = k.tell(ctx, k.opts.HandBack, batch, func(*Lease[M]) {})
		late := ctx.Err() != nil
		if cancel(); late {
			return
		}
	}
}

// tell makes one call about those leases that the broker still honours, and calls accepted, under
// its lock, for each that succeeds. It returns the errors of the rest, unless they are void.
func (k *Keeper[M]) tell(ctx context.Context, call Call[M], all []*Lease[M], accepted func(*Lease[M])) (failure error) {
	type delivery struct {
		lease  *Lease[M]
		number int
	}
	asked, messages := make([]delivery, 0, len(all)), make([]M, 0, len(all))
	for _, l := range all {
		l.mu.Lock()
		if !l.acked && !l.void() {
			asked, messages = append(asked, delivery{l, l.number}), append(messages, l.message)
		}
		l.mu.Unlock()
	}
	if len(asked) == 0 {
		return nil
	}
	whole := call(ctx, messages)
	named, ok := series.NamedIn(whole, len(asked))
	if _, unreadable := errors.AsType[retry.BatchError](whole); unreadable && (!ok || len(named) == 0) {
		return whole
	}
	for i, d := range asked {
		err := whole
		if len(named) > 0 {
			err = named[i]
		}
		switch {
		case err == nil:
			d.lease.mu.Lock()
			accepted(d.lease)
			d.lease.mu.Unlock()
		case errors.Is(err, ErrVoid) && d.lease.refuse(d.number):
			k.opts.Voided()
		case len(named) > 0:
			failure = errors.Join(failure, err)
		default:
			failure = err
		}
	}
	return failure
}

// Store calls store with the latest delivery. If that turns out to be void, so is the lease, and
// Store returns nil; unless there is a later one by then, with which it tries again.
func (k *Keeper[M]) Store(l *Lease[M], store func(M) error) error {
	for {
		l.mu.Lock()
		message, number := l.message, l.number
		l.mu.Unlock()
		if err := store(message); !errors.Is(err, ErrVoid) {
			return err
		}
		if l.refuse(number) {
			k.opts.Voided()
			return nil
		}
	}
}

// refuse makes a delivery void, and reports whether it is still the latest.
func (l *Lease[M]) refuse(number int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.refused = l.refused || number == l.number
	return number == l.number
}
