package main

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

const (
	outageWorkers = 32
	busyGap       = 10 * time.Millisecond
	callTakes     = 20 * time.Millisecond
	// overtime is how long a consumer gets after the last message has arrived.
	overtime = time.Hour
)

var errService = errors.New("HTTP 500")

// incident is steady traffic, and what goes wrong with it.
type incident struct {
	messages     int
	gap          time.Duration
	downAt, upAt time.Duration
	isPoison     func(message int) bool
}

var (
	longOutage  = incident{240_000, busyGap, 2 * time.Minute, 32 * time.Minute, func(m int) bool { return m%1000 == 500 }}
	quietOutage = incident{240, 10 * time.Second, 2 * time.Minute, 32 * time.Minute, func(int) bool { return false }}
	poisonBurst = incident{messages: 30_000, gap: busyGap, isPoison: func(m int) bool { return m < 60 }}
)

// damage is what an incident has cost.
type damage struct {
	delivered, healthyLost, poisonLost int
	deadCalls                          int
	resumed                            time.Duration // from the outage's end to the next delivery
	longestDelay                       time.Duration // of a healthy message
}

// scene is one consumer's way through an incident. It is safe for concurrent use.
type scene struct {
	incident
	began time.Time
	mu    sync.Mutex
	damage
}

// consumer handles the scene's messages until all are finished, or ctx ends.
type consumer struct {
	name string
	run  func(ctx context.Context, s *scene)
}

func (in incident) play(t *testing.T, c consumer) damage {
	s := &scene{incident: in}
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		s.began = time.Now()
		ctx, cancel := context.WithTimeout(h.Context(), in.arrival(in.messages)+overtime)
		defer cancel()
		c.run(ctx, s)
	})
	return s.damage
}

func (in incident) arrival(message int) time.Duration { return time.Duration(message+1) * in.gap }

// call is the service.
func (s *scene) call(message int) error {
	now := time.Since(s.began)
	down := s.downAt <= now && now < s.upAt
	time.Sleep(callTakes)
	s.mu.Lock()
	defer s.mu.Unlock()
	if down {
		s.deadCalls++
	}
	if down || s.isPoison(message) {
		return errService
	}
	s.delivered++
	s.longestDelay = max(s.longestDelay, now-s.arrival(message))
	if s.resumed == 0 && now >= s.upAt {
		s.resumed = now + callTakes - s.upAt
	}
	return nil
}

func (s *scene) deadLetter(message int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isPoison(message) {
		s.poisonLost++
	} else {
		s.healthyLost++
	}
}

func (s *scene) unfinished() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.messages - s.delivered - s.healthyLost - s.poisonLost
}

func reboundConsumer(ctx context.Context, s *scene) {
	messages := operators.Buffer(operators.Take(observable.Interval(s.gap), s.messages), s.messages)
	p := retry.MaxRetries(2).WithBreaker(retry.NewBreaker(retry.BreakerOptions{}))
	results := retry.Each(messages, p, retry.EachOptions[int]{Workers: outageWorkers}, func(_ context.Context, message int) (struct{}, error) {
		return struct{}{}, s.call(message)
	})
	<-results.Subscribe(ctx, func(r retry.Result[int, struct{}]) {
		if r.Err != nil {
			s.deadLetter(r.Input)
		}
	}).Done()
}
