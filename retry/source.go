package retry

import (
	"cmp"
	"context"
	"fmt"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry/internal/each"
	"github.com/rebound-go/rebound/retry/internal/guard"
	"github.com/rebound-go/rebound/retry/internal/monitor"
	"github.com/rebound-go/rebound/retry/internal/series"
)

// source is one subscription to Each, and the each.Source of its items. It takes them from
// a stream, within the limits, and passes their results on.
type source[T, R any] struct {
	limits     each.Limits
	size       func(T) int
	dispatcher *each.Dispatcher[T, R]
	scope      *engine.Scope // of the stream
	err        error         // with which that ended

	results        *engine.Outbox[Result[T, R]]
	consumer       *engine.Gatherer[Result[T, R]] // may be nil
	sizes          fifo.Ring[int]                 // of the results that are not yet delivered
	pending, bytes int
	probing        bool // one more item may be taken beyond the limits
}

func dispatching[T, R any](fn string, src observable.Observable[T], p Policy, opts EachOptions[T], handler each.Handler[T, R]) observable.Observable[Result[T, R]] {
	in, options := engine.Source[T](src).Must(fn, "src"), opts.inside(fn, p)
	return observable.Observable[Result[T, R]](engine.New(func(scope *engine.Scope, out engine.Sink[Result[T, R]]) {
		s := &source[T, R]{limits: options.Limits, size: opts.Size, scope: scope.Decoupled()}
		watch := monitor.Open(monitor.Of(opts.Monitor), options.Rules.Logger())
		s.dispatcher = each.NewDispatcher(scope, options, handler, watch, s)
		s.results = engine.NewOutbox(scope, engine.Sink[Result[T, R]]{Next: out.Next, End: func(err error) {
			dropped := s.dropped()
			watch.Fail(cmp.Or(err, dropped))
			scope.CutShort(dropped) // As an ordinary error, it would cancel the stages that are still draining.
			out.End(err)
		}})
		scope.OnStop(func() {
			if cause := scope.Cause(); fault.IsPanic(cause) {
				s.dispatcher.Scope().Close(func() { watch.Fail(cause) })
			}
		})
		s.results.Sent = s.resultSent
		if options.Roomy() && opts.Size == nil {
			s.consumer = out.Gather(s.regulate)
		}
		s.dispatcher.Listen(scope)
		in.Attach(s.scope, s.accept, s.end)
	}))
}

func (o EachOptions[T]) inside(fn string, p Policy) each.Options[T] {
	opts := each.Options[T]{
		Limits: each.Limits{Workers: o.Workers, MaxPending: o.MaxPending, MaxBytes: o.MaxBytes, ParkAfter: o.ParkAfter}.Checked(fn),
		Rules:  p.rules(), Key: o.Key, Context: o.Context, DeadLetter: o.DeadLetter, Stop: o.Stop,
	}
	if o.PolicyFor != nil {
		opts.RulesFor = func(v T) *series.Rules { return o.PolicyFor(v).rules() }
	}
	if o.Parking != nil {
		opts.Park = func(ctx context.Context, v T, p series.Progress) error { return o.Parking.Park(ctx, v, Progress(p)) }
		opts.Progress = func(v T) series.Progress { return series.Progress(o.Parking.Progress(v)) }
	}
	return opts
}

func (s *source[T, R]) accept(v T) {
	var terms each.Terms
	if s.size != nil {
		terms.Size, terms.Unfit = each.Measure(s.size, v)
	}
	s.pending++
	s.bytes += terms.Size
	if s.probing || s.full() {
		s.probing = false
		s.regulate()
	} else {
		s.dispatcher.PollStop()
	}
	s.dispatcher.Accept(v, &terms)
}

func (s *source[T, R]) end(err error) {
	s.err = err
	if series.IsPanic(err) {
		s.dispatcher.Abort(err)
	}
	s.regulate()
}

func (s *source[T, R]) full() bool {
	return s.pending+s.consumer.Held() >= s.limits.MaxPending || s.bytes >= s.limits.MaxBytes
}

func (s *source[T, R]) regulate() {
	s.dispatcher.PollStop()
	full := s.full()
	s.scope.SetPaused(full && !s.probing)
	switch {
	case s.scope.Stopped():
		s.dispatcher.SetSupply(guard.Ended)
		if s.pending == 0 {
			s.results.End(s.err)
		}
	case full:
		s.dispatcher.SetSupply(guard.AtLimit)
	default:
		s.dispatcher.SetSupply(guard.Flowing)
	}
}

// dropped returns the error, if any, that counts the items which a stop has left with nowhere to go.
func (s *source[T, R]) dropped() error {
	if n := s.dispatcher.Dropped(); n > 0 {
		return fmt.Errorf("the stop left %d of the items unfinished, and there is no DeadLetter to store them: %w", n, ErrOpen)
	}
	return nil
}

func (s *source[T, R]) Result(v T, size int, value R, attempts int, err error) {
	if s.size != nil {
		s.sizes.Push(size)
	}
	s.results.Next(Result[T, R]{Input: v, Value: value, Err: err, Attempts: attempts})
}

func (s *source[T, R]) resultSent() {
	size := 0
	if s.size != nil {
		size = s.sizes.Pop()
	}
	s.retire(size)
}

func (s *source[T, R]) Left(_ T, size int) { s.retire(size) }

func (s *source[T, R]) retire(size int) {
	s.pending--
	s.bytes -= size
	if !s.consumer.Visiting() {
		s.regulate()
	}
}

func (s *source[T, R]) Probe() {
	if pending, bytes := s.limits.ProbeLimits(); s.full() && s.pending < pending && s.bytes < bytes {
		s.probing = true
		s.scope.SetPaused(false)
	}
}

func (s *source[T, R]) Stop() { s.scope.Drain() }

func (s *source[T, R]) Abort(err error) {
	s.scope.Stop()
	s.results.End(err)
}

func (s *source[T, R]) Finished(T, each.State) {}

func (s *source[T, R]) Settled() {}
