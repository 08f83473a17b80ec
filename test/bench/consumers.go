package main

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/retry"
	core "github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/consumer/consumertest"
)

const (
	consumerWorkers = 32
	consumerBackoff = 10 * time.Millisecond
	consumerRetries = 8
)

var consumerWorkloads = []workload{{
	id: "consumer", title: "A consumer: 1 ms calls, one in 20 failing, per message", size: 20_000, want: sumOfTriples,
	contenders: []contender{{"Rebound", reboundQueue}, {"Watermill", watermillRouter}, {"worker pool", workerPool}},
}}

// flakyService takes a millisecond for each call, and fails every twentieth.
type flakyService struct{ calls, sum atomic.Int64 }

func (s *flakyService) call(v int) error {
	time.Sleep(time.Millisecond)
	if s.calls.Add(1)%20 == 0 {
		return errFailed
	}
	s.sum.Add(int64(triple(v)))
	return nil
}

func reboundQueue(n int) int {
	type job = consumertest.Message[int]
	var service flakyService
	broker, stop := consumertest.NewQueue[int](consumertest.QueueOptions{}), make(chan struct{})
	for v := range n {
		broker.Publish("", v)
	}
	p := retry.MaxRetries(consumerRetries).WithBackoff(backoff.Constant(consumerBackoff))
	results := core.Consume(broker.Source(), p, retry.EachOptions[job]{Workers: consumerWorkers, Stop: stop},
		func(_ context.Context, m job) (struct{}, error) { return struct{}{}, service.call(m.Value) })
	sub := results.Subscribe(background, func(retry.Result[job, struct{}]) {
		n--
		if n == 0 {
			close(stop)
		}
	})
	<-sub.Done()
	return must(int(service.sum.Load()), sub.Err())
}

// inPool calls f with each number below n, on consumerWorkers goroutines.
func inPool(n int, f func(int)) {
	var next atomic.Int64
	var pool sync.WaitGroup
	for range consumerWorkers {
		pool.Go(func() {
			for v := int(next.Add(1)); v <= n; v = int(next.Add(1)) {
				f(v - 1)
			}
		})
	}
	pool.Wait()
}

func workerPool(n int) int {
	var service flakyService
	inPool(n, func(v int) {
		for service.call(v) != nil {
			time.Sleep(consumerBackoff)
		}
	})
	return int(service.sum.Load())
}

// lending is a message.Subscriber that works as Watermill's drivers do: each of its
// goroutines hands over a message, and waits for the acknowledgement.
type lending int

func (n lending) Subscribe(context.Context, string) (<-chan *message.Message, error) {
	messages := make(chan *message.Message)
	go func() {
		defer close(messages)
		inPool(int(n), func(v int) {
			m := message.NewMessage(strconv.Itoa(v), nil)
			messages <- m
			<-m.Acked()
		})
	}()
	return messages, nil
}

func (lending) Close() error { return nil }

func watermillRouter(n int) int {
	var service flakyService
	router := must(message.NewRouter(message.RouterConfig{}, watermill.NopLogger{}))
	router.AddMiddleware(middleware.Retry{MaxRetries: consumerRetries, InitialInterval: consumerBackoff, MaxInterval: consumerBackoff, Multiplier: 1}.Middleware)
	router.AddConsumerHandler("charge", "orders", lending(n), func(m *message.Message) error { return service.call(must(strconv.Atoi(m.UUID))) })
	ok(router.Run(background))
	return int(service.sum.Load())
}
