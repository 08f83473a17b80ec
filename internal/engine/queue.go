package engine

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/fifo"
)

const (
	// fuelPerJob is how many values synchronous sources may emit in one job
	// before they give way.
	fuelPerJob = 256
	// guestJobs is how many jobs a guest runs before it hands the queue on.
	guestJobs = 16
)

// Bits of queue.state.
const (
	idle    = 0
	running = 1
	hasMail = 2
)

// role says what else the goroutine that runs the queue has to do.
type role uint8

const (
	owner    role = iota // nothing: it stays until the queue is empty
	guest                // work of its own, to which it must soon return
	consumer             // that of ForEach: an owner until it has a value, then a guest
)

type job interface{ run() }

type jobFunc func()

func (f jobFunc) run() { f() }

// queue runs a subscription's jobs one at a time, on whichever goroutine found
// it idle. Holding the running bit is the right to touch the subscription.
type queue struct {
	state atomic.Uint32

	mu     sync.Mutex
	mail   []job // from other goroutines
	urgent []job // mail that goes ahead of everything

	jobs      fifo.Ring[job]
	cuts      int // how many of the jobs only look at what the others have done
	role      role
	fuel      int
	gaveWay   bool          // a source has put off its work during this job
	inBody    bool          // the job is in the body of a consumer's loop
	direct    bool          // a source has the consumer's goroutine to itself
	bare      bool          // that source is a channel, with no stage behind it
	replaying bool          // a replayed value is on its way down
	now       time.Duration // the job's time, if hasNow
	hasNow    bool
	turns     uint8 // counts jobs, to yield to the scheduler when it wraps
}

func (q *queue) tryAcquire() bool { return q.state.CompareAndSwap(idle, running) }

// post queues j from any goroutine. If it returns true, the queue was idle and
// the caller must now run it or hand it on.
func (q *queue) post(j job) (acquired bool) {
	if q.tryAcquire() {
		q.jobs.Push(j)
		return true
	}
	return q.drop(&q.mail, j)
}

func (q *queue) drop(box *[]job, j job) (acquired bool) {
	q.mu.Lock()
	*box = append(*box, j)
	was := q.state.Or(running | hasMail)
	q.mu.Unlock()
	return was == idle
}

func (q *queue) collectMail() {
	q.mu.Lock()
	for _, j := range q.mail {
		q.jobs.Push(j)
	}
	for _, j := range q.urgent {
		q.jobs.PushFront(j)
	}
	clear(q.mail)
	q.mail, q.urgent = q.mail[:0], nil
	q.state.Store(running)
	q.mu.Unlock()
}

// send queues j from any goroutine, and runs nothing on that goroutine.
func (u *Subscription) send(j job) {
	if u.post(j) {
		u.handOn()
	}
}

// deliver queues j from any goroutine, and runs the queue if it was idle.
func (u *Subscription) deliver(j job, as role) {
	if u.post(j) {
		u.work(as)
	}
}

// handOn passes the queue, which the caller holds, to a new goroutine.
func (u *Subscription) handOn() { u.sched.Go(func() { u.work(owner) }) }

// release gives up the queue if nothing is left to do.
func (u *Subscription) release() bool {
	if u.offered != nil && u.releaseForSolo() {
		return true
	}
	if u.jobs.Len() > 0 {
		return false
	}
	if u.root.stopped && u.root.busy == 0 && !u.reported {
		u.report()
	}
	return u.state.CompareAndSwap(running, idle)
}

// work runs the queue, which the caller holds, until it is released or handed on.
func (u *Subscription) work(as role) {
	returned := false
	defer u.guard(&returned)
	u.role = as
	for done := 0; !u.release(); done++ {
		if u.role == guest && (u.gaveWay || done >= guestJobs) {
			u.handOn()
			break
		}
		u.beginJob()
		if u.state.Load()&hasMail != 0 {
			u.collectMail()
		}
		u.jobs.Pop().run()
	}
	returned = true
}

// beginJob lets the outside world in between two jobs.
func (u *Subscription) beginJob() {
	if u.turns++; u.gaveWay || u.turns == 0 {
		u.sched.Yield()
	}
	u.fuel, u.gaveWay, u.hasNow = fuelPerJob, false, false
	u.checkCancelled()
}

// guard is deferred by whoever runs the queue. After runtime.Goexit that
// goroutine is lost, so a new one takes over; a panic is treated the same.
func (u *Subscription) guard(returned *bool) {
	if *returned {
		return
	}
	if u.inBody {
		// The panic is that of a consumer's loop, and goes on to its caller.
		u.inBody = false
		u.root.Stop()
	} else {
		u.panicked(fault.Recovered(recover()))
	}
	u.handOn()
}
