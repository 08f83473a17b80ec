// Webhooks delivers the webhooks of three tenants from JetStream, on an embedded
// server. One tenant is healthy, one is down at first, and one always fails a certain
// webhook. The waits grow, and the long ones are parked in the server, so they go on
// across a restart of both the sender and the server. A real schedule would run to
// hours; this one takes a few seconds.
package main

import (
	"bytes"
	"context"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/httpretry"
	"github.com/rebound-go/rebound/retry/natsretry"
	"github.com/rebound-go/rebound/retry/natsretry/example/internal/embedded"
)

var (
	tenants = []string{"acme", "globex", "initech"}
	events  = []string{"created", "paid", "shipped"}

	// schedule has the wait before each retry.
	schedule = []time.Duration{50 * time.Millisecond, 300 * time.Millisecond, 600 * time.Millisecond, time.Second}
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	dir, err := os.MkdirTemp("", "rebound-webhooks")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	endpoints := startEndpoints()
	defer endpoints.Close()
	s := &sender{baseURL: endpoints.URL, log: log.New(out, "", 0), left: len(tenants) * len(events)}

	// The first run stops once the healthy webhooks are out, and the others wait.
	err = embedded.Run(dir, func(js jetstream.JetStream) error {
		if err := publish(ctx, js); err != nil {
			return err
		}
		return s.sendUntil(ctx, js, len(events)+1)
	})
	if err != nil {
		return err
	}
	s.log.Printf("restart, with %d webhooks still waiting", s.left)
	endpoints.globexIsUp.Store(true)
	return embedded.Run(dir, func(js jetstream.JetStream) error { return s.sendUntil(ctx, js, 0) })
}

func publish(ctx context.Context, js jetstream.JetStream) error {
	_, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "WEBHOOKS", Subjects: []string{"webhooks.*", "undeliverable"}})
	if err != nil {
		return err
	}
	for _, event := range events {
		for _, tenant := range tenants {
			if _, err := js.Publish(ctx, "webhooks."+tenant, []byte(event)); err != nil {
				return err
			}
		}
	}
	return nil
}

// sender posts webhooks to their tenants.
type sender struct {
	baseURL string
	log     *log.Logger
	left    int // webhooks that are not finished
}

// sendUntil is one run of the sender. It stops gracefully when only so many webhooks are left.
func (s *sender) sendUntil(ctx context.Context, js jetstream.JetStream, left int) error {
	consumer, err := js.CreateOrUpdateConsumer(ctx, "WEBHOOKS", jetstream.ConsumerConfig{Durable: "sender", FilterSubject: "webhooks.*"})
	if err != nil {
		return err
	}
	policies := map[string]retry.Policy{}
	for _, tenant := range tenants {
		policies[tenant] = s.newPolicy(tenant)
	}
	stop := make(chan struct{})
	results := natsretry.Consume(consumer, retry.Policy{}, retry.EachOptions[jetstream.Msg]{
		Workers:    8,
		PolicyFor:  func(msg jetstream.Msg) retry.Policy { return policies[tenantOf(msg)] },
		Parking:    natsretry.ParkIn(js, "PARKED"),
		ParkAfter:  200 * time.Millisecond,
		DeadLetter: natsretry.DeadLetterTo(js, "undeliverable"),
		Stop:       stop,
	}, s.post)

	return results.ForEach(ctx, func(r retry.Result[jetstream.Msg, struct{}]) error {
		if r.Err != nil {
			s.log.Printf("%s %s: dead letter: %v", tenantOf(r.Input), r.Input.Data(), r.Err)
		} else {
			s.log.Printf("%s %s: delivered", tenantOf(r.Input), r.Input.Data())
		}
		s.left--
		if s.left == left {
			close(stop)
		}
		return nil
	})
}

// newPolicy returns one tenant's policy. With a limiter and a breaker of its own, a
// tenant that is slow or down holds up no other.
func (s *sender) newPolicy(tenant string) retry.Policy {
	var length time.Duration
	for _, wait := range schedule {
		length += wait
	}
	breaker := retry.NewBreaker(retry.BreakerOptions{
		// These tenants answer HEAD. Leave the check out for one that takes only webhooks.
		Check: func(ctx context.Context) error { return s.send(ctx, http.MethodHead, tenant, nil) },
		// Otherwise a schedule of several days would be cut short for a tenant that is down.
		Patience: length,
	})
	return retry.MaxRetries(len(schedule)).
		WithBackoff(backoff.Sequence(schedule...)).
		WithAttemptTimeout(10 * time.Second).
		WithLimiter(retry.NewLimiter(retry.LimiterOptions{PerSecond: 20, Concurrent: 2})).
		WithBreaker(breaker)
}

func tenantOf(msg jetstream.Msg) string { return strings.TrimPrefix(msg.Subject(), "webhooks.") }

func (s *sender) post(ctx context.Context, msg jetstream.Msg) (struct{}, error) {
	return struct{}{}, s.send(ctx, http.MethodPost, tenantOf(msg), msg.Data())
}

func (s *sender) send(ctx context.Context, method, tenant string, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, method, s.baseURL+"/"+tenant, bytes.NewReader(body))
	if err != nil {
		return retry.Permanent(err)
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	_ = reply.Body.Close()
	return httpretry.Check(reply)
}
