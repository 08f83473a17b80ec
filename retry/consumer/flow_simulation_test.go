package consumer_test

import (
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/flow"
)

// TestFlowSimulation is TestSimulation with a random chain of stages in the place of Consume.
// It checks the rules of docs/flows.md.
func TestFlowSimulation(t *testing.T) {
	simulate(t, func(w *world) {
		w.killer = false
		w.chain = drawChain(w)
	})
}

// part is a value that descends from one message. A value in the flow is one part, or after
// a Gather several.
type part struct{ message, path string }

type parts = []part

// step is one stage of a chain. What it does to a part depends only on the two.
type step struct {
	kind          string
	workers, size int
	maxWait       time.Duration
	rekeys        bool
	tenants       bool

	number  int
	grouped bool // its values may have several parts
	ordered bool // they still have their messages' keys
}

func (s step) isHandler() bool { return s.kind == "Each" || s.kind == "EachBatch" }

func (s step) draw(p part, n uint32) uint32 {
	return crc32.ChecksumIEEE(fmt.Append(nil, s.number, p, n)) / 7 % n
}

func (s step) isPoison(p part) bool { return s.draw(p, 23) == 0 }

// made returns what the stage makes of a part that is no poison to it.
func (s step) made(p part) (made parts) {
	switch {
	case s.kind == "Filter" && s.draw(p, 3) == 0:
		return nil
	case s.kind != "FlatMap" || s.grouped:
		return parts{p}
	}
	for i := range s.draw(p, 5) {
		made = append(made, part{p.message, fmt.Sprint(p.path, i)})
	}
	return made
}

type visit struct {
	step int
	part
}

// chain is a flow's stages, and what has happened in them. The world's lock guards it.
type chain struct {
	steps   []step
	gathers bool
	passed  map[visit]bool
	failed  map[visit]uint32
	running map[visit]*process
}

func drawChain(w *world) *chain {
	r, c := w.rand, &chain{passed: map[visit]bool{}, failed: map[visit]uint32{}, running: map[visit]*process{}}
	grouped, ordered, handled := false, true, false
	for last := r.IntN(6); len(c.steps) <= last; {
		s := drawStep(r, len(c.steps) == last)
		regroups := s.kind == "FlatMap" || s.kind == "Gather"
		if regroups && w.parking && !handled || s.kind == "Filter" && grouped {
			continue
		}
		ordered = ordered && !s.rekeys && s.kind != "Gather"
		s.number, s.grouped, s.ordered = len(c.steps), grouped, ordered
		grouped = s.kind == "Gather" || grouped && s.kind != "FlatMap"
		handled, c.gathers = handled || s.isHandler(), c.gathers || grouped
		c.steps = append(c.steps, s)
	}
	return c
}

func drawStep(r *rand.Rand, last bool) step {
	s := step{kind: oneOf(r, "Each", "EachBatch"), workers: 1 + r.IntN(4), size: oneOf(r, 1, 3, 20), maxWait: oneOf(r, time.Millisecond, time.Second, 10*time.Second)}
	if !last {
		s.kind = oneOf(r, "Map", "TryMap", "Filter", "FlatMap", "FlatMap", "Gather", s.kind, s.kind)
	}
	s.rekeys, s.tenants = s.isHandler() && r.IntN(5) == 0, r.IntN(4) == 0
	return s
}

// reaching returns the parts of a message that should reach a stage, and whether any has
// given up before that.
func (c *chain) reaching(message string, stage int) (all parts, poisoned bool) {
	all = parts{{message: message}}
	for _, s := range c.steps[:stage] {
		var next parts
		for _, p := range all {
			if s.isPoison(p) {
				poisoned = true
			} else {
				next = append(next, s.made(p)...)
			}
		}
		all = next
	}
	return all, poisoned
}

func (w *world) flowOf(p *process, opts options, policy func() retry.Policy) observable.Observable[struct{}] {
	f := flow.Map(flow.From(w.broker.Source(), flow.Options[message]{
		Key: opts.Key, DeadLetter: opts.DeadLetter, Stop: opts.Stop, MaxPending: opts.MaxPending, MaxBytes: opts.MaxBytes,
		Parking: opts.Parking, ParkAfter: opts.ParkAfter, Monitor: opts.Monitor,
	}), func(m message) parts { return parts{{message: m.Value}} })
	for _, s := range w.chain.steps {
		if s.isHandler() {
			f = w.handlerStep(f, s, p, policy)
		} else {
			f = plainStep(f, s)
		}
	}
	return observable.FromFunc(func(ctx context.Context) (struct{}, error) { return struct{}{}, f.Run(ctx) })
}

