package engine

// Signal starts src where nothing pauses or drains it, and stops it at its first
// value or its end. fired then gets the error, if it was one. It returns the scope of src.
func (src Source[T]) Signal(s *Scope, fired func(error)) *Scope {
	child := s.Decoupled().Shielded()
	child.isSignal = true
	if !child.stopped {
		child.place.Remove()
		s.owned.PushFront(&child.place) // where signal finds it
	}
	src.Attach(child, func(T) {
		child.Stop()
		fired(nil)
	}, fired)
	return child
}

// HasSignal reports whether a stage downstream of s waits for a Signal.
func (s *Scope) HasSignal() bool {
	for s != nil && s.signal() == nil {
		s = s.parent
	}
	return s != nil
}

// CheckSignals has the signals downstream of s act on what has happened by now: a timer
// that is due, a closed channel or a published value. It then calls done on the queue,
// even if s has stopped. Any goroutine may call it.
func (s *Scope) CheckSignals(done func()) {
	s.sub.send(jobFunc(func() { s.checkSignals(done) }))
}

func (s *Scope) checkSignals(done func()) {
	for ; s != nil; s = s.parent {
		signal := s.signal()
		if signal == nil {
			continue
		}
		for _, t := range signal.timers(nil) {
			t.run()
		}
		waiting, _ := signal.CatchUp()
		waiting.OnStop(s.sub.Waker(func() { s.parent.checkSignals(done) }))
		return
	}
	done()
}

// signal returns the scope of the Signal that was started in s, while it runs.
func (s *Scope) signal() *Scope {
	if !s.owned.Empty() {
		if first, ok := s.owned.Front().(*Scope); ok && first.isSignal {
			return first
		}
	}
	return nil
}

func (s *Scope) timers(found []*Timer) []*Timer {
	for member := range s.owned.All() {
		switch m := member.(type) {
		case *Timer:
			found = append(found, m)
		case *Scope:
			found = m.timers(found)
		}
	}
	return found
}
