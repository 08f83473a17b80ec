package flow

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/internal/each"
	"github.com/rebound-go/rebound/retry/internal/intake"
)

// Options configures a flow's messages. Its fields are as in [retry.EachOptions], unless
// their comments say otherwise.
type Options[M any] struct {
	// Key orders the messages. By default it is a message's own, if the adapter gives one, and
	// those without one have no order. Values inherit it. Each stage takes one
	// key's values in order, one at a time.
	Key func(M) string
	// DeadLetter stores a message, once and as it first came, when any value that was made from
	// it gives up. With none, or if it fails, the flow ends and the message stays with the broker.
	DeadLetter func(context.Context, M, error) error
	// Stop ends the intake, and has what the stages hold go on without waiting to fill a batch.
	// All stages share one grace of ParkAfter.
	Stop <-chan struct{}
	// MaxPending and MaxBytes count the unfinished messages in all stages.
	MaxPending int
	Size       func(M) int
	MaxBytes   int
	// Context adds values to the context of every handler before a Gather.
	Context func(context.Context, M) context.Context
	// Parking serves only the first Each or EachBatch, and no FlatMap or Gather may come before that.
	Parking   retry.Parking[M]
	ParkAfter time.Duration
	// Monitor counts messages. They are Queued until they enter the first stage, and then
	// Running until they are finished. One that a Filter drops has Succeeded.
	Monitor *retry.Monitor
}

// Flow is a broker's messages, and the stages that they have passed so far. It is cold:
// nothing happens before Run.
//
// A Flow is extended once, or else run. Anything more panics, so that a stage that was
// forgotten cannot be left out of the acknowledgement.
type Flow[T any] struct {
	plan plan
	use  *atomic.Uint32
	// connect builds the stages so far in front of next, from the last to the first.
	connect func(r *run, next sink[T])
	// borrow is set while the values are the messages themselves.
	borrow *borrowing[T]
}

// The uses of a Flow.
const (
	unused uint32 = iota
	extended
	running
)

// sink takes a stage's values. That behind the last stage is nil.
type sink[T any] func(value[T])

// plan is what is known of a flow's stages, whatever their types.
type plan struct {
	start   func(scope *engine.Scope, p plan, build func(intake.Session) intake.Flow, end func(error))
	limits  each.Limits // as the options have them, with the most Workers of any stage
	stop    <-chan struct{}
	parks   bool
	context bool

	stages   int
	fills    bool         // some stage waits to fill a batch or a group
	last     string       // the function that added the last stage
	handlers int          // the stages of Each and EachBatch
	policy   retry.Policy // of the first of those
	regroups string       // a FlatMap or Gather that comes before it
	gathers  int          // how many messages may make one of its values
}

// From begins a flow of the messages of src.
func From[M any](src consumer.Source[M], opts Options[M]) Flow[M] {
	start := intake.StartOf[M](src)
	check.That(start != nil, "flow.From", "src is the zero Source")
	limits := each.Limits{MaxPending: opts.MaxPending, MaxBytes: opts.MaxBytes, ParkAfter: opts.ParkAfter}
	limits.Checked("flow.From")
	p := plan{limits: limits, stop: opts.Stop, parks: opts.Parking != nil, context: opts.Context != nil, last: "From", gathers: 1}
	p.start = func(scope *engine.Scope, p plan, build func(intake.Session) intake.Flow, end func(error)) {
		start(scope, p.policy, retry.EachOptions[M]{
			Workers: p.limits.Workers, MaxPending: opts.MaxPending, Key: opts.Key, DeadLetter: opts.DeadLetter, Size: opts.Size,
			MaxBytes: opts.MaxBytes, Context: opts.Context, Parking: opts.Parking, ParkAfter: opts.ParkAfter, Monitor: opts.Monitor,
		}, build, end)
	}
	return Flow[M]{plan: p, use: new(atomic.Uint32), borrow: new(borrowing[M]), connect: func(r *run, next sink[M]) {
		r.enter = func(n *node) { next(value[M]{node: n}) }
	}}
}

// extend uses f up, and returns the plan with one more stage, which fn adds.
func extend[T any](f Flow[T], fn string) plan {
	check.That(f.use != nil, "flow."+fn, "f is the zero Flow")
	check.That(f.use.CompareAndSwap(unused, extended), "flow."+fn, "f has been extended or run already, and a Flow has only one use")
	p := f.plan
	p.stages, p.last, p.fills = p.stages+1, fn, p.fills || fn == "Gather" || fn == "EachBatch"
	return p
}

// then returns the flow that p describes, whose last stage build makes.
func then[T, R any](f Flow[T], p plan, build func(r *run, next sink[R]) sink[T]) Flow[R] {
	return Flow[R]{plan: p, use: new(atomic.Uint32), connect: func(r *run, next sink[R]) { f.connect(r, build(r, next)) }}
}

// blame says in err that the last stage of p is where it came from.
func (p *plan) blame(err error) error { return fmt.Errorf("stage %d (%s): %w", p.stages, p.last, err) }

// Run runs the flow as one member of its group, and may be called for any number of them.
// It returns nil after Stop, and otherwise why it has ended. By then all its handlers have
// returned, what is finished is acknowledged, and the rest is left to be delivered again.
//
// It panics unless the last stage is an Each or an EachBatch.
func (f Flow[T]) Run(ctx context.Context) error {
	const fn = "Flow.Run"
	p := f.plan
	check.NotNil(fn, "ctx", ctx != nil)
	check.That(f.use != nil, fn, "the receiver is the zero Flow")
	check.That(p.last == "Each" || p.last == "EachBatch", fn, "the last stage is "+p.last+", and must be Each or EachBatch")
	check.That(!p.parks || p.regroups == "", fn, "with Parking, "+p.regroups+" must not come before the first Each or EachBatch")
	f.use.CompareAndSwap(unused, running)
	check.That(f.use.Load() == running, fn, "the Flow has been extended, so this would leave out the later stages")

	p.limits = p.limits.Checked(fn)
	return engine.Run(ctx, engine.New(func(scope *engine.Scope, out engine.Sink[struct{}]) {
		p.start(scope, p, func(session intake.Session) intake.Flow {
			r := newRun(session, &p)
			f.connect(r, nil)
			r.listen()
			return r
		}, out.End)
	}), func(struct{}) {})
}
