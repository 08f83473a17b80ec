package each

import (
	"fmt"

	"github.com/rebound-go/rebound/retry/internal/monitor"
)

// State is where an item is on its way.
type State uint8

// The states. Those from Done on are final.
const (
	New        State = iota
	BehindKey        // an earlier item of its key is under way
	Ready            // in its lane, for a worker
	Head             // first in its lane, which waits for a turn
	Held             // by a breaker or a budget
	Waiting          // for its backoff
	Running          // in the handler
	Hooks            // in line for OnRetry or OnGiveUp, or in them
	Parking          // likewise for Park
	DeadLetter       // and for DeadLetter
	Done             // it has given its Result
	Left             // it is parked, or left to its broker
	Cancelled
	states
)

var stateNames = [states]string{
	"new", "behindKey", "ready", "head", "held", "waiting", "running", "hooks", "parking", "deadLetter", "done", "left", "cancelled",
}

func (s State) String() string { return stateNames[s] }

// givingUp is hooks, then deadLetter, then done. An item skips those that it has no use for.
const givingUp = 1<<Hooks | 1<<DeadLetter | 1<<Done

const cancelled = 1 << Cancelled

// transitions has the states to which each may go.
var transitions = [states]uint16{
	New:        1<<BehindKey | 1<<Ready | 1<<Waiting | givingUp | cancelled,
	BehindKey:  1<<Ready | 1<<Parking | 1<<Left | givingUp | cancelled,
	Ready:      1<<Running | 1<<Head | 1<<Held | 1<<Waiting | 1<<Left | givingUp | cancelled,
	Head:       1<<Ready | 1<<Parking | 1<<Left | cancelled,
	Held:       1<<Ready | 1<<Parking | 1<<Left | givingUp | cancelled,
	Waiting:    1<<Ready | 1<<BehindKey | 1<<Parking | 1<<Left | givingUp | cancelled,
	Running:    1<<Waiting | 1<<Ready | givingUp | cancelled,
	Hooks:      1<<Waiting | givingUp | cancelled,
	Parking:    1<<Left | 1<<Waiting | 1<<Held | cancelled,
	DeadLetter: 1<<Done | cancelled,
}

// pauses reports whether the state is one that a timer, a wake or a stop may end.
func (s State) pauses() bool { return s == Head || s == Held || s == Waiting }

// become is the one place where an item's state changes. It takes the item out of
// whichever list has it, stops its timer, and keeps the counts.
func (it *item[T, R]) become(to State) {
	d, from := it.dispatcher, it.state
	if transitions[from]&(1<<to) == 0 {
		panic(fmt.Sprintf("retry: an item went from %v to %v, which is a bug in the library", from, to))
	}
	switch from {
	case Ready:
		it.lane.remove(it)
	case Head:
		it.lane.setHead(nil)
	default:
	}
	it.place.Remove()
	it.state = to
	d.counts[from]--
	d.counts[to]++
	if it.extras != nil {
		it.extrasBecome(from, to)
	}
	switch {
	case to >= Done:
		it.release()
	case !d.counted:
	case to == Running:
		d.watch.Move(&it.entry, monitor.Running, it.series.HasFailed())
	case to >= Hooks || from == Running:
		d.watch.Move(&it.entry, monitor.Waiting, false)
	}
}

func (it *item[T, R]) extrasBecome(from, to State) {
	x := it.extras
	if x.timer != nil {
		x.timer.Stop()
	}
	if from.pauses() {
		it.endPause()
	}
	if x.half != nil {
		it.moveInHalf(from, to)
	}
	if to == Running || to >= Done {
		it.setParkFailed(false)
	}
	if x.moved != nil {
		x.moved(to)
	}
}
