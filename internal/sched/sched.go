// Package sched is the library's one source of timers, goroutines and
// randomness. A context can carry a Scheduler that replaces the real one.
package sched

import (
	"context"
	"math/rand/v2"
	"time"
)

// Scheduler starts everything that runs later or elsewhere. Each function
// given to it gets a goroutine of its own.
type Scheduler interface {
	// Context is for work that belongs to no subscription. A virtual clock's ends with its test.
	Context() context.Context
	// Go runs f as soon as it can.
	Go(f func())
	// AfterFunc runs f after d.
	AfterFunc(d time.Duration, f func()) Timer
	// OnDone runs f when ctx ends, like context.AfterFunc.
	OnDone(ctx context.Context, f func()) (stop func() bool)
	// WithTimeout is context.WithTimeout on this scheduler's timers.
	WithTimeout(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc)
	// Rand returns a number in [0, 1).
	Rand() float64
	// Ticket marks the start of a task, and Rejoin its end. Rejoin may block,
	// to put tasks that end at one instant in the order of their tickets.
	Ticket() uint64
	Rejoin(ticket uint64)
	// Yield is called now and then by work that never blocks. It may block, to
	// let other work that is due go first.
	Yield()
	// Watch is given a function that describes a subscription, for the report of a stall.
	Watch(describe func() string)
}

// Timer is the part of time.Timer that a Scheduler provides.
type Timer interface {
	Stop() bool
	Reset(d time.Duration) bool
}

type key struct{}

// With returns a context that carries s.
func With(ctx context.Context, s Scheduler) context.Context {
	return context.WithValue(ctx, key{}, s)
}

// From returns the scheduler that ctx carries, or Real.
func From(ctx context.Context) Scheduler {
	if s, ok := ctx.Value(key{}).(Scheduler); ok {
		return s
	}
	return Real{}
}

var epoch = time.Now()

// Now reads the monotonic clock. Only differences mean anything. It serves
// every scheduler, because virtual time is the time of a synctest bubble.
func Now() time.Duration { return time.Since(epoch) }

// Sleep blocks for d, or until ctx ends.
func Sleep(ctx context.Context, s Scheduler, d time.Duration) {
	if d <= 0 {
		s.Rejoin(s.Ticket())
		return
	}
	woken := make(chan struct{})
	timer := s.AfterFunc(d, func() { close(woken) })
	select {
	case <-woken:
	case <-ctx.Done():
		timer.Stop()
	}
}

// Real is the Go runtime as a Scheduler.
type Real struct{}

// Context implements Scheduler.
func (Real) Context() context.Context { return context.Background() }

// Go implements Scheduler.
func (Real) Go(f func()) { go f() }

// AfterFunc implements Scheduler.
func (Real) AfterFunc(d time.Duration, f func()) Timer { return time.AfterFunc(d, f) }

// OnDone implements Scheduler.
func (Real) OnDone(ctx context.Context, f func()) func() bool { return context.AfterFunc(ctx, f) }

// WithTimeout implements Scheduler.
func (Real) WithTimeout(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, d)
}

// Rand implements Scheduler.
func (Real) Rand() float64 { return rand.Float64() }

// Ticket implements Scheduler.
func (Real) Ticket() uint64 { return 0 }

// Rejoin implements Scheduler.
func (Real) Rejoin(uint64) {}

// Yield implements Scheduler.
func (Real) Yield() {}

// Watch implements Scheduler.
func (Real) Watch(func() string) {}