func plainStep(f flow.Flow[parts], s step) flow.Flow[parts] {
	checked := func(v parts) parts {
		if slices.ContainsFunc(v, s.isPoison) {
			panic("poison")
		}
		return v
	}
	switch s.kind {
	case "Map":
		return flow.Map(f, checked)
	case "TryMap":
		return flow.TryMap(f, func(v parts) (parts, error) {
			return v, map[bool]error{true: errService}[slices.ContainsFunc(v, s.isPoison)]
		})
	case "Filter":
		return flow.Filter(f, func(v parts) bool { return s.made(checked(v)[0]) != nil })
	case "FlatMap":
		return flow.FlatMap(f, func(v parts) (split []parts) {
			for _, p := range checked(v) {
				split = slices.AppendSeq(split, slices.Chunk(s.made(p), 1))
			}
			return split
		})
	}
	gathered := flow.Gather(f, func(v parts) string { return fmt.Sprint(s.draw(checked(v)[0], 2)) }, s.size, s.maxWait)
	return flow.Map(gathered, func(groups []parts) parts { return slices.Concat(groups...) })
}

func (w *world) handlerStep(f flow.Flow[parts], s step, p *process, policy func() retry.Policy) flow.Flow[parts] {
	stage := flow.Stage[parts]{Workers: s.workers, Monitor: &w.monitor}
	if s.rekeys {
		stage.Key = func(v parts) string { return fmt.Sprint(s.draw(v[0], 4)) }
	}
	if tenants := []retry.Policy{policy(), policy()}; s.tenants {
		stage.PolicyFor = func(v parts) retry.Policy { return tenants[s.draw(v[0], 2)] }
	}
	if s.kind == "Each" {
		return flow.Each(f, policy(), stage, func(ctx context.Context, v parts) (parts, error) { return v, w.serve(ctx, s, p, v)[0] })
	}
	return flow.EachBatch(f, policy(), stage, s.size, s.maxWait, func(ctx context.Context, batch []parts) error {
		slices.Reverse(batch)
		return w.batchError(w.serve(ctx, s, p, batch...))
	})
}

// serve is a stage's service. Each outage takes down that of one stage.
func (w *world) serve(ctx context.Context, s step, p *process, batch ...parts) retry.BatchError {
	work(ctx, w.enterStep(s, p, slices.Concat(batch...)))
	w.mu.Lock()
	defer w.mu.Unlock()
	c, failures := w.chain, retry.BatchError{}
	down := w.serviceDown && (w.serviceOutages%len(c.steps) == s.number || w.serviceOutages%3 == 0)
	for i, v := range batch {
		for _, one := range v {
			at, o := visit{s.number, one}, w.orders[one.message]
			if c.running[at] == p {
				delete(c.running, at)
			}
			switch {
			case p.crashed || down:
				failures[i], o.metOutage = errOutage, o.metOutage || down
			case s.isPoison(one):
				failures[i] = errService
			case c.failed[at]+5 < s.draw(one, 8):
				c.failed[at]++
				failures[i] = errService
			}
		}
	}
	for i, v := range batch {
		for _, one := range v {
			if len(failures) == 0 || w.namesRows && failures[i] == nil {
				c.passed[visit{s.number, one}] = true
			}
		}
	}
	return failures
}

// enterStep checks that the parts may run now, and returns how long they take.
func (w *world) enterStep(s step, p *process, all parts) (takes time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if p.crashed {
		return 0
	}
	for _, one := range all {
		o, at := w.orders[one.message], visit{s.number, one}
		for earlier := o.previous; earlier != nil && s.ordered && w.keepsOrder(); earlier = earlier.previous {
			assert.True(w.t, earlier.buried > 0 || w.hasPassed(earlier, s.number), "%v began stage %d before %s, of the same key, was through", one, s.number, earlier.value)
		}
		if other := w.chain.running[at]; other != nil && !other.crashed && !w.parking {
			assert.False(w.t, w.log || other == p, "%v runs twice at once", at)
		}
		w.chain.running[at], o.ran, takes = p, true, max(takes, o.takes)
	}
	return takes
}

// hasPassed reports whether all of a message that should reach a stage has succeeded in it.
func (w *world) hasPassed(o *order, stage int) bool {
	all, _ := w.chain.reaching(o.value, stage)
	return !slices.ContainsFunc(all, func(p part) bool { return !w.chain.passed[visit{stage, p}] })
}

func (w *world) auditFlow() {
	c := w.chain
	last := len(c.steps) - 1
	for _, value := range slices.Sorted(maps.Keys(w.orders)) {
		o := w.orders[value]
		stored, poisoned := c.reaching(value, last+1)
		mayBeBuried := o.metOutage || o.condemned || c.gathers || w.breaker && !w.knowsOutage
		assert.True(w.t, o.buried > 0 || !poisoned && w.hasPassed(o, last), "%s is lost", value)
		assert.True(w.t, o.buried == 0 || poisoned || mayBeBuried, "%s is a dead letter, and healthy", value)
		for _, p := range stored {
			assert.True(w.t, c.passed[visit{last, p}] || mayBeBuried, "%v did not go on when its sibling gave up", p)
		}
	}
}
