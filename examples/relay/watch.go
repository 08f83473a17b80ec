package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
)

const (
	tick        = 100 * time.Millisecond
	explainFrom = 20  // ticks in which no line has finished
	explainEach = 100 // ticks after that
)

// watch has the relay's breaker, and tells the user what the relay is waiting for.
type watch struct {
	books       *ledger
	patience    time.Duration
	breaker     *retry.Breaker
	monitor     retry.Monitor
	lastFailure atomic.Value // its text
}

func newWatch(books *ledger, patience time.Duration) *watch {
	w := &watch{books: books, patience: patience}
	// Somebody is watching, so probes come often: by default after 1 s, doubling to 5 s.
	cooldown := backoff.Exponential(min(patience/30, time.Second), min(patience/6, 30*time.Second))
	// There is no Check, since all that the relay may do with its URL is to post a line.
	// Patience is set, so it limits the wait after a 503 or a refused connection too.
	w.breaker = retry.NewBreaker(retry.BreakerOptions{Patience: patience, Cooldown: backoff.Jitter(cooldown, 0.2), OnChange: w.changed})
	return w
}

func (w *watch) failed(err error) { w.lastFailure.Store(retry.ErrorText(err)) }

func (w *watch) changed(open bool) {
	if open {
		w.books.say(fmt.Sprintf("the endpoint seems to be down (%v), so lines wait for it", w.lastFailure.Load()))
	} else {
		w.books.say("the endpoint is back")
	}
}

// start shows the progress, and explains each lull in it, until stop is called.
func (w *watch) start(ctx context.Context) (stop func()) {
	var finished int64
	quiet := 0
	ticks := observable.Interval(tick).Subscribe(ctx, func(int) {
		now := w.monitor.Snapshot()
		quiet++
		if n := now.Succeeded + now.GaveUp; n != finished {
			finished, quiet = n, 0
		}
		idle := now.Queued+now.Running+now.Waiting == 0
		if quiet == explainFrom || quiet%explainEach == explainFrom && !idle {
			w.books.say("waiting " + w.reason(now))
		}
		w.books.showProgress()
	})
	return func() {
		ticks.Cancel()
		<-ticks.Done()
	}
}

func (w *watch) reason(now retry.Snapshot) string {
	failure := w.lastFailure.Load()
	switch {
	case w.breaker.IsOpen():
		return fmt.Sprintf("for the endpoint (%v); lines held: %d, of which %d are untried. They give up %v after the last is tried, and Ctrl-C writes them out now",
			failure, now.Queued+now.Running+now.Waiting, now.Queued, w.patience)
	case now.Waiting > 0:
		return fmt.Sprintf("to retry (%v); lines that have failed: %d. One with no retries left gives up when other lines get through, or after %v",
			failure, now.Waiting, w.patience)
	case now.Running > 0:
		return fmt.Sprintf("for replies, %v at most; requests in flight: %d", attemptTimeout, now.Running)
	}
	return "for input"
}
