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

// CatchUp is Cut that lets the inlets go on, and reports whether there are any.
func (s *Scope) CatchUp(f func()) (hasInlets bool) { return s.catchUp(false, f) }

func (s *Scope) catchUp(seal bool, f func()) (hasInlets bool) {
	inlets := s.inlets(nil)
	if len(inlets) == 0 {
		f()
		return false
	}
	c := &cut{scope: s.Child(), done: f}
	c.pump.Init(c.scope, c.check)
	for _, inlet := range inlets {
		c.backlogs = append(c.backlogs, inlet.Mark(seal, func() { c.scope.Post(c.pump.Wake) }))
	}
	c.pump.Wake()
	return true
}

func (s *Scope) inlets(found []Inlet) []Inlet {
	for member := range s.owned.All() {
		switch m := member.(type) {
		case Inlet:
			found = append(found, m)
		case *Scope:
			if m.reach != Nearby {
				found = m.inlets(found)
			}
		}
	}
	return found
}

// A backlog may stand still for so many rounds of the queue. Each stage that has paused
// it needs a round to resume it. While the consumer is what keeps a stage busy, as behind
// Flatten, each value takes a round too.
const (
	maxIdleRounds = 8
	maxRounds     = 256
)

type cut struct {
	scope    *Scope
	backlogs []Backlog
	done     func()
	pump     Pump

	left               int64
	rounds, idleRounds int // since left changed
}

func (c *cut) check() {
	var left int64
	for _, backlog := range c.backlogs {
		n, known := backlog()
		if !known {
			return
		}
		left += n
	}
	c.rounds++
	c.idleRounds++
	if left != c.left {
		c.left, c.rounds, c.idleRounds = left, 0, 0
	} else if !c.scope.Ready() {
		c.idleRounds = 0
	}
	if left > 0 && c.rounds < maxRounds && c.idleRounds < maxIdleRounds {
		c.pump.Suspend()
		return
	}
	c.scope.Stop()
	c.done()
}
