package engine

// Busy reports whether goroutines started under s, which has stopped, have yet to return.
func (s *Scope) Busy() bool { return s.busy > 0 }

// Close stops s, and calls f in a later job, once the goroutines of s have
// returned. f runs even if the parent has stopped too, and the subscription's end
// waits for it. A second Close replaces f.
func (s *Scope) Close(f func()) {
	s.Stop()
	s.onIdle = f
	if s.busy == 0 {
		s.hold()
		s.sub.jobs.Push(jobFunc(s.letGo))
	} else {
		s.beginWait()
	}
}

// Hold counts work that runs in another scope as one of the goroutines of s, until
// the jobs that the caller of release goes on to queue have run.
func (s *Scope) Hold() (release func()) {
	s.hold()
	letGo := func() { s.sub.jobs.Push(jobFunc(s.letGo)) }
	return func() { s.sub.jobs.Push(jobFunc(letGo)) }
}

// Dismiss ends another subscription, which worked for s, in the way that s ended,
// and counts it as one of the scope's goroutines. Call ended from its onEnd.
func (s *Scope) Dismiss(other *Subscription) (ended func()) {
	s.hold()
	if s.sub.cause != nil {
		other.Cancel()
	} else {
		other.Leave()
	}
	return func() {
		panicked, err, failure := other.culprit != nil, other.err, other.failure
		s.sub.send(jobFunc(func() {
			if panicked {
				s.Panic(err)
			}
			s.sub.blame(failure)
			s.letGo()
		}))
	}
}

// hold counts a goroutine. Only a scope that has stopped tells its parent, so the
// cost of a task does not grow with the depth of the tree.
func (s *Scope) hold() {
	for ; s != nil; s = s.parent {
		s.busy++
		if s.busy > 1 || !s.stopped {
			return
		}
	}
}

// letGo undoes hold. Where it reaches a closed scope that is now idle, the
// ancestors stay held until a later job, so they see whatever onIdle starts.
func (s *Scope) letGo() {
	for ; s != nil; s = s.parent {
		s.busy--
		if s.busy > 0 || !s.stopped {
			return
		}
		if f := s.onIdle; f != nil {
			s.onIdle = nil
			s.endWait()
			s.sub.jobs.Push(jobFunc(s.parent.letGo))
			s.sub.current = s.parent
			f()
			return
		}
	}
}
