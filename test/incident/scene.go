package incident

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/http"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/httpretry"
	"github.com/rebound-go/rebound/testutil"
)

const (
	callTakes  = 20 * time.Millisecond
	capacity   = 16 // of a fragile service
	crashTakes = 30 * time.Second
	// overtime is how long a consumer gets after the last message, beyond the time that all
	// the calls take one by one.
	overtime = time.Hour
)

var errUnknown = errors.New("the call failed")

// Damage is what an incident has cost.
type Damage struct {
	Lost         int           // healthy messages that became dead letters
	Stuck        int           // healthy messages that were still waiting at the end
	PoisonLeft   int           // poison that had not become a dead letter by then
	DeadCalls    int           // calls that the trouble failed, health checks included
	Resumed      time.Duration // from the trouble's end to the next delivery
	LongestDelay time.Duration // from the arrival of a healthy message to the call that delivered it
}

// Consumer starts to consume until ctx ends, and returns the function that gives it a message.
type Consumer func(ctx context.Context, s *Scene) (publish func(message int))

// Scene is the service in one playing of an incident. It is safe for concurrent use.
type Scene struct {
	Incident
	t     *testing.T
	began time.Time

	mu           sync.Mutex
	luck         *rand.Rand
	running      int
	crashedUntil time.Duration
	damage       Damage
}

// Play gives c the incident's messages, and waits until all are finished or the overtime is up.
func (in Incident) Play(t *testing.T, c Consumer) (damage Damage) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		s := &Scene{Incident: in, t: t, began: time.Now(), luck: rand.New(rand.NewPCG(1, 1))}
		for m := range in.Messages {
			s.count(m, 1)
		}
		ctx, cancel := context.WithCancel(h.Context())
		publish := c(ctx, s)
		for m := range in.Messages {
			if wait := in.arrival(m) - h.Elapsed(); wait > 0 {
				h.Advance(wait)
			}
			publish(m)
		}
		end := max(h.Elapsed(), in.Until) + time.Duration(in.Messages)*callTakes + overtime
		for damage = s.sofar(); damage.Stuck+damage.PoisonLeft > 0 && h.Elapsed() < end; damage = s.sofar() {
			h.Advance(10 * time.Second)
		}
		cancel()
		h.Advance(time.Minute) // for the calls and the rests that are under way
	})
	return damage
}

func (s *Scene) sofar() Damage {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.damage
}

// count changes the number of unfinished messages of the same kind as this one.
func (s *Scene) count(message, by int) {
	if s.isPoison(message) {
		s.damage.PoisonLeft += by
	} else {
		s.damage.Stuck += by
	}
}

// Handle is the handler of a consumer that is told nothing: poison and the trouble get the
// same error, and a skip is a success.
func (s *Scene) Handle(ctx context.Context, message int) error {
	return s.handle(ctx, Setup{}, message)
}

// handle makes one call for all the messages, unless the first is to be skipped.
func (s *Scene) handle(ctx context.Context, u Setup, messages ...int) error {
	now := time.Since(s.began)
	if s.Skips != nil && s.Skips(messages[0]) {
		s.deliver(messages[0], now)
		if u.ErrSkip {
			return retry.ErrSkip
		}
		return nil
	}
	if err := s.call(ctx, u, messages[0]); err != nil {
		return err
	}
	for _, m := range messages {
		if s.isPoison(m) {
			return errUnknown
		}
	}
	for _, m := range messages {
		s.deliver(m, now)
	}
	return nil
}

// call fails if the trouble meets it as it begins, or the service collapses while it runs.
func (s *Scene) call(ctx context.Context, u Setup, message int) error {
	s.mu.Lock()
	now := time.Since(s.began)
	failed := s.fails(Call{now, message, s.luck.Float64()}) || now < s.crashedUntil
	if s.running++; s.Fragile && !failed && s.running > capacity {
		s.crashedUntil = now + crashTakes
	}
	s.mu.Unlock()

	sched.Sleep(context.WithoutCancel(ctx), sched.From(ctx), callTakes)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.running--
	if !failed && now >= s.crashedUntil {
		return nil
	}
	s.damage.DeadCalls++
	switch {
	case !u.Known:
		return errUnknown
	case s.Refuses:
		return &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
	}
	return &httpretry.StatusError{Code: http.StatusServiceUnavailable}
}

func (s *Scene) deliver(message int, at time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count(message, -1)
	s.damage.LongestDelay = max(s.damage.LongestDelay, at-s.arrival(message))
	if s.damage.Resumed == 0 && at >= s.Until {
		s.damage.Resumed = at + callTakes - s.Until
	}
}

// DeadLetter notes that the consumer has given up on a message.
func (s *Scene) DeadLetter(message int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count(message, -1)
	if !s.isPoison(message) {
		s.damage.Lost++
	}
}
