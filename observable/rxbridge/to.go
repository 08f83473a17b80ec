package rxbridge

import (
	"context"
	"time"

	"github.com/reactivex/rxgo/v2"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/observable"
)

// readAhead is how many values To holds for an observer.
const readAhead = 16

// To makes an RxGo observable of src. It is cold: each Observe subscribes, and
// runs up to 16 values ahead of its observer. An error is the last item.
//
// When ctx ends, or a context passed to Observe does, an observer that still
// reads gets the error, however slow it is, and To's goroutine ends even if the
// observer has left. An observer that leaves early, as RxGo's Take does, must
// end one of those contexts.
func To[T any](ctx context.Context, src observable.Observable[T]) rxgo.Observable {
	check.NotNil("rxbridge.To", "ctx", ctx != nil)
	engine.Source[T](src).Must("rxbridge.To", "src")
	return rxgo.Defer([]rxgo.Producer{func(observer context.Context, next chan<- rxgo.Item) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(observer, cancel)()
		if observer.Err() != nil {
			cancel()
		}
		err := src.ForEach(ctx, func(v T) error {
			awaitRoom(ctx, next)
			rxgo.Of(v).SendContext(ctx, next)
			return nil
		})
		if err != nil && !rxgo.Error(err).SendNonBlocking(next) {
			// The observer chose a buffer with no place to spare.
			rxgo.Error(err).SendContext(observer, next)
		}
	}}, rxgo.WithBufferedChannel(readAhead+1))
}

// awaitRoom keeps the channel's last place free for an error. It has to poll:
// RxGo lends only the sending end, and a send that blocked would take that place.
func awaitRoom(ctx context.Context, next chan<- rxgo.Item) {
	full := func() bool { return cap(next) > 1 && len(next) >= cap(next)-1 }
	if !full() {
		return
	}
	clock := sched.From(ctx)
	letOthersRun(clock)
	for pause := 50 * time.Microsecond; full() && ctx.Err() == nil; pause = min(2*pause, 250*time.Millisecond) {
		sched.Sleep(ctx, clock, pause)
	}
}
