package consumer_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/test/brokertest"
	"github.com/rebound-go/rebound/testutil"
)

const sqsWorkers = 200

// sqsLoads each take a bare loop about two seconds.
var sqsLoads = []sqsLoad{{0, 40_000}, {10 * time.Millisecond, 40_000}, {100 * time.Millisecond, 4000}}

type sqsLoad struct {
	handling time.Duration // the mean
	messages int
}

// handle takes from a half to one and a half times the mean, so that the workers do not keep step.
func (l sqsLoad) handle(m Message) {
	spread := len(m.Body) - 1 // 0 to 100
	time.Sleep(l.handling/2 + l.handling*time.Duration(spread)/100)
}

// rate returns the messages a second that run deletes from a full queue, at 10 ms for each request.
func (l sqsLoad) rate(ctx context.Context, t testing.TB, run func(context.Context, *Client, func(Message))) float64 {
	client := &Client{Latency: 10 * time.Millisecond, MaxReceives: 10}
	for i := range l.messages {
		client.sendTo("", fmt.Sprintf("%*s", 1+i*37%101, ""))
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	began := time.Now()
	running.Go(func() { run(ctx, client, l.handle) })
	for client.left() > 0 {
		require.Less(t, time.Since(began), time.Minute)
		time.Sleep(2 * time.Millisecond)
	}
	return float64(l.messages) / time.Since(began).Seconds()
}

func throughCore(ctx context.Context, client *Client, handle func(Message)) {
	<-consumer.Consume(Source(client), hourly, sqsOptions{Workers: sqsWorkers}, func(_ context.Context, m Message) (int, error) {
		handle(m)
		return 0, nil
	}).Subscribe(ctx, func(retry.Result[Message, int]) {}).Done()
}

// bareLoop has the adapter's 20 receivers, and may be as far ahead as the core's MaxPending allows.
// Its workers never wait for an ack. It renews no lease, and retries nothing.
func bareLoop(ctx context.Context, client *Client, handle func(Message)) {
	received, finished := make(chan Message, 1024), make(chan Message, 1024)
	var receivers, workers, acks sync.WaitGroup
	for range 20 {
		receivers.Go(func() {
			for ctx.Err() == nil {
				messages, _ := client.Receive(ctx, 10, lease)
				for _, m := range messages {
					received <- m
				}
			}
		})
	}
	for range sqsWorkers {
		workers.Go(func() {
			for m := range received {
				handle(m)
				finished <- m
			}
		})
	}
	acks.Go(func() {
		var gathered []Message // Every load is a multiple of ten.
		for m := range finished {
			if gathered = append(gathered, m); len(gathered) == 10 {
				ten := gathered
				gathered = nil
				acks.Go(func() { _, _ = client.Delete(ctx, ten) })
			}
		}
	})
	receivers.Wait()
	close(received)
	workers.Wait()
	close(finished)
	acks.Wait()
}

// BenchmarkSQS runs the manual's adapter and a bare loop in turn, on the real clock.
func BenchmarkSQS(b *testing.B) {
	for _, load := range sqsLoads {
		b.Run(fmt.Sprint("handler=", load.handling), func(b *testing.B) {
			var ours, bare []float64
			for b.Loop() {
				ours, bare = append(ours, load.rate(b.Context(), b, throughCore)), append(bare, load.rate(b.Context(), b, bareLoop))
			}
			brokertest.ReportRatio(b, ours, bare)
		})
	}
}

// On virtual time the processor is free, so this shows only whether the core keeps enough requests under way.
func TestSQSKeepsUpWithABareLoop(t *testing.T) {
	for _, load := range sqsLoads {
		load.messages /= 4
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			ours, bare := load.rate(h.Context(), t, throughCore), load.rate(h.Context(), t, bareLoop)
			t.Logf("with a handler of %v: %.0f messages a second, and a bare loop %.0f", load.handling, ours, bare)
			assert.GreaterOrEqual(t, ours/bare, 0.8, "with a handler of %v", load.handling)
		})
	}
}
