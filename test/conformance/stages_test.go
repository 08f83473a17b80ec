package conformance

import (
	"context"
	"time"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
)

// These stages need more than one call. generator/operators.js has each in RxJS.

func fold(values []int) int {
	acc := 1
	for _, v := range values {
		acc = mix(acc, v)
	}
	return acc
}

func wait(ctx context.Context, n int) error {
	_, err := observable.Timer(ms(n)).First(ctx)
	return err
}

func later(n int, src stream) stream {
	return operators.ConcatMap(observable.Timer(ms(n)), func(time.Time) stream { return src })
}

func (n *node) unfold() stream {
	return observable.Unfold(1, func(ctx context.Context, page int) (int, int, bool, error) {
		return page, page + 1, page < n.N, wait(ctx, n.Ms+page)
	})
}

func (n *node) mapUnordered(src stream) stream {
	return operators.MapUnordered(src, n.N, func(ctx context.Context, v int) (int, error) {
		err := wait(ctx, 1+v*37%1500)
		if err == nil && v%11 == 0 {
			err = failures["transient"]
		}
		return mix(v, 3), err
	})
}

func (n *node) shareReplay(src stream) stream {
	return observable.Defer(func() stream {
		shared := operators.ShareReplay(src, n.N)
		return operators.Merge(shared, later(n.Ms, shared))
	})
}

func (n *node) replaySubject(src stream) stream {
	return observable.Defer(func() stream {
		replaying, feed := intoSubject(src, n.N)
		return operators.Merge(feed, later(n.Ms, replaying))
	})
}

// holders remember the last n values of a feed, while their connection is subscribed to.
var holders = map[string]func(feed stream, n int) (replaying, connection stream){
	"heldBySubject": intoSubject,
	"heldByShare": func(feed stream, n int) (stream, stream) {
		shared := operators.ShareReplay(feed, n)
		return shared, shared
	},
}

func intoSubject(feed stream, n int) (replaying, connection stream) {
	subject := observable.NewReplaySubject[int](n)
	return subject.Observable(), operators.Process(feed, func(s *operators.Stage[int]) operators.Handlers[int] {
		return operators.Handlers[int]{
			Next: func(v int) { _ = subject.Publish(context.Background(), v) }, // No case fills the backlog.
			End: func(err error) {
				if err != nil {
					subject.Fail(err)
				}
				subject.Complete()
				s.End(nil)
			},
		}
	})
}

func deferred(src stream) stream { return observable.Defer(func() stream { return src }) }

func using(src stream) stream {
	return observable.Using(func(context.Context) (stream, error) { return src, nil }, func(s stream) stream { return s }, func(stream) {})
}
