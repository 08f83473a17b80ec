package breaker

import "time"

// evidence is the record of what has succeeded and failed. It is pure: the time is an
// argument. Its times are on the clock of a stopwatch.
type evidence struct {
	starts    uint64        // numbers the attempts
	proven    stamp         // the latest attempt to begin, of those that have succeeded
	untriedAt time.Duration // when untried work last began
	successes uint64
	atQuit    uint64 // successes, when an item last gave up without evidence
	failing   int    // the pieces of work that have failed, and have not succeeded or left since
}

// stamp is an attempt's place in the order of all.
type stamp struct {
	number uint64 // from 1
	began  time.Duration
}

// history is the case for and against one piece of work.
type history struct {
	phase   phase
	known   bool // its latest error is known to mean an outage
	counted bool // toward opening, which happens once in its life
	charged int  // its failures in run that used up a retry
	run     *run // the latest in which it has failed

	// At its first failure.
	since     time.Duration
	failedAt  uint64 // the number of the latest attempt, of any work
	successes uint64
	// ownStarts is what the count of all attempts would be, had no other work started since.
	ownStarts uint64
}

type phase uint8

// In the phases from unproven on, an item has used its retries, and cannot give up yet.
const (
	untried phase = iota
	tried
	failing
	unproven  // it waits for other work to succeed
	unchecked // it waits for a check to pass, and is then tried again
	accused   // it gives up once one more check has passed
)

// start numbers an attempt.
func (e *evidence) start(h *history, now time.Duration) stamp {
	if h.phase == untried {
		h.phase, e.untriedAt = tried, now
	}
	e.starts++
	h.ownStarts++
	return stamp{e.starts, now}
}

// prove takes a success, and reports whether it is new evidence.
func (e *evidence) prove(s stamp) bool {
	e.successes++
	if s.number <= e.proven.number {
		return false
	}
	e.proven = s
	return true
}

// blame takes a failure of the work's own, and reports whether it is the first.
func (e *evidence) blame(h *history, now time.Duration) (first bool) {
	if h.phase >= failing {
		return false
	}
	e.failing++
	h.phase, h.since, h.failedAt, h.successes, h.ownStarts = failing, now, e.starts, e.successes, e.starts
	return true
}

// acquit takes work that has succeeded or left.
func (e *evidence) acquit(h *history) {
	if h.phase >= failing {
		e.failing--
	}
	*h = history{phase: min(h.phase, tried)}
}

// recall takes up the case of work that first failed, at the given time, before it was parked.
func (e *evidence) recall(h *history, since, now time.Duration) {
	e.blame(h, since)
	h.counted = true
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
func (e *evidence) quietFor(h *history, now time.Duration) time.Duration {
	return now - max(h.since, e.untriedAt)
}

// join makes the work's failure part of a run.
func (h *history) join(r *run) {
	if h.run != r {
		h.run, h.charged = r, 0
	}
}

// refund returns, once, the retries that went on a run during which the breaker opened.
func (h *history) refund() (retries int) {
	if h.run != nil && h.run.opened {
		retries, h.charged = h.charged, 0
	}
	return retries
}

// stopwatch is a clock that stands still while the breaker is paused.
type stopwatch struct {
	stopped bool
	lost    time.Duration // in the pauses that are over
	at      time.Duration // its reading in the latest pause
}

// read converts a time. For one before the latest pause, it may be late, and never early.
func (w *stopwatch) read(t time.Duration) time.Duration {
	switch {
	case w.stopped:
		return min(t, w.at)
	case w.lost > 0 && t-w.lost < w.at:
		return min(t, w.at)
	}
	return t - w.lost
}

func (w *stopwatch) stop(now time.Duration) { w.at, w.stopped = now-w.lost, true }

func (w *stopwatch) resume(now time.Duration) { w.lost, w.stopped = max(now-w.at, 0), false }
