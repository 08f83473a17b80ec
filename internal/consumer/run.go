package consumer

import (
	"cmp"
	"context"
	"errors"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/observable"
)

// Run is a consumer's life. For each subscription it calls open, which returns
// the results and a teardown, and must not block. However the results end, the
// teardown runs once their goroutines have returned, before the end is passed on
// or reported. Its error takes the place of a completion.
func Run[T any](open func(s *engine.Scope) (observable.Observable[T], func(context.Context) error)) observable.Observable[T] {
	return observable.Observable[T](engine.New(func(s *engine.Scope, out engine.Sink[T]) {
		work := s.Child()
		results, teardown := open(work)
		ended := false
		end := func(err error) {
			if ended {
				return
			}
			ended = true
			if plain, ok := errors.AsType[*unacknowledged](err); ok {
				err = plain
			}
			work.Close(func() {
				s.Go(func(ctx context.Context) error { return teardown(context.WithoutCancel(ctx)) },
					func(late error) { out.End(cmp.Or(err, late)) })
			})
		}
		s.OnStop(func() { end(nil) })
		engine.Source[T](results).Attach(work, out.Next, end)
	}))
}
