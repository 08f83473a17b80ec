package engine

// Inlet is a source that accepts values on other goroutines, so it may have some
// that the queue has not yet seen.
type Inlet interface {
	Stopper
	// Seal has the inlet pass on what it has accepted, and then nothing, not even an
	// end. It calls changed when its backlog has become known.
	Seal(changed func())
	// Backlog counts the values that a sealed inlet has yet to pass on.
	Backlog() (values int, known bool)
}

// Cut calls f, while s lasts, once the inlets under s have passed on what they
// have accepted by now: at once, if there are none. That keeps a signal from
// overtaking the values that were sent before it. Cut waits for a consumer that has
// paused s, but not for a stage under s that is full.
func (s *Scope) Cut(f func()) {
	c := &cut{scope: s, done: f, inlets: s.inlets(nil)}
	c.pump.Init(s, c.check)
	for _, inlet := range c.inlets {
		inlet.Seal(func() { s.Post(c.pump.Wake) })
	}
	c.pump.Wake()
}

// Flush calls reply on the queue, behind the jobs that its inlets have queued and
// those that they lead to. It tells whether there are any inlets. Any goroutine may call it.
func (u *Subscription) Flush(reply func(hasInlets bool)) {
	u.send(jobFunc(func() {
		hasInlets := u.root.stopped || len(u.root.inlets(nil)) > 0
		u.jobs.Push(jobFunc(func() { reply(hasInlets) }))
	}))
}

func (s *Scope) inlets(found []Inlet) []Inlet {
	for member := range s.owned.All() {
		switch m := member.(type) {
		case Inlet:
			found = append(found, m)
		case *Scope:
			if m.shield != Finite {
				found = m.inlets(found)
			}
		}
	}
	return found
}

// cutPatience is how many rounds of the queue a backlog may stand still while the
// consumer is ready. Each stage that paused it needs one round to resume it.
const cutPatience = 8

type cut struct {
	scope    *Scope
	inlets   []Inlet
	done     func() // nil once called
	pump     Pump
	backlog  int
	standing int // rounds since the backlog changed
}

func (c *cut) check() {
	backlog := 0
	for _, inlet := range c.inlets {
		values, known := inlet.Backlog()
		if !known {
			return
		}
		backlog += values
	}
	if backlog != c.backlog {
		c.backlog, c.standing = backlog, 0
	}
	if backlog > 0 && c.standing < cutPatience {
		c.standing++
		c.pump.Suspend()
	} else if done := c.done; done != nil {
		c.done = nil
		done()
	}
}
