package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/retrypolicy"
	"github.com/sony/gobreaker"

	"github.com/rebound-go/rebound/test/incident"
)

// The peers get Rebound's threshold, its longest cooldown and its backoff.
const (
	peerThreshold = 10
	peerCooldown  = 30 * time.Second
	peerBackoff   = 100 * time.Millisecond
	peerJitter    = 0.33        // to either side, so that the longest wait is twice the shortest
	peerPoll      = time.Second // a worker's mean rest after the breaker has refused it
)

// setup is one way to use a peer. In all of them, a message that the breaker refuses is
// no dead letter: it is handled again later, with all its retries.
type setup struct {
	inside  bool // the breaker sees each attempt, and not just the outcome of the retries
	requeue bool // a refused message goes to the back of the queue, and so loses its order
	inOrder bool // there is one worker
}

func setups(inOrder bool) []setup {
	if inOrder {
		return []setup{{inOrder: true}, {inOrder: true, inside: true}}
	}
	return []setup{{}, {inside: true}, {inside: true, requeue: true}}
}

// peerHandler delivers or dead-letters a message, unless the breaker refuses it.
type peerHandler func(message int) (refused bool)

type peer func(context.Context, *incident.Scene, setup) peerHandler

func (u setup) consumer(p peer) incident.Consumer {
	return func(ctx context.Context, s *incident.Scene) func(int) {
		queue, handle, workers := make(chan int, s.Messages), p(ctx, s, u), s.Workers()
		if u.inOrder {
			workers = 1
		}
		for range workers {
			go func() {
				for ctx.Err() == nil {
					u.work(ctx, queue, handle)
				}
			}()
		}
		return func(m int) { queue <- m }
	}
}

func (u setup) work(ctx context.Context, queue chan int, handle peerHandler) {
	select {
	case <-ctx.Done():
	case m := <-queue:
		for handle(m) && ctx.Err() == nil {
			time.Sleep(peerPoll/2 + rand.N(peerPoll))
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

func failsafeHandler(ctx context.Context, s *incident.Scene, u setup) peerHandler {
	retries := retrypolicy.NewBuilder[int]().WithMaxRetries(s.Retries()).WithBackoff(peerBackoff, peerCooldown).WithJitterFactor(peerJitter).
		AbortOnErrors(circuitbreaker.ErrOpen).ReturnLastFailure().Build()
	guarded := failsafe.With(failsafeBreaker(), retries)
	if u.inside {
		guarded = failsafe.With(retries, failsafeBreaker())
	}
	return func(m int) bool {
		err := guarded.WithContext(ctx).Run(func() error { return s.Handle(ctx, m) })
		refused := errors.Is(err, circuitbreaker.ErrOpen)
		if err != nil && !refused {
			s.DeadLetter(m)
		}
		return refused
	}
}

func watermillHandler(ctx context.Context, s *incident.Scene, u setup) peerHandler {
	reached := func(err error) bool {
		return !errors.Is(err, gobreaker.ErrOpenState) && !errors.Is(err, gobreaker.ErrTooManyRequests)
	}
	outer := middleware.NewCircuitBreaker(gobreaker.Settings{
		Timeout: peerCooldown, ReadyToTrip: func(c gobreaker.Counts) bool { return c.ConsecutiveFailures >= peerThreshold },
	}).Middleware
	inner := middleware.Retry{
		MaxRetries: s.Retries(), InitialInterval: peerBackoff, MaxInterval: peerCooldown, Multiplier: 2, RandomizationFactor: peerJitter,
		ShouldRetry: func(p middleware.RetryParams) bool { return reached(p.Err) },
	}.Middleware
	if u.inside {
		outer, inner = inner, outer
	}
	poisonQueue := must(middleware.PoisonQueueWithFilter(poisonTopic{s}, "poison", reached))
	handle := poisonQueue(outer(inner(func(m *message.Message) ([]*message.Message, error) {
		return nil, s.Handle(ctx, must(strconv.Atoi(m.UUID)))
	})))
	return func(m int) bool {
		msg := message.NewMessage(strconv.Itoa(m), nil)
		msg.SetContext(ctx)
		_, err := handle(msg)
		return err != nil
	}
}

// poisonTopic is the message.Publisher of Watermill's dead letters.
type poisonTopic struct{ *incident.Scene }

func (p poisonTopic) Publish(_ string, messages ...*message.Message) error {
	for _, m := range messages {
		p.DeadLetter(must(strconv.Atoi(m.UUID)))
	}
	return nil
}

func (poisonTopic) Close() error { return nil }
