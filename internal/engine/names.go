package engine

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/internal/sched"
)

// maxEndedStages is how many stages that have ended are kept upstream of another.
// Names that are made at run time, as for groups, could otherwise pile up.
const maxEndedStages = 64

// names has the named stages of a subscription, as a tree whose root is the consumer.
// The queue changes it, and any goroutine may read it, even while the queue is stuck.
type names struct {
	mu   sync.Mutex
	root stage
}

// stage is a name at one place in a pipeline, over all its subscriptions. Or else it
// stands for a part of the pipeline that has a queue of its own.
type stage struct {
	key     stageKey
	values  atomic.Int64
	lastAt  atomic.Int64
	passing atomic.Bool // a value is on its way downstream

	// Guarded by the lock of names.
	runs       fifo.List[*stageRun]
	waits      fifo.List[int64] // when each closed scope before it began to wait for its goroutines
	downstream *stage
	upstream   fifo.List[*stage]
	byKey      map[stageKey]*stage
	place      fifo.Link[*stage]
}

type stageKey struct {
	name string
	part *Subscription
}

// stageRun is one subscription to a stage.
type stageRun struct {
	stage *stage
	scope *Scope
	place fifo.Link[*stageRun]
	tie   Tie
}

// Named returns src with a name, under which Describe shows what passes there.
func Named[T any](src Source[T], name string) Source[T] {
	return New(func(s *Scope, out Sink[T]) {
		s.Clock() // From now on, its gates note when they close.
		up := s.Child()
		st := up.enter(stageKey{name: name})
		up.stopwatch().stage = st
		src.Attach(up, func(v T) {
			st.lastAt.Store(int64(sched.Now()))
			st.values.Add(1)
			st.passing.Store(true)
			out.Next(v)
			st.passing.Store(false)
		}, out.End)
	})
}

// Include has Describe show the stages of part, which feeds s from another queue.
func (s *Scope) Include(part *Subscription) { s.enter(stageKey{part: part}) }

// enter notes that a stage runs in s.
func (s *Scope) enter(key stageKey) *stage {
	n, downstream := s.sub.names.Load(), s.nextStage()
	if n == nil {
		n = new(names)
		s.sub.names.Store(n)
		s.sub.sched.Watch(s.sub.describeUnlessDone)
	}
	if downstream == nil {
		downstream = &n.root
	}
	n.mu.Lock()
	st := downstream.byKey[key]
	if st == nil {
		st = &stage{key: key, downstream: downstream}
		st.place.Value = st
		if downstream.byKey == nil {
			downstream.byKey = map[stageKey]*stage{}
		}
		downstream.byKey[key] = st
		downstream.upstream.Push(&st.place)
	}
	run := &stageRun{stage: st, scope: s}
	run.place.Value = run
	st.runs.Push(&run.place)
	n.mu.Unlock()
	s.Own(&run.tie, run)
	return st
}

// nextStage returns the first named stage downstream of s, or nil.
func (s *Scope) nextStage() *stage {
	if !s.sub.timed {
		return nil
	}
	for ; s != nil; s = s.parent {
		if s.watch != nil && s.watch.stage != nil {
			return s.watch.stage
		}
	}
	return nil
}

