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

const (
	// readAhead is how many values To holds for an observer.
	readAhead = 16
	// lateReader is how long an error that has no place in the buffer waits for a reader.
	lateReader = 5 * time.Second
)

// To makes an RxGo observable of src. It is cold: each Observe subscribes, and
// runs up to 16 values ahead of its observer; once that far ahead, it notices
// room within a quarter of a second. An error is the last item.
//
// When ctx ends, or a context passed to Observe does, an observer that still
// reads gets the error, however slow it is, and To's goroutine ends even if the
// observer has left. (One that sets a buffer below 2 has five seconds to read
// it.) An observer that leaves early, as RxGo's Take does, must
// end one of those contexts.
func To[T any](ctx context.Context, src observable.Observable[T]) rxgo.Observable {
	check.NotNil("rxbridge.To", "ctx", ctx != nil)
	engine.Source[T](src).Must("rxbridge.To", "src")
	return rxgo.Defer([]rxgo.Producer{func(observer context.Context, next chan<- rxgo.Item) {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		leave := func() { cancel(context.Cause(observer)) }
		defer context.AfterFunc(observer, leave)()
		if observer.Err() != nil {
			leave()
		}
		err := src.ForEach(ctx, func(v T) error {
			awaitRoom(ctx, next)
			rxgo.Of(v).SendContext(ctx, next)
			return nil
		})
		if err != nil && !rxgo.Error(err).SendNonBlocking(next) {
			sendLate(ctx, next, rxgo.Error(err))
		}
	}}, rxgo.WithBufferedChannel(readAhead+1))
}

// sendLate is for an observer that chose a buffer with no place to spare.
func sendLate(ctx context.Context, next chan<- rxgo.Item, item rxgo.Item) {
	if !item.SendContext(ctx, next) {
		grace, cancel := context.WithTimeout(context.Background(), lateReader)
		defer cancel()
		item.SendContext(grace, next)
	}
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
