package retry

import (
	"cmp"
	"context"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/internal/intake"
	"github.com/rebound-go/rebound/observable"
)

// EachOptions configures [Each]. The zero value is one worker and no order.
type EachOptions[T any] struct {
	// Workers is how many calls of the handler run at once; 0 means 1.
	Workers int
	// MaxPending limits the items accepted and not yet delivered as a Result. At
	// the limit the source is paused. 0 means 1,024 or Workers, whichever is more.
	MaxPending int
	// Key, if set, has items with one key run one after another, in order: an item
	// that waits for a retry holds up its own key. The items behind it count toward
	// MaxPending, so a busy key that is stuck pauses the source. "" is a key like any other.
	Key func(T) string
	// DeadLetter, if set, gets each item that gives up, before its key moves on.
	// Up to Workers calls run at once, beside the handlers. An error cancels the
	// other items at once, and ends the stream.
	DeadLetter func(context.Context, T, error) error
	// Stop is the graceful shutdown: once it is closed nothing more is taken, and
	// the stream completes when the accepted items are done, retries and all. Do not
	// use the Done of the subscription's own context, which cancels them.
	Stop <-chan struct{}
	// Size, if set, returns an item's bytes. The consumers default to the length of
	// the payload.
	Size func(T) int
	// MaxBytes pauses the source while the pending items hold this much; 0 means
	// 256 MiB. An item that is larger than the limit is still taken.
	MaxBytes int

	loan[T]
}

// loan is how package consumer tells Each about its broker.
type loan[T any] = intake.Loan[T]

// Result is the outcome of one item.
type Result[T, R any] struct {
	Input    T
	Value    R
	Err      error // nil if an attempt succeeded
	Attempts int
}

// Each calls handle for every value of src, and retries each one separately. An
// item that waits holds no worker. An item that gives up, or whose handler
// panics, is dead-lettered and is a Result with Err, and the stream goes on.
//
// Results come as items finish, so out of order: never commit offsets from them.
// Items cut off by cancellation give no Result, no dead letter and no OnGiveUp.
//
// When the policy's [Budget] is empty, retries wait for tokens, in order. An item
// that waits for a token or a worker past [Policy.WithMaxElapsed] gives up.
func Each[T, R any](src observable.Observable[T], p Policy, opts EachOptions[T], handle func(context.Context, T) (R, error)) observable.Observable[Result[T, R]] {
	in := engine.Source[T](src).Must("retry.Each", "src")
	check.NotNil("retry.Each", "handle", handle != nil)
	opts.MaxPending = intake.Limit("retry.Each", opts.Workers, opts.MaxPending)
	opts.MaxBytes = intake.ByteLimit("retry.Each", opts.MaxBytes)
	opts.Workers = cmp.Or(opts.Workers, 1)
	return observable.Observable[Result[T, R]](engine.New(func(s *engine.Scope, out engine.Sink[Result[T, R]]) {
		e := &each[T, R]{
			EachOptions: opts, rules: p.rules(), handle: handle,
			scope: s, intake: s.Decoupled(), work: s.Child(), results: engine.NewOutbox(s, out),
			firstAttempt: Attempt{Number: 1}.in(s.Context()),
			keys:         map[string]*keyLine[T, R]{},
		}
		e.handlers.free, e.deadLetters.free = opts.Workers, opts.Workers
		e.results.Sent = func() { e.retire(e.sizes.Pop()) }
		engine.Source[struct{}](observable.FromChan(opts.Stop)).Signal(s, func(error) { e.stop() })
		if e.lender = intake.LenderOf(opts.loan); e.lender != nil {
			e.lender.Open(e)
		}
		in.Attach(e.intake, func(v T) {
			if e.lender != nil {
				e.accept(v, e.lender.Scope(v, e.work))
			} else {
				e.accept(v, in.Lane(v, e.work))
			}
		}, e.closeIntake)
	}))
}