func (r *stageRun) Stop() {
	s := r.scope
	n, st := s.sub.names.Load(), r.stage
	if st.key.part == nil {
		s.Stop() // Its other members go first, so that their goroutines are counted.
		if s.Busy() {
			s.Close(func() {})
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	r.place.Remove()
	if st.runs.Empty() && (st.key.part != nil || len(st.downstream.byKey) > maxEndedStages) {
		st.place.Remove()
		delete(st.downstream.byKey, st.key)
	}
}

// beginWait tells the next named stage that s, which is closed, waits for a goroutine.
func (s *Scope) beginWait() {
	st := s.nextStage()
	if st == nil || s.stopwatch().wait.Linked() {
		return
	}
	n := s.sub.names.Load()
	n.mu.Lock()
	defer n.mu.Unlock()
	s.watch.wait.Value = int64(sched.Now())
	st.waits.Push(&s.watch.wait)
}

func (s *Scope) endWait() {
	if n := s.sub.names.Load(); n != nil && s.watch != nil {
		n.mu.Lock()
		defer n.mu.Unlock()
		s.watch.wait.Remove()
	}
}

// Describe returns a line for each named stage, from the sources to the consumer.
func (u *Subscription) Describe() string {
	var d description
	d.addAll(u)
	return strings.Join(append(d.lines, ""), "\n")
}

// describeUnlessDone is Describe while some named stage is running.
func (u *Subscription) describeUnlessDone() string {
	if text := u.Describe(); strings.Count(text, "\n") > strings.Count(text, "; ended\n") {
		return text
	}
	return ""
}

// maxStagesInError keeps an error short, however many groups have names.
const maxStagesInError = 12

// Whereabouts returns what an error that arises in s should add about the named
// stages: those upstream of it, and the next one downstream. It is "" if there are none.
func (s *Scope) Whereabouts() string {
	n := s.sub.names.Load()
	if n == nil {
		return ""
	}
	var d description
	for _, st := range s.topStages(nil) {
		d.add(n, st)
	}
	text := ""
	if next := s.nextStage(); next != nil {
		text = fmt.Sprintf(" before %q", next.key.name)
	}
	if len(d.lines) > 0 {
		text += " [" + strings.Join(d.lines[max(len(d.lines)-maxStagesInError, 0):], " | ") + "]"
	}
	return text
}

func (s *Scope) topStages(found []*stage) []*stage {
	for member := range s.owned.All() {
		switch m := member.(type) {
		case *stageRun:
			found = append(found, m.stage)
		case *Scope:
			found = m.topStages(found)
		}
	}
	return found
}

type description struct {
	lines []string
	seen  map[*stage]bool
}

func (d *description) addAll(u *Subscription) {
	if n := u.names.Load(); n != nil {
		d.add(n, &n.root)
	}
}

// add describes the stages upstream of st, and then st.
func (d *description) add(n *names, st *stage) {
	if d.seen[st] {
		return
	}
	if d.seen == nil {
		d.seen = map[*stage]bool{}
	}
	d.seen[st] = true
	n.mu.Lock()
	upstream, state := slices.Collect(st.upstream.All()), st.state()
	n.mu.Unlock()
	for _, earlier := range upstream {
		d.add(n, earlier)
	}
	if st.key.part != nil {
		d.addAll(st.key.part)
	} else if st != &n.root {
		d.lines = append(d.lines, fmt.Sprintf("%s: %s; %s", printable(st.key.name), st.count(), state))
	}
}

func (st *stage) count() string {
	switch n := st.values.Load(); n {
	case 0:
		return "0 values"
	case 1:
		return fmt.Sprintf("1 value, %v ago", age(st.lastAt.Load()))
	default:
		return fmt.Sprintf("%d values, the last %v ago", n, age(st.lastAt.Load()))
	}
}

func (st *stage) state() string {
	var longest time.Duration
	runs, paused := 0, 0
	for run := range st.runs.All() {
		runs++
		if since, ok := run.scope.gate.closedSince(); ok {
			paused++
			longest = max(longest, age(since))
		}
	}
	switch {
	case runs > 0 && st.passing.Load():
		return fmt.Sprintf("paused for %v, until a callback after it returns", age(st.lastAt.Load()))
	case paused == 0 && !st.waits.Empty():
		return fmt.Sprintf("waits for a goroutine that was told to stop %v ago", age(st.waits.Front()))
	case runs == 0:
		return "ended"
	case paused == 0:
		return "ready for more"
	case paused < runs:
		return fmt.Sprintf("%d of its %d subscriptions paused for up to %v", paused, runs, longest)
	}
	return fmt.Sprintf("paused for %v", longest)
}

func age(at int64) time.Duration { return (sched.Now() - time.Duration(at)).Round(time.Millisecond) }

// printable keeps a name on its line.
func printable(name string) string {
	quoted := strconv.Quote(name)
	if quoted[1:len(quoted)-1] == name {
		return name
	}
	return quoted
}
