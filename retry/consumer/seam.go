package consumer

// These are a session's part of an each.Source.

// Finished is the one place where a message becomes so.
func (s *session[M]) Finished(d *delivery[M]) { d.finished.Store(true) }

func (s *session[M]) Left(d *delivery[M], _ int) { s.link.left(d) }

func (s *session[M]) Probe() {
	if s.link != nil && !s.feed.Stopped() {
		s.link.probe()
	}
}

func (s *session[M]) Stop() { s.feed.Drain() }

func (s *session[M]) Abort(err error) {
	s.feed.Stop()
	s.endBehindAcks(err)
}

func (s *session[M]) Settled() {
	switch {
	case s.feed.Stopped():
		if !s.work.Stopped() && s.stage.Empty() {
			s.endBehindAcks(nil)
		}
	case s.queue != nil && s.queue.watching:
		s.wake()
	}
}

func (s *session[M]) endBehindAcks(err error) {
	if s.queue == nil {
		s.drained(err)
	} else {
		s.queue.afterAcks(func() { s.drained(err) })
	}
}
