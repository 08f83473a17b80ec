package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/httpretry"
)

// attemptTimeout is a variable so that a test need not wait it out.
var attemptTimeout = 10 * time.Second

// relay is the pipeline: lines → attempts → results.
func relay(ctx context.Context, opts options, input io.Reader, books *ledger) error {
	watch := newWatch(books, opts.patience)
	defer watch.start(ctx)()

	policy := retry.MaxRetries(opts.retries).
		WithAttemptTimeout(attemptTimeout).
		WithBreaker(watch.breaker).
		WithBudget(retry.NewBudget(retry.BudgetOptions{Burst: 500, Ratio: 0.2, PerSecond: 100}))
	if opts.showRetries {
		policy = policy.OnRetry(func(_ context.Context, e retry.Event) {
			books.say(fmt.Sprintf("attempt %d: %s; retrying in %v", e.Attempt, retry.ErrorText(e.Err), e.Delay.Round(time.Millisecond)))
		})
	}

	to := newEndpoint(opts.to, opts.workers)
	defer to.transport.CloseIdleConnections()

	results := retry.Each(readLines(input, books), policy, retry.EachOptions[line]{
		Workers:    opts.workers,
		Key:        byField(opts.key),
		Size:       func(l line) int { return len(l.text) },
		MaxBytes:   64 << 20,
		Monitor:    &watch.monitor,
		DeadLetter: func(_ context.Context, l line, err error) error { return books.fail(l, err) },
	}, func(ctx context.Context, l line) (struct{}, error) {
		if l.flaw != nil {
			return struct{}{}, retry.ErrSkip // The breaker would take a Permanent error for the endpoint's answer.
		}
		if retry.AttemptFrom(ctx).Number > 1 {
			books.retried()
		}
		err := to.post(ctx, l)
		if err == nil {
			books.delivered(l) // Here, because Ctrl-C discards results.
		} else {
			watch.failed(err)
		}
		return struct{}{}, err
	})

	// The ledger has the outcomes, and writes out any line that is left without one.
	return results.ForEach(ctx, func(r retry.Result[line, struct{}]) error {
		if r.Input.flaw != nil {
			return books.fail(r.Input, r.Input.flaw)
		}
		return nil
	})
}

// byField returns a key function for the named field. A line without that field
// gets a key of its own, and so waits for no other.
func byField(name string) func(line) string {
	if name == "" {
		return nil
	}
	return func(l line) string {
		var fields map[string]json.RawMessage
		if json.Unmarshal(l.text, &fields) != nil || fields[name] == nil {
			return fmt.Sprint("line ", l.number)
		}
		var text string
		if json.Unmarshal(fields[name], &text) == nil {
			return "=" + text
		}
		var compact bytes.Buffer
		_ = json.Compact(&compact, fields[name]) // It has just been parsed.
		return "=" + compact.String()
	}
}

type endpoint struct {
	url string
	run string // sets this run's idempotency keys apart from those of others
	// An http.Client would put the URL, with any token in it, into its errors. It would
	// also follow a redirect, which can turn the POST into a GET whose 200 looks like a delivery.
	transport *http.Transport
}

func newEndpoint(url string, workers int) endpoint {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = workers, workers
	// Without pings, every retry would go down an HTTP/2 connection that has gone silent.
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: 10 * time.Second, PingTimeout: 5 * time.Second}
	return endpoint{url, rand.Text(), transport}
}

// post makes one attempt.
func (e endpoint) post(ctx context.Context, l line) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url, bytes.NewReader(l.text))
	if err != nil {
		return retry.Permanent(err)
	}
	req.GetBody = nil // Else net/http may repeat the request unseen, and a 409 to its copy would look final.
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Idempotency-Key", fmt.Sprintf("%s-%d", e.run, l.number))
	if user := req.URL.User; user != nil {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	resp, err := e.transport.RoundTrip(req)
	if err != nil {
		return err
	}
	// Reading a little of the body keeps the connection for the next line.
	defer time.AfterFunc(100*time.Millisecond, cancel).Stop()
	_, _ = io.CopyN(io.Discard, resp.Body, 64<<10)
	_ = resp.Body.Close()
	return httpretry.Check(resp)
}
