package breaker

import "time"

// evidence is the record of what has succeeded. It is pure: the time is an argument.
type evidence struct {
	starts    uint64        // numbers the attempts
	proven    stamp         // the latest attempt to begin, of those that have succeeded
	untriedAt time.Duration // when untried work last began
}

// stamp is an attempt's place in the order of all.
type stamp struct {
	number uint64 // from 1
	began  time.Duration
}

// history is the case for and against one piece of work.
type history struct {
	phase    phase
	failedAt uint64 // the number of the latest attempt, of any work, at its first failure
	counted  bool   // toward opening, which happens once in its life
	run      *run   // the latest in which it has failed
	charged  int    // its failures in that run that used up a retry
}

type phase uint8

const (
	untried phase = iota
	tried
	failing
	unproven // it has used its retries, and lacks the evidence to give up
)

// start numbers an attempt.
func (e *evidence) start(h *history, now time.Duration) stamp {
	if h.phase == untried {
		h.phase, e.untriedAt = tried, now
	}
	e.starts++
	return stamp{e.starts, now}
}

// prove takes a success, and reports whether it is new evidence.
func (e *evidence) prove(s stamp) bool {
	if s.number <= e.proven.number {
		return false
	}
	e.proven = s
	return true
}

// blame takes a failure of the work's own.
func (e *evidence) blame(h *history) {
	if h.phase < failing {
		h.phase, h.failedAt = failing, e.starts
	}
}

// recall takes up the case of an item that first failed, at the given time, before it was parked.
func (e *evidence) recall(h *history, since, now time.Duration) {
	h.phase, h.counted, h.failedAt = failing, true, e.starts
	if e.proven.number > 0 && e.proven.began > since {
		h.failedAt = 0
	}
	if e.starts == 0 {
		e.untriedAt = now
	}
}

// against reports whether other work has succeeded that began after this work first failed.
func (e *evidence) against(h *history) bool {
	return h.phase >= failing && e.proven.number > h.failedAt
}

// quietFor returns how long work has been failing with no untried work starting.
func (e *evidence) quietFor(since, now time.Duration) time.Duration {
	return now - max(since, e.untriedAt)
}

// join makes the work's failure part of a run.
func (h *history) join(r *run) {
	if h.run != r {
		h.run, h.charged = r, 0
	}
}

// refund returns, once, the retries that went on a run which opened the breaker.
func (h *history) refund() (retries int) {
	if h.run != nil && h.run.opened {
		retries, h.charged = h.charged, 0
	}
	return retries
}
