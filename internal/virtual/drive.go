package virtual

import (
	"container/heap"
	"errors"
	"syscall"
	"testing/synctest"
	"time"
)

// A test may spend maxCost: two million timers, eight million goroutine starts
// and ends, or 128 million synchronous values.
const (
	maxCost   = 8_000_000
	stepCost  = 1
	timerCost = 4
	yieldCost = 16

	horizon = 100 * 365 * 24 * time.Hour
)

// The reasons for which Drive gives up.
var (
	ErrEndless = errors.New("it is still busy after millions of steps")
	ErrPolling = errors.New("it keeps sleeping and waking: a loop polls or ignores emit's error, or something runs without the harness's Context")
	ErrBlocked = errors.New("it is still blocked after 100 virtual years")
)

// Drive takes steps until Stop is called, or until the test has shown that it
// can never finish. Nothing else in the bubble may call synctest.Wait.
func (s *Scheduler) Drive() error {
	alarm := time.NewTimer(horizon)
	defer alarm.Stop()
	var idle idleWatch
	for cost := 0; cost <= maxCost; {
		synctest.Wait()
		select {
		case <-s.kick:
		default:
		}
		now := s.Elapsed()
		st, next, stopped := s.take(now)
		switch {
		case stopped:
			return nil
		case st != nil && st.f != nil:
			cost += st.cost
			go st.f()
		case st != nil:
			cost += st.cost
			close(st.release)
		case now >= horizon:
			return ErrBlocked
		case idle.isEndless(cost):
			return ErrPolling
		default:
			alarm.Reset(min(next-now, max(now/2, time.Minute)))
			select {
			case <-alarm.C:
			case <-s.kick:
			}
		}
	}
	synctest.Wait()
	return ErrEndless
}

// Stop has Drive return.
func (s *Scheduler) Stop() {
	s.mu.Lock()
	s.stopped = true
	s.mu.Unlock()
	s.wake()
}

// take returns the step that is due, or else the time at which to look again.
func (s *Scheduler) take(now time.Duration) (st *step, next time.Duration, stopped bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.stopped || len(s.steps) == 0:
		return nil, horizon, s.stopped
	case s.steps[0].due > now:
		return nil, min(s.steps[0].due, horizon), false
	}
	return heap.Pop(&s.steps).(*step), now, false
}

// idleWatch spots a test that polls for ever. Its sleeps are no steps, and would
// take hours to reach the horizon; they show only in the real time that passes
// while Drive has nothing to do.
type idleWatch struct {
	cost, slowRests int
	since           time.Duration
}

func (w *idleWatch) isEndless(cost int) bool {
	if cost != w.cost {
		*w = idleWatch{cost: cost}
		return false
	}
	var wall syscall.Timeval // Package time knows only the bubble's clock.
	_ = syscall.Gettimeofday(&wall)
	now := time.Duration(wall.Nano())
	if w.slowRests++; w.since == 0 || now-w.since < time.Second {
		w.slowRests = 0
	}
	w.since = now
	return w.slowRests == 4
}
