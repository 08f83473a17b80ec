// Async retries a call in the background: first at a fixed pace, and then with a
// growing delay and a trace id.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/retry"
)

func main() { run(context.Background(), os.Stdout) }

type traceID struct{}

func run(ctx context.Context, out io.Writer) {
	start := time.Now()
	say := func(message string) { _, _ = fmt.Fprintln(out, time.Since(start).Round(time.Second), message) }

	// fetch loses its connection twice, and then answers.
	fetch := func(ctx context.Context) (string, error) {
		n := retry.AttemptFrom(ctx).Number
		trace, _ := ctx.Value(traceID{}).(string)
		say(fmt.Sprintf("attempt %d, trace %q", n, trace))
		if n < 3 {
			return "", io.ErrUnexpectedEOF
		}
		return "the report", nil
	}

	reported := make(chan struct{}, 1)
	onSuccess := func(value string) { say("got " + value) }
	onFailure := func(err error) { say("failed: " + err.Error()) }
	report := func(value string, err error) {
		if err != nil {
			onFailure(err)
		} else {
			onSuccess(value)
		}
		reported <- struct{}{}
	}

	// Two retries, a second apart, on I/O errors only. Async returns at once.
	policy := retry.MaxRetries(2).If(isIOError).WithBackoff(backoff.Constant(time.Second))
	retry.Async(ctx, policy, fetch).OnDone(report)
	<-reported

	// The same after 2 and 4 seconds. Each attempt finds the trace id in its context.
	policy = policy.WithBackoff(backoff.Exponential(2*time.Second, time.Minute))
	retry.Async(context.WithValue(ctx, traceID{}, "7f3a"), policy, fetch).OnDone(report)
	<-reported
}

func isIOError(err error) bool {
	_, isNetwork := errors.AsType[*net.OpError](err)
	return isNetwork || errors.Is(err, io.ErrUnexpectedEOF)
}
