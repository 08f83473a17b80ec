package engine

// Inlet is a source that accepts values on other goroutines, so it may have some
// that the queue has not yet seen.
type Inlet interface {
	Stopper
	// Mark notes what the inlet has accepted by now. If seal is set, it passes on nothing
	// after that, not even an end. It calls changed when an unknown backlog may be known.
	Mark(seal bool, changed func()) Backlog
}

// Backlog returns a number that falls as an inlet passes on what it had accepted at
// its mark, and is 0 once it has.
type Backlog func() (left int64, known bool)

// Cut calls f, while s lasts, once the inlets under s have passed on what they
// have accepted by now: at once, if there are none. That keeps a signal from
// overtaking the values that were sent before it. Cut waits for a consumer that has
// paused s, but not for a stage under s that is busy, since that may never end.
func (s *Scope) Cut(f func()) { s.catchUp(true, f) }

// CatchUp is Cut that lets the inlets go on. waiting stops once they have caught up, or s has stopped.
func (s *Scope) CatchUp() (waiting *Scope, hasInlets bool) {
	waiting = s.Child()
	return waiting, s.catchUp(false, waiting.Stop)
}

// Inlets returns those under s.
func (s *Scope) Inlets() []Inlet {
	var found survey
	found.add(s)
	return found.inlets
}

func (s *Scope) catchUp(seal bool, f func()) (hasInlets bool) {
	var found survey
	found.add(s)
	if len(found.inlets) == 0 {
		f()
		return false
	}
	c := &cut{scope: s.Child(), done: f, patience: longStream + found.scopes}
	c.pump.Init(c.scope, c.check)
	for _, inlet := range found.inlets {
		c.backlogs = append(c.backlogs, inlet.Mark(seal, func() { c.scope.Post(c.pump.Wake) }))
	}
	c.pump.Wake()
	return true
}

// survey is what lies under a scope, but for its signals.
type survey struct {
	inlets []Inlet
	scopes int
}

func (v *survey) add(s *Scope) {
	v.scopes++
	for member := range s.owned.All() {
		switch m := member.(type) {
		case Inlet:
			v.inlets = append(v.inlets, m)
		case *Scope:
			if m.reach != Nearby {
				v.add(m)
			}
		}
	}
}

// longStream is how many turns a synchronous inner stream gets before its stage counts as
// busy. One that has no end never lets the queue rest, and nothing else tells it from one
// that has.
const longStream = 256

// cut waits until the backlogs are gone, or are stuck: the consumer is ready, and the queue
// has nothing left to do that could move them.
type cut struct {
	scope    *Scope
	backlogs []Backlog
	done     func()
	pump     Pump

	left     int64
	queued   bool // as a job, behind whatever may move the backlogs
	turns    int  // since left changed
	patience int  // longStream, and a turn for each stage to resume the one before it
}

// check is called when a backlog may have become known, or the consumer has resumed.
func (c *cut) check() {
	if !c.queued {
		c.decide(false)
	}
}

func (c *cut) run() {
	u := c.scope.sub
	c.queued = false
	u.cuts--
	if !c.scope.stopped {
		u.current = c.scope
		c.turns++
		c.decide(u.jobs.Len() == u.cuts && c.scope.Ready())
	}
}

func (c *cut) decide(atRest bool) {
	var left int64
	for _, backlog := range c.backlogs {
		n, known := backlog()
		if !known {
			return
		}
		left += n
	}
	moved := left != c.left
	if moved {
		c.left, c.turns = left, 0
	}
	switch u := c.scope.sub; {
	case left == 0 || atRest && !moved || c.turns > c.patience:
		c.scope.Stop()
		c.done()
	case c.scope.Ready():
		c.queued, u.gaveWay = true, true
		u.cuts++
		u.jobs.Push(c)
	default:
		c.pump.Suspend()
	}
}
