package operators

import (
	"container/heap"
	"math"
	"time"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/sched"
)

// alarms are the pending calls of Stage.After. They share one timer, because separate
// timers can fire out of order on the real clock. The timer is reset only to
// make it earlier, which makes it cheap to put an alarm off for each value.
type alarms struct {
	timer   *engine.Timer
	wakeAt  time.Duration // when the timer is due, if it is set
	pending alarmHeap
	added   uint64
	spare   *alarm
}

type alarm struct {
	owner  *alarms
	f      func()
	due    time.Duration
	number uint64 // in order of arrival; 0 once it has left the heap
	index  int
}

func (a *alarms) empty() bool { return len(a.pending) == 0 }

func (a *alarms) add(d time.Duration, f func()) (stop func()) {
	entry := a.spare
	if entry == nil {
		entry = &alarm{owner: a}
	}
	a.spare = nil
	a.added++
	now, number := sched.Now(), a.added
	entry.f, entry.number, entry.due = f, number, now+min(max(d, 0), math.MaxInt64-max(now, 0))
	heap.Push(&a.pending, entry)
	a.wakeBy(entry.due, now)
	return func() {
		if entry.number == number {
			entry.owner.remove(entry)
		}
	}
}

func (a *alarms) remove(entry *alarm) {
	heap.Remove(&a.pending, entry.index)
	entry.f, entry.number = nil, 0
	a.spare = entry
}

func (a *alarms) wakeBy(due, now time.Duration) {
	if !a.timer.Pending() || due < a.wakeAt {
		a.wakeAt = due
		a.timer.Set(due - now)
	}
}

// ring calls the functions that are due, for as long as allowed says so. Those that
// they add wait for the timer, so that an endless chain cannot hold the queue.
func (a *alarms) ring(allowed func() bool) {
	for last := a.added; !a.empty() && allowed(); {
		first, now := a.pending[0], sched.Now()
		if first.due > now || first.number > last {
			a.wakeBy(first.due, now)
			return
		}
		f := first.f
		a.remove(first)
		f()
	}
}

// alarmHeap is a heap.Interface with the next alarm first.
type alarmHeap []*alarm

func (h alarmHeap) Len() int { return len(h) }

func (h alarmHeap) Less(i, j int) bool {
	return h[i].due < h[j].due || h[i].due == h[j].due && h[i].number < h[j].number
}

func (h alarmHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *alarmHeap) Push(x any) {
	entry := x.(*alarm)
	entry.index = len(*h)
	*h = append(*h, entry)
}

func (h *alarmHeap) Pop() any {
	last := len(*h) - 1
	entry := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return entry
}