// each is one subscription to Each. It moves items between its lines; what
// happens to one item is in item.go.
type each[T, R any] struct {
	EachOptions[T]
	rules        *rules
	handle       func(context.Context, T) (R, error)
	firstAttempt context.Context

	scope, intake, work *engine.Scope
	results             *engine.Outbox[Result[T, R]]
	lender              intake.Lender[T]
	pending, bytes      int
	sizes               fifo.Ring[int] // of the results that are not yet delivered
	err                 error          // the source's

	keys                  map[string]*keyLine[T, R] // only those with an item under way
	handlers, deadLetters station[T, R]
	spares                []*item[T, R] // some that have finished, for the next to come
}

const maxSpares = 256

// keyLine holds the items behind the one of their key that is under way.
type keyLine[T, R any] struct {
	key     string
	waiting fifo.List[*item[T, R]]
}

// station is a line of items for a limited number of goroutines.
type station[T, R any] struct {
	free int
	line fifo.List[*item[T, R]]
}

func (st *station[T, R]) admit() (*item[T, R], bool) {
	if st.free == 0 || st.line.Empty() {
		return nil, false
	}
	st.free--
	return st.line.Pop(), true
}

func (e *each[T, R]) accept(v T, lane *engine.Scope) {
	var it *item[T, R]
	if n := len(e.spares); n > 0 {
		it, e.spares = e.spares[n-1], e.spares[:n-1]
	} else {
		it = &item[T, R]{each: e}
	}
	it.lane, it.series.rules = lane, e.rules
	it.result.Input, it.place.Value = v, it
	if e.Size != nil {
		it.size = e.Size(v)
		e.bytes += it.size
	}
	line := &e.handlers.line
	if e.Key != nil {
		key := e.Key(v)
		if taken := e.keys[key]; taken != nil {
			line = &taken.waiting
		} else {
			it.key = &keyLine[T, R]{key: key}
			e.keys[key] = it.key
		}
	}
	line.Push(&it.place)
	lane.Own(&it.tie, it)
	e.pending++
	e.regulate()
	e.dispatch()
}

// dispatch starts what there is a goroutine for.
func (e *each[T, R]) dispatch() {
	if e.work.Stopped() {
		return
	}
	for it, ok := e.deadLetters.admit(); ok; it, ok = e.deadLetters.admit() {
		it.deadLetter()
	}
	for it, ok := e.handlers.admit(); ok; it, ok = e.handlers.admit() {
		it.attempt()
	}
}

// passOn gives a key to the next item in its line, or forgets it.
func (e *each[T, R]) passOn(key *keyLine[T, R]) {
	switch {
	case key == nil:
	case key.waiting.Empty():
		delete(e.keys, key.key)
	default:
		next := key.waiting.Pop()
		next.key = key
		e.handlers.line.Push(&next.place)
	}
}

// retire counts an item out, once its result is delivered or it was cut off.
func (e *each[T, R]) retire(size int) {
	e.pending--
	e.bytes -= size
	e.regulate()
}

func (e *each[T, R]) stop() {
	e.Stop = nil
	e.intake.Drain()
}

func (e *each[T, R]) closeIntake(err error) {
	e.err = err
	e.intake.Stop()
	if isPanic(err) {
		e.abort(err)
	}
	e.regulate()
}

func (e *each[T, R]) regulate() {
	// Stop is read here, since its signal takes a moment to arrive.
	if e.Stop != nil {
		select {
		case <-e.Stop:
			e.stop()
		default:
		}
	}
	e.intake.SetPaused(e.pending >= e.MaxPending || e.bytes >= e.MaxBytes)
	if e.pending == 0 && e.intake.Stopped() {
		e.results.End(e.err)
	}
}

// abort cancels every item, and ends the stream behind the results that are ready.
func (e *each[T, R]) abort(err error) {
	e.intake.Stop()
	e.work.Stop()
	e.results.End(err)
}

// Runnable implements intake.Borrower.
func (e *each[T, R]) Runnable() (n int) {
	for range e.handlers.line.All() {
		n++
	}
	return n
}

// SetFull implements intake.Borrower.
func (e *each[T, R]) SetFull(bool) {}

// SetBacklog implements intake.Borrower.
func (e *each[T, R]) SetBacklog(int) {}

// Trouble implements intake.Borrower.
func (e *each[T, R]) Trouble(error) {}
