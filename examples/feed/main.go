// Feed follows server-sent events from a server that keeps dropping the
// connection. It resumes with Last-Event-ID, stores the events in batches, and
// shuts down gracefully on Ctrl-C, or after three seconds.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"time"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
)

func main() {
	if err := run(); err != nil {
		slog.Error("the feed failed", "error", retry.ErrorText(err))
		os.Exit(1)
	}
}

func run() error {
	server := droppingServer(40 * time.Millisecond)
	defer server.Close()

	stop, cancel := signal.NotifyContext(context.Background(), os.Interrupt)
	defer cancel()
	defer time.AfterFunc(3*time.Second, cancel).Stop()

	// The subscription's own context is not stop: that would discard the open batch.
	return follow(server.URL, stop.Done(), slog.Default()).ForEach(context.Background(), func(batch []event) error {
		_, err := fmt.Printf("stored events %s to %s\n", batch[0].id, batch[len(batch)-1].id)
		return err
	})
}

// follow is the pipeline. Once stop is closed, it emits what it holds and completes.
func follow(url string, stop <-chan struct{}, logger *slog.Logger) observable.Observable[[]event] {
	policy := retry.Forever().
		WithBackoff(backoff.Jitter(backoff.Exponential(20*time.Millisecond, 30*time.Second), 0.5)).
		WithAttemptTimeout(30 * time.Second).
		WithResetOnValue().
		WithRetryOnComplete().
		WithLogger(logger)

	events := retry.Resume(policy, func(last event, _ bool) observable.Observable[event] {
		return connect(url, last.id)
	})
	return operators.DrainOn(operators.Batch(events, 10, time.Second), observable.FromChan(stop))
}
