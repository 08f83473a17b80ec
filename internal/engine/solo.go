package engine

// A blocking consumer that has no value would only wait. So if a subscription's one task is all
// that can bring it one, the consumer does that task itself, and spares two switches of goroutine.

// passive is a Stopper that never starts a job by itself.
type passive interface{ passive() }

func (*Pump) passive()            {}
func (*Resubscriber[T]) passive() {}
func (*drainHook) passive()       {}
func (*stageRun) passive()        {}
func (*receiver[T]) passive()     {}
func (*Task) passive()            {} // It is counted as busy.
func (stopFunc) passive()         {}

// assign gives a task to the crew, unless the consumer may want it at the end of this job.
func (u *Subscription) assign(t *Task) {
	if u.offered != nil {
		u.giveToCrew(u.offered)
		u.offered = nil
	}
	if t.Solo && u.role == consumer {
		u.offered = t
	} else {
		u.giveToCrew(t)
	}
}

// releaseForSolo gives up the queue, and leaves the offered task to the consumer, if it may.
func (u *Subscription) releaseForSolo() bool {
	t := u.offered
	u.offered = nil
	if u.role == consumer && u.jobs.Len() == 0 && !t.scope.stopped && u.root.waitsOnlyFor(t) && u.state.CompareAndSwap(running, idle) {
		u.solo = t
		return true
	}
	u.giveToCrew(t)
	return false
}

func (s *Scope) waitsOnlyFor(t *Task) bool {
	if s.busy > 1 || s.busy == 1 && s != t.scope {
		return false
	}
	for owned := range s.owned.All() {
		switch x := owned.(type) {
		case *Scope:
			if !x.waitsOnlyFor(t) {
				return false
			}
		case passive:
		default:
			return false
		}
	}
	return true
}
