package audit

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/virtual"
)

// An experiment disturbs the operator on one kind of source. normal is its undisturbed run.
var experiments = []struct {
	name string
	run  func(s *suite, normal outcome)
}{
	{"subscribed again", (*suite).subscribeAgain},
	{"cancelled at every instant", (*suite).cancelAtEveryInstant},
	{"cancelled from every value", (*suite).cancelFromEveryValue},
	{"paused at every instant", (*suite).pauseAtEveryInstant},
	{"flooded", (*suite).flood},
	{"drained at every instant", (*suite).drainAtEveryInstant},
	{"source fails at every step", (*suite).failAtEveryStep},
	{"panic in every callback", (*suite).panicInEveryCallback},
}

// mostTrials limits how many instants, values or callbacks an experiment tries in a row.
const mostTrials = 128

// instants returns every half tick before the end, and for a slower operator a time
// between each two later events.
func (o outcome) instants() (all []time.Duration) {
	for at := time.Duration(0); at < o.endAt && len(all) < mostTrials; at += tick / 2 {
		all = append(all, at)
	}
	previous := mostTrials * tick / 2
	for _, at := range append(slices.Clone(o.times), o.endAt) {
		if at > previous && len(all) < 2*mostTrials {
			all, previous = append(all, previous+(at-previous)/2), at
		}
	}
	return all
}

func (s *suite) subscribeAgain(normal outcome) {
	var first, second, later, fresh outcome
	var laterAt time.Duration
	s.try("subscribed to twice at once, and again later", func(tr *trial) {
		src := tr.bare(usual)
		tr.Advance(0)
		if tr.subscriptions.Load() > 0 {
			cold.broken(tr, "it subscribes to its source when it is built")
		}
		a, b := tr.subscribe(src), tr.subscribe(src)
		a.onEnd, b.onEnd = func() {}, func() {} // The work of one may outlast the other.
		if tr.calls.Load() > 0 {
			cold.broken(tr, "user code ran while building or subscribing")
		}
		first, second = a.finish(), b.finish()
		tr.checkIdle()
		laterAt = tr.Elapsed()
		later = tr.subscribe(src).finish()
	})
	s.try("subscribed to more than once", func(tr *trial) {
		tr.Advance(laterAt)
		fresh = tr.subscribe(tr.bare(usual)).finish()
	})
	for _, pair := range [][2]outcome{{first, normal}, {second, normal}, {later, fresh}} {
		got, want := pair[0], pair[1]
		if !slices.Equal(got.sorted(), want.sorted()) || !slices.Equal(got.times, want.times) && s.isPunctual(normal) {
			s.broken(cold, "subscribed to more than once", "one subscription got %v, and a lone one %v; keep state inside Process's start", got, want)
		}
	}
	if s.known && (!slices.Equal(first.values, second.values) || !slices.Equal(later.values, fresh.values)) {
		s.broken(cold, "subscribed to more than once", "the order differs: %v and %v, %v and %v", first, second, later, fresh)
	}
}

// isPunctual reports whether the operator's times are the same in every lone run, and
// owe nothing to the scheduler's jitter.
func (s *suite) isPunctual(normal outcome) bool {
	punctual := true
	for i := 0; i < 16 && punctual; i++ {
		s.try("left undisturbed", func(tr *trial) {
			times := tr.subscribe(tr.bare(usual)).finish().times
			punctual = slices.Equal(times, normal.times) && tr.clock.Rand() == virtual.New(0).Rand()
		})
	}
	return punctual
}

func (s *suite) cancelAtEveryInstant(normal outcome) {
	grace := tick // The source with a goroutine takes that long to leave.
	if !s.known {
		grace += tick
	}
	for _, at := range normal.instants() {
		s.try(fmt.Sprint("cancelled at ", at), func(tr *trial) {
			c := tr.subscribe(tr.audited(usual))
			tr.Advance(at)
			before := c.soFar()
			c.sub.Cancel()
			got := c.settle()
			// A stream that was only waiting for its goroutines keeps its own end.
			wasEnding := before.ended || len(before.values) == len(normal.values) && (!tr.known || at+grace >= normal.endAt)
			switch {
			case !got.ended || got.endAt > at+grace:
				tidy.broken(tr, "it is still running %v after the cancellation; whatever blocks must heed its context", grace)
			case !wasEnding && !errors.Is(got.err, context.Canceled):
				tidy.broken(tr, "it ended with %v, and not with the cancellation", got.err)
			default:
				tr.checkCutAt(len(before.values), got, normal)
			}
		})
	}
}

func (s *suite) cancelFromEveryValue(normal outcome) {
	for n := 1; n <= min(len(normal.values), mostTrials); n++ {
		s.try(fmt.Sprint("cancelled by the consumer of value number ", n), func(tr *trial) {
			c := tr.subscribe(tr.audited(usual))
			c.onValue = func(count int) {
				if count == n {
					c.sub.Cancel()
				}
			}
			got := c.settle()
			if !errors.Is(got.err, context.Canceled) {
				tidy.broken(tr, "it gave %v, and did not end with the cancellation", got)
			}
			tr.checkCutAt(n, got, normal)
		})
	}
}

// checkCutAt checks that a cancelled run had the first n values of a normal one.
func (tr *trial) checkCutAt(n int, got, normal outcome) {
	if len(got.values) != n || tr.known && !slices.Equal(got.values, normal.values[:n]) {
		tidy.broken(tr, "it gave %v, where %d values had come before the cancellation", got, n)
	}
}

