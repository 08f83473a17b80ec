package operators

import (
	"time"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/observable"
)

// Batch gathers values into slices. It emits one when it holds size values, when
// maxWait has passed since its first value (0 means no limit), and before the
// source's completion or error. A batch is never empty, and is the receiver's to keep.
//
//	src     -a-b-c-----d-|       size 2
//	result  ---x----y----(z|)    x = [a b], y = [c], z = [d]
//
// While the consumer works on one batch, the next one fills.
func Batch[T any](src observable.Observable[T], size int, maxWait time.Duration) observable.Observable[[]T] {
	in := source("operators.Batch", "src", src)
	check.AtLeast("operators.Batch", "size", size, 1)
	check.AtLeast("operators.Batch", "maxWait", maxWait, 0)
	return define(func(s *engine.Scope, out engine.Sink[[]T]) {
		var batch []T
		var timer *engine.Timer
		up, full := s.Decoupled(), engine.NewOutbox(s, out)
		full.Sent = func() { up.SetPaused(full.Len() > 0) }
		flush := func() {
			if b := batch; len(b) > 0 {
				batch = nil
				timer.Stop()
				full.Next(b)
				full.Sent()
			}
		}
		timer = up.NewTimer(flush)
		in.Attach(up, func(v T) {
			if batch = append(batch, v); len(batch) == size {
				flush()
			} else if len(batch) == 1 && maxWait > 0 {
				timer.Set(maxWait)
			}
		}, func(err error) {
			flush()
			full.End(err)
		})
	})
}

// Buffer lets src run up to n values ahead of a slow consumer.
func Buffer[T any](src observable.Observable[T], n int) observable.Observable[T] {
	in := source("operators.Buffer", "src", src)
	check.AtLeast("operators.Buffer", "n", n, 0)
	if n == 0 {
		return src
	}
	return define(func(s *engine.Scope, out engine.Sink[T]) {
		up, held := s.Decoupled(), engine.NewOutbox(s, out)
		var consumer *engine.Gatherer[T]
		held.Sent = func() { up.SetPaused(consumer.Fills(n - held.Len())) }
		consumer = out.Gather(held.Sent)
		in.Attach(up, func(v T) {
			held.Next(v)
			held.Sent()
		}, held.End)
	})
}

// KeepLatest is for a source that must not be paused. It holds the newest n
// values for a slow consumer, and passes each older one that it drops to onDrop.
//
//	src       -a-b-c-d---e|    n 2
//	consumer  --pause--go
//	result    -a-------(cd)e|  onDrop(b)
func KeepLatest[T any](src observable.Observable[T], n int, onDrop func(T)) observable.Observable[T] {
	in := source("operators.KeepLatest", "src", src)
	check.AtLeast("operators.KeepLatest", "n", n, 1)
	check.NotNil("operators.KeepLatest", "onDrop", onDrop != nil)
	return define(func(s *engine.Scope, out engine.Sink[T]) {
		held := engine.NewOutbox(s, out)
		in.Attach(s.Decoupled(), func(v T) {
			if held.Next(v); held.Len() > n {
				onDrop(held.DropOldest())
			}
		}, held.End)
	})
}
