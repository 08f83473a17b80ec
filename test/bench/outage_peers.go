package main

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/retrypolicy"
	"github.com/sony/gobreaker"
)

// The peers get Rebound's threshold, its longest cooldown and its backoff.
const (
	peerThreshold = 10
	peerCooldown  = 30 * time.Second
	peerBackoff   = 100 * time.Millisecond
	peerPoll      = time.Second // a worker's rest after the breaker has refused it
)

var consumers = []consumer{
	{"Rebound", reboundConsumer},
	{"Watermill, breaker outside", setup{}.workers(watermillHandler)},
	{"Watermill, breaker inside", setup{inside: true}.workers(watermillHandler)},
	{"Watermill, inside, requeue", setup{inside: true, requeue: true}.workers(watermillHandler)},
	{"failsafe, breaker outside", setup{}.workers(failsafeHandler)},
	{"failsafe, breaker inside", setup{inside: true}.workers(failsafeHandler)},
	{"failsafe, inside, requeue", setup{inside: true, requeue: true}.workers(failsafeHandler)},
}

// setup is one way to use a peer. In all of them, a message that the breaker refuses is
// no dead letter: it is handled again later, with all its retries.
type setup struct {
	inside  bool // the breaker sees each attempt, and not just the outcome of the retries
	requeue bool // a refused message goes to the back of the queue, and so loses its order
}

// peerHandler delivers or dead-letters a message, unless the breaker refuses it.
type peerHandler func(message int) (refused bool)

func (u setup) workers(build func(*scene, setup) peerHandler) func(context.Context, *scene) {
	return func(ctx context.Context, s *scene) {
		queue, handle := make(chan int, s.messages), build(s, u)
		ctx, finish := context.WithCancel(ctx)
		defer finish()
		var workers sync.WaitGroup
		for range outageWorkers {
			workers.Go(func() {
				for ctx.Err() == nil && s.unfinished() > 0 {
					u.work(ctx, queue, handle)
				}
				finish()
			})
		}
		for m := range s.messages {
			time.Sleep(s.gap)
			queue <- m
		}
		workers.Wait()
	}
}

func (u setup) work(ctx context.Context, queue chan int, handle peerHandler) {
	select {
	case <-ctx.Done():
	case m := <-queue:
		for handle(m) && ctx.Err() == nil {
			time.Sleep(peerPoll)
			if u.requeue {
				queue <- m
				return
			}
		}
	}
}

func failsafeBreaker() circuitbreaker.CircuitBreaker[int] {
	return circuitbreaker.NewBuilder[int]().WithFailureThreshold(peerThreshold).WithSuccessThreshold(1).WithDelay(peerCooldown).Build()
}

func failsafeHandler(s *scene, u setup) peerHandler {
	retries := retrypolicy.NewBuilder[int]().WithMaxRetries(2).WithBackoff(peerBackoff, peerCooldown).
		AbortOnErrors(circuitbreaker.ErrOpen).ReturnLastFailure().Build()
	guarded := failsafe.With(failsafeBreaker(), retries)
	if u.inside {
		guarded = failsafe.With(retries, failsafeBreaker())
	}
	return func(m int) bool {
		err := guarded.Run(func() error { return s.call(m) })
		refused := errors.Is(err, circuitbreaker.ErrOpen)
		if err != nil && !refused {
			s.deadLetter(m)
		}
		return refused
	}
}

func watermillHandler(s *scene, u setup) peerHandler {
	reached := func(err error) bool {
		return !errors.Is(err, gobreaker.ErrOpenState) && !errors.Is(err, gobreaker.ErrTooManyRequests)
	}
	outer := middleware.NewCircuitBreaker(gobreaker.Settings{
		Timeout: peerCooldown, ReadyToTrip: func(c gobreaker.Counts) bool { return c.ConsecutiveFailures >= peerThreshold },
	}).Middleware
	inner := middleware.Retry{
		MaxRetries: 2, InitialInterval: peerBackoff, MaxInterval: peerCooldown, Multiplier: 2,
		ShouldRetry: func(p middleware.RetryParams) bool { return reached(p.Err) },
	}.Middleware
	if u.inside {
		outer, inner = inner, outer
	}
	poisonQueue := must(middleware.PoisonQueueWithFilter(poisonTopic{s}, "poison", reached))
	handle := poisonQueue(outer(inner(func(m *message.Message) ([]*message.Message, error) {
		return nil, s.call(must(strconv.Atoi(m.UUID)))
	})))
	return func(m int) bool {
		_, err := handle(message.NewMessage(strconv.Itoa(m), nil))
		return err != nil
	}
}

// poisonTopic is the message.Publisher of Watermill's dead letters.
type poisonTopic struct{ *scene }

func (p poisonTopic) Publish(_ string, messages ...*message.Message) error {
	for _, m := range messages {
		p.deadLetter(must(strconv.Atoi(m.UUID)))
	}
	return nil
}

func (poisonTopic) Close() error { return nil }