func (s *suite) pauseAtEveryInstant(normal outcome) {
	for _, at := range append(normal.instants(), -1, normal.endAt) {
		s.try(fmt.Sprint("paused at ", max(at, 0)), func(tr *trial) {
			if !tr.known {
				tr.Holds = 0 // It may be meant to drop values for a slow consumer.
			}
			c := tr.subscribe(tr.audited(usual))
			if at >= 0 { // Otherwise the pause comes before the subscription's first job.
				tr.Advance(at)
			}
			c.setPaused(true)
			before := c.soFar()
			tr.wait(100*tick, maxSteps/50, c.hasEnded)
			if len(c.soFar().values) > len(before.values) {
				bounded.broken(tr, "a value came while the consumer was paused")
			}
			c.setPaused(false)
			got := c.finish()
			if tr.known && (got.err == nil) != (normal.err == nil) || !tr.Timed && !slices.Equal(got.values, normal.values) {
				lossless.broken(tr, "it gave %v, and without the pause %v", got, normal)
			}
		})
	}
}

// flood offers far more values than any stage should hold.
func (s *suite) flood(outcome) {
	switch {
	case s.kind.name != synchronous.name:
	case s.known:
		s.floodKnown()
	default:
		s.kind = fast
		s.floodUnknown("for a paused consumer", 0)
		s.floodUnknown("for a consumer that pauses after one value", 1)
		s.floodUnknown("for a ready consumer", -1)
	}
}

const floodSize = 20_000

func (s *suite) floodKnown() {
	s.try("for a paused consumer", func(tr *trial) {
		c := tr.subscribe(tr.bare(script{n: floodSize}))
		defer c.dismiss()
		c.setPaused(true)
		tr.Advance(1000 * tick)
		if held := tr.taken.Load() - tr.dropped.Load(); held > 1100 {
			bounded.broken(tr, "it took %d values", held)
		}
	})
}

// floodUnknown cannot see what an operator drops or folds, so it counts what comes out
// after the last value has gone in. That backlog is a breach if it grew while the consumer
// was paused, or if it leaves bit by bit. One that leaves in a lump is a window.
func (s *suite) floodUnknown(situation string, pauseAfter int) {
	s.try(situation, func(tr *trial) {
		c := tr.subscribe(tr.bare(script{n: floodSize}))
		defer c.dismiss()
		var takenBeforePause atomic.Int64
		takenBeforePause.Store(floodSize)
		c.onValue = func(count int) {
			if count == pauseAfter {
				takenBeforePause.Store(tr.taken.Load())
				c.setPaused(true)
			}
		}
		c.onValue(0)
		tr.wait(1000*tick, maxSteps/50, c.hasEnded)
		if tr.taken.Load() < floodSize {
			return
		}
		ignoredPause := takenBeforePause.Load() < floodSize/2
		c.setPaused(false)
		backlog := slices.Clone(c.settle().times[tr.deliveredByThen.Load():])
		if held := len(backlog); held > floodSize/2 && (ignoredPause || len(slices.Compact(backlog)) >= 100) {
			bounded.broken(tr, "it held %d values; pause the source, as Stage.SetPaused does, before a queue grows so long", held)
		}
	})
}

func (s *suite) drainAtEveryInstant(normal outcome) {
	for _, at := range append(normal.instants(), normal.endAt) {
		s.try(fmt.Sprint("drained at ", at), func(tr *trial) {
			var c *consumer
			// Set first, so that it goes before the other events of that instant.
			drain := tr.clock.AfterFunc(at, func() { c.sub.Drain(engine.Finite, 0, nil) })
			c = tr.subscribe(tr.audited(usual))
			c.onEnd = func() {
				drain.Stop()
				tr.checkIdle()
			}
			got := c.finish()
			if tr.known && (got.err != nil && normal.err == nil || got.endAt > normal.endAt+3*tick) {
				lossless.broken(tr, "it ended at %v with %v", got.endAt, got.err)
			}
		})
	}
}

func (s *suite) failAtEveryStep(outcome) {
	for n := range usual.n + 1 {
		var got outcome
		var ignored bool
		situation := fmt.Sprintf("which fails after %d values", n)
		s.try(situation, func(tr *trial) {
			got = tr.subscribe(tr.audited(script{n: n, err: ErrSource})).finish()
			if tr.known && (!tr.Shields || got.err != nil) && !errors.Is(got.err, ErrSource) {
				lossless.broken(tr, "it ended with %v, and not with its source's error", got.err)
			}
			ignored = !tr.known && got.err == nil && !got.drained && tr.sourceFailed.Load() && tr.subscriptions.Load() == 1
		})
		// An unknown operator may retry or fall back, but a failure must make some difference.
		// One that has had enough may hear of it late, so only a source with no values counts.
		if ignored && n == 0 && slices.Equal(got.values, s.undisturbed(script{}).values) {
			s.broken(lossless, situation, "it swallows its source's error, and completes as if the source had")
		}
	}
}

func (s *suite) panicInEveryCallback(normal outcome) {
	crashes := []struct {
		name string
		now  func()
	}{{"a panic", func() { panic(errors.ErrUnsupported) }}, {"runtime.Goexit", runtime.Goexit}}
	for fatal := int64(1); fatal <= min(normal.calls, mostTrials); fatal++ {
		for _, crash := range crashes {
			s.try(fmt.Sprintf("and %s in callback number %d of the pipeline", crash.name, fatal), func(tr *trial) {
				tr.onCall = func(n int64) {
					if n == fatal {
						crash.now()
					}
				}
				got := tr.subscribe(tr.audited(usual)).finish()
				if got.calls >= fatal && !fault.IsPanic(got.err) {
					panics.broken(tr, "it hid the panic, and gave %v", got)
				}
			})
		}
	}
}
