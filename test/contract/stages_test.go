package contract

import (
	"context"

	"github.com/rebound-go/rebound/observable"
	op "github.com/rebound-go/rebound/operators"
)

// blockIfOdd makes calls finish out of order.
func (k kit) blockIfOdd(ctx context.Context, v int) error {
	if v%2 == 0 {
		return nil
	}
	return k.block(ctx)
}

// inThrees is a stage that emits what it holds at every third value, on a timer, and at the end.
func (k kit) inThrees(s *op.Stage[int]) op.Handlers[int] {
	k.callback()
	var held []int
	stop := func() {}
	flush := func() {
		k.callback()
		for _, v := range held {
			s.Emit(v)
		}
		held = nil
	}
	return op.Handlers[int]{
		Next: func(v int) {
			stop()
			held = append(held, k.same(v))
			if len(held) == 3 {
				flush()
			} else {
				stop = s.After(3*k.tick/2, flush)
			}
		},
		End: func(err error) {
			flush()
			s.End(err)
		},
	}
}

// oneByOne is a stage that holds each value for a tick, and leaves the end to Process.
func (k kit) oneByOne(s *op.Stage[int]) op.Handlers[int] {
	return op.Handlers[int]{Next: func(v int) {
		s.SetPaused(true)
		s.After(k.tick, func() {
			s.Emit(k.same(v))
			s.SetPaused(false)
		})
	}}
}

func (k kit) countDown(v int) stream {
	return observable.Unfold(v%3, func(ctx context.Context, left int) (int, int, bool, error) {
		return v + left, left - 1, left > 0, k.block(ctx)
	})
}

func (k kit) generated(v int) stream {
	return observable.Generate(func(ctx context.Context, emit func(int) error) error {
		_ = k.block(ctx)
		return emit(v)
	})
}

func (k kit) using(src stream) stream {
	return observable.Using(func(ctx context.Context) (context.Context, error) {
		return ctx, k.block(ctx)
	}, func(context.Context) stream {
		k.callback()
		return src
	}, func(ctx context.Context) { _ = k.block(ctx) })
}

// replayed is a subject that has had three values, and has ended.
func (k kit) replayed(v int) stream {
	subject := observable.NewReplaySubject[int](2)
	for i := range 3 {
		_ = subject.Publish(context.Background(), k.same(v+i))
	}
	subject.Complete()
	return subject.Observable()
}

// throughLatest is a stage that publishes each value, and emits what the subject then has.
func (k kit) throughLatest(s *op.Stage[int]) op.Handlers[int] {
	subject := observable.NewReplaySubject[int](2)
	return op.Handlers[int]{Next: func(v int) {
		_ = subject.Publish(context.Background(), k.same(v))
		if latest, ok := subject.Latest(); ok {
			s.Emit(latest)
		}
	}}
}
