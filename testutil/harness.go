// Package testutil runs pipelines on a virtual clock, so that a test of an hour's
// backoff takes microseconds, and gives the same result every time.
//
// [Run] provides a [Harness]. [Cold] and [Hot] make scripted sources and [Record]
// records a stream; [Marbles] and [Recorder.Expect] do the same from diagrams. [Explore]
// looks for bugs that depend on the order of simultaneous events, and [CheckOperator]
// puts an operator of your own through the contract.
package testutil

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/virtual"
)

// Harness is the virtual clock of one test.
type Harness struct {
	t      *testing.T
	clock  *virtual.Scheduler
	halted chan struct{} // closed when the clock takes no more steps

	mu    sync.Mutex
	clues []func() string // what each source and recorder is waiting for, or ""
}

// Run runs body on virtual time, in a [testing/synctest] bubble. The library's timers and
// goroutines go one at a time, in order of due time and then of creation, and each runs
// until it blocks before the next starts. [time.Sleep], [time.Now] and
// [context.WithTimeout] share the clock, and jitter is the same on every run.
//
// Time moves in [Harness.Advance], and by itself whenever body blocks. When body
// returns, the harness's context is cancelled, and a goroutine or a timer that is
// left fails the test. So does a body that can never finish.
//
// Real sockets hang a bubble, and so does a goroutine that waits on a mutex while
// its holder waits on the clock. In place of synctest.Wait, call Advance(0).
func Run(t *testing.T, body func(t *testing.T, h *Harness)) {
	t.Helper()
	check.NotNil("testutil.Run", "body", body != nil)
	run(t, 0, body)
}

// Explore is [Run] once for each seed from 1 to seeds, with the events of each
// instant in a shuffled order, and with other jitter. Each seed is a subtest.
// Explore stops at the first that fails, and prints how to run it alone.
func Explore(t *testing.T, seeds int, body func(t *testing.T, h *Harness)) {
	t.Helper()
	check.AtLeast("testutil.Explore", "seeds", seeds, 1)
	check.NotNil("testutil.Explore", "body", body != nil)
	for seed := 1; seed <= seeds; seed++ {
		name := ""
		if !t.Run(fmt.Sprintf("seed=%d", seed), func(t *testing.T) {
			name = t.Name()
			run(t, uint64(seed), body)
		}) {
			t.Fatalf("seed %d failed; run it alone with: go test -run '%s'", seed, runPattern(name))
		}
	}
}

// Context returns the context that puts a subscription or a call on this clock.
// Contexts derived from it do so too.
func (h *Harness) Context() context.Context { return h.clock.Context() }

// Advance runs all that is due up to and at now+d. Advance(0) runs all that is due now.
func (h *Harness) Advance(d time.Duration) {
	check.AtLeast("Harness.Advance", "d", d, 0)
	select {
	case <-h.clock.After(d):
	case <-h.halted:
		runtime.Goexit()
	}
}

// Elapsed returns the virtual time since the test began.
func (h *Harness) Elapsed() time.Duration { return h.clock.Elapsed() }

func run(t *testing.T, seed uint64, body func(*testing.T, *Harness)) {
	t.Helper()
	var bubble string
	explained := false
	// synctest reports leftover goroutines by a panic, which would end every
	// other test in the binary too.
	defer func() {
		value := recover()
		if value == nil {
			return
		}
		if !strings.HasPrefix(fmt.Sprint(value), "deadlock:") {
			panic(value)
		}
		if !explained {
			t.Errorf("testutil: goroutines are still running after the test:\n%s", goroutines(bubble))
		}
		t.FailNow()
	}()
	synctest.Test(t, func(t *testing.T) {
		bubble = currentBubble()
		h := &Harness{t: t, clock: virtual.New(seed), halted: make(chan struct{})}
		go func() {
			defer close(h.halted)
			if err := h.clock.Drive(); err != nil {
				explained = true
				t.Errorf("testutil: the test can never finish: %v.\n%s", err, h.diagnosis(bubble))
			}
		}()
		h.host(body)
	})
}

// host runs body on a goroutine of its own, so that the test can end, and with
// it the bubble's time, even if body never returns.
func (h *Harness) host(body func(*testing.T, *Harness)) {
	defer h.clock.Cancel()
	h.t.Cleanup(h.halt) // First in, so the body's own cleanups still have a clock.
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		defer func() {
			if value := recover(); value != nil {
				h.t.Errorf("panic: %v\n%s", value, debug.Stack())
			}
		}()
		body(h.t, h)
	}()
	select {
	case <-returned:
		h.clock.Cancel()
		h.settle()
	case <-h.halted:
	}
}

func (h *Harness) settle() bool {
	select {
	case <-h.clock.After(0):
		return true
	case <-h.halted:
		return false
	}
}

func (h *Harness) halt() {
	if h.settle() {
		if timers := h.clock.Timers(); len(timers) > 0 {
			h.t.Errorf("testutil: %s after the test ended at %v", describeTimers(timers), h.Elapsed())
		}
	}
	h.clock.Stop()
	<-h.halted
}
