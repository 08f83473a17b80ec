// Package intake is the seam between a consumer's session, which has the broker, and the
// stages to which it gives its messages: one dispatcher in Consume, and several in a flow.
//
// Everything here runs on the subscription's queue, unless its comment says otherwise.
package intake

import (
	"context"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/internal/each"
	"github.com/rebound-go/rebound/retry/internal/guard"
	"github.com/rebound-go/rebound/retry/internal/monitor"
	"github.com/rebound-go/rebound/retry/internal/series"
)

// Receipt is a message, whatever its type, until it is released.
type Receipt interface {
	// Finish says that the message may be acknowledged.
	Finish()
	// Release says that nothing holds it any more. Unless it is finished, it stays with the broker.
	Release()
	// AtLimit reports whether its partition, or its queue, gives no more until some are released.
	AtLimit() bool
	// Void reports whether the broker has taken it back, so that its work is to be dropped.
	Void() bool

	// These three apply the user's options. Context may be called only if there is that
	// option, and Progress and Park only if there is Parking.
	Order() each.Order
	Context(context.Context) context.Context
	Progress() series.Progress

	// These three may be called on any goroutine.
	Name() string
	Park(context.Context, series.Progress) error
	DeadLetter(context.Context, error) error
}

// Message is a Receipt with its type. Any goroutine may call its methods.
type Message[M any] interface {
	// Peek returns the message as it first came, for a function that only reads it.
	Peek() M
	// Lend returns it for a function that may change it and keep it.
	Lend() M
}

// Stages is what a session gives its messages to, apart from that giving. An
// each.Dispatcher documents the methods.
type Stages interface {
	Scope() *engine.Scope
	SetSupply(guard.Supply)
	PollStop()
	Running() int
	Runnable() int
	Appetite() int
	Empty() bool
}

// Flow is Stages that take receipts.
type Flow interface {
	Stages
	Accept(Receipt, each.Terms)
}

// Session is what a Flow sees of its session. An each.Source documents the first four methods.
type Session interface {
	Probe()
	Stop()
	Abort(error)
	Settled()
	// Stuck reports whether the source is at a limit, and no room is on its way.
	Stuck() bool
	// Work returns the scope in which the stages are to run.
	Work() *engine.Scope
	Watch() *monitor.Watch
}

// Start runs a session under scope. The policy gives its logger and its breaker.
type Start[M any] func(scope *engine.Scope, p retry.Policy, opts retry.EachOptions[M], build func(Session) Flow, end func(error))

// Opener is what a consumer.Source embeds, so that a flow can start it and users see no
// field or method for that.
type Opener struct{ start any }

// NewOpener returns an Opener that has start.
func NewOpener[M any](start Start[M]) Opener { return Opener{start} }

func (o Opener) opener() Opener { return o }

// StartOf returns the Start of a consumer.Source, or nil for the zero one.
func StartOf[M any](source interface{ opener() Opener }) Start[M] {
	start, _ := source.opener().start.(Start[M])
	return start
}
