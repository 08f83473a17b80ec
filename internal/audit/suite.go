package audit

import (
	"math"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/internal/virtual"
)

// usual is the script of most trials.
var usual = script{n: 4}

// suite is the audit of one operator.
type suite struct {
	operator
	run      Runner[Harness]
	t        *testing.T
	kind     sourceKind
	reported atomic.Bool
}

func newSuite[H Harness](run Runner[H], op operator) *suite {
	return &suite{operator: op, run: func(t *testing.T, body func(*testing.T, Harness)) {
		run(t, func(t *testing.T, h H) { body(t, h) })
	}}
}

// check runs each experiment as a subtest. It stops at the first breach, because one
// fault would fail most of the later ones too, under the wrong rules.
func (s *suite) check(t *testing.T) {
	t.Helper()
	normal := make([]outcome, len(sourceKinds))
	passed := s.subtest(t, "undisturbed", func() {
		if !s.known {
			s.limitIfEndless()
			s.inferHolds()
		}
		for i, kind := range sourceKinds {
			s.kind = kind
			normal[i] = s.undisturbed(usual)
		}
	})
	for _, e := range experiments {
		passed = passed && s.subtest(t, e.name, func() {
			for i, kind := range sourceKinds {
				s.kind = kind
				e.run(s, normal[i])
			}
		})
	}
}

func (s *suite) subtest(t *testing.T, name string, body func()) bool {
	return t.Run(name, func(t *testing.T) {
		s.t = t
		defer func() {
			if t.Failed() && !s.reported.Load() {
				tidy.broken(t, "it leaves a goroutine or a timer behind, as shown above")
			}
		}()
		body()
	})
}

// try runs one trial. The situation completes a sentence such as "with a timed source, …".
func (s *suite) try(situation string, body func(*trial)) {
	s.run(s.t, func(t *testing.T, h Harness) {
		body(&trial{
			Harness: h, operator: s.operator, t: t, clock: sched.From(h.Context()).(*virtual.Scheduler),
			kind: s.kind, situation: situation, reported: &s.reported,
		})
	})
}

// broken reports a breach that shows only when trials are compared.
func (s *suite) broken(r rule, situation, format string, args ...any) {
	r.broken(&trial{t: s.t, kind: s.kind, situation: situation, reported: &s.reported}, format, args...)
}

func (s *suite) undisturbed(sc script) (o outcome) {
	s.try("left undisturbed", func(tr *trial) {
		o = tr.subscribe(tr.audited(sc)).finish()
		if fault.IsPanic(o.err) {
			tr.Errorf("the operator panics: %v", o.err)
		}
	})
	return o
}

// limitIfEndless has an operator that outlives its source, as one that polls does,
// drained after a few values or ticks.
func (s *suite) limitIfEndless() {
	s.kind = timed
	if !s.undisturbed(usual).drained {
		return
	}
	endless := s.apply
	s.apply = func(tools Tools, src Stream) Stream {
		in := endless(tools, src)
		return engine.New(func(scope *engine.Scope, out engine.Sink[int]) {
			up, left := scope.Child(), 3*usual.n
			up.NewTimer(up.Drain).Set(12 * tick)
			in.Attach(up, func(v int) {
				out.Next(v)
				left--
				if left == 0 {
					up.Drain()
				}
			}, out.End)
		})
	}
}

// inferHolds makes an unknown operator answer for every value, if it passes on a burst
// and a trickle unchanged, by the end or without one. An operator that gives nothing
// until its source completes, as a sort does, may discard its values on an error.
func (s *suite) inferHolds() {
	const burst = 200
	run := func(kind sourceKind, n int, endless bool) (sorted []int) {
		s.kind = kind
		s.try("left undisturbed", func(tr *trial) {
			c := tr.subscribe(tr.bare(script{n: n, endless: endless}))
			defer c.dismiss()
			sorted = c.settle().sorted()
		})
		return sorted
	}
	isAll := func(got []int, n int) bool {
		return len(got) == n && got[0] == 1 && got[n-1] == n && len(slices.Compact(got)) == n
	}
	keepsAll := func(endless bool) bool {
		return isAll(run(synchronous, burst, endless), burst) && isAll(run(timed, usual.n, endless), usual.n)
	}
	if len(run(synchronous, burst, true)) > 0 && (keepsAll(false) || keepsAll(true)) {
		s.Holds = math.MaxInt
	}
}
