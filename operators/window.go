package operators

import (
	"time"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/observable"
)

// maxOverlap is how many windows may cover one instant.
const maxOverlap = 1_000_000

// Window folds values into windows of time. The windows are size long, and one begins
// at each multiple of step since the Unix epoch. So they tile time if step equals size,
// overlap if it is less, and leave out the values between them if it is more.
//
//	src     -a-b-c-----d-|       size 4, step 4
//	result  ----x---y---z|       x = [a b], y = [c], z = [d]
//
// A window's first value calls start with the time at which the window begins. Each
// value is then given to add, once for every window that covers its arrival. A window
// is emitted when it closes, or before the source's completion or error. One that had no
// value is not emitted.
//
// A slow consumer pauses src, which makes its values arrive later; a [Buffer] after
// Window prevents that. If the system's clock is set back, the windows wait for it to
// catch up. size may be at most a million times step.
func Window[T, A any](src observable.Observable[T], size, step time.Duration, start func(from time.Time) A, add func(A, T) A) observable.Observable[A] {
	source("operators.Window", "src", src)
	check.AtLeast("operators.Window", "size", size, 1)
	check.AtLeast("operators.Window", "step", step, 1)
	check.That((size-1)/step < maxOverlap, "operators.Window", "size is more than a million times step")
	check.NotNil("operators.Window", "start", start != nil)
	check.NotNil("operators.Window", "add", add != nil)
	return Process(src, func(s *Stage[A]) Handlers[T] {
		w := &windows[T, A]{stage: s, size: size, step: step, start: start, add: add}
		return Handlers[T]{Next: w.next, End: w.end}
	})
}

// windows is one run of Window. Its times count from the Unix epoch.
type windows[T, A any] struct {
	stage      *Stage[A]
	size, step time.Duration
	start      func(time.Time) A
	add        func(A, T) A

	now      time.Duration // never goes back
	open     []A           // consecutive windows, all of which cover now
	from     time.Duration // when the first of them begins
	watching bool          // a timer is set
}

func (w *windows[T, A]) next(v T) {
	w.closeDue()
	newest := w.now - w.now%w.step
	if len(w.open) == 0 {
		left := w.size - (w.now - newest)
		if left <= 0 {
			return
		}
		w.from = newest - (left-1)/w.step*w.step
	}
	for count := int((newest-w.from)/w.step) + 1; len(w.open) < count; {
		from := w.from + time.Duration(len(w.open))*w.step
		w.open = append(w.open, w.start(time.Unix(0, int64(from))))
	}
	for i, window := range w.open {
		w.open[i] = w.add(window, v)
	}
	w.watch()
}

func (w *windows[T, A]) closeDue() {
	w.now = max(w.now, time.Duration(time.Now().UnixNano()))
	for len(w.open) > 0 && w.now-w.from >= w.size {
		w.closeFirst()
	}
}

func (w *windows[T, A]) closeFirst() {
	var first A
	first, w.open[0] = w.open[0], first
	w.open, w.from = w.open[1:], w.from+w.step
	w.stage.Emit(first)
}

// watch has the first open window closed on time.
func (w *windows[T, A]) watch() {
	if w.watching || len(w.open) == 0 {
		return
	}
	w.watching = true
	w.stage.After(w.size-(w.now-w.from), func() {
		w.watching = false
		w.closeDue()
		w.watch()
	})
}

func (w *windows[T, A]) end(err error) {
	for len(w.open) > 0 {
		w.closeFirst()
	}
	w.stage.End(err)
}

// Sliding emits the last size values for each value, once there are that many. Each
// slice is the receiver's to keep.
func Sliding[T any](src observable.Observable[T], size int) observable.Observable[[]T] {
	check.AtLeast("operators.Sliding", "size", size, 1)
	return inline("operators.Sliding", src, func(out engine.Sink[[]T]) func(T) {
		var last fifo.Ring[T]
		return func(v T) {
			last.Push(v)
			if last.Len() == size {
				window := last.Slice()
				last.Pop()
				out.Next(window)
			}
		}
	})
}
