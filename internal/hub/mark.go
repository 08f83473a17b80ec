package hub

import (
	"slices"

	"github.com/rebound-go/rebound/internal/engine"
)

// mark is the place in a branch's values up to which a cut waits for it.
type mark[T any] struct {
	branch  *branch[T]
	seals   bool // the branch stands still there
	changed func()
	at      int64 // none while the source of a Share is catching up
	asking  bool  // it is not yet known whether that source has anything to catch up with
}

// Mark implements engine.Inlet.
func (b *branch[T]) Mark(seal bool, changed func()) engine.Backlog {
	m := &mark[T]{branch: b, seals: seal, changed: changed}
	b.marks = append(b.marks, m)
	switch {
	case seal && b.port.delivering != none:
		m.at = b.port.delivering // The signal comes from that value.
	case b.shared != nil:
		m.askSource()
	case seal && b.state == joining && b.port.hub.size() == b.next+int64(len(b.replay)):
		m.at = b.next // The signal came before the replay, and nothing has been published since.
	default:
		m.at = b.port.hub.size()
	}
	return m.backlog
}

// askSource sets the mark behind the values that were published to the source of a
// Share. If that source is cold, its values are cut where the branch stands.
func (m *mark[T]) askSource() {
	b := m.branch
	m.at, m.asking = b.next, true
	moveTo := func(at int64) {
		b.scope.Send(func() {
			m.at, m.asking = at, false
			b.resume()
			m.changed()
		})
	}
	stands := b.next
	b.shared.catchUp(func() { moveTo(stands) }, func() { moveTo(none) }, func() { moveTo(b.port.hub.size()) })
}

func (m *mark[T]) backlog() (left int64, known bool) {
	b, p := m.branch, m.branch.port
	switch {
	case b.state == stopped:
		return 0, true
	case m.asking:
		return 0, false
	case m.at != none:
		left = max(m.at-b.next, 0)
	case b.next < p.head:
		return 1<<40 - b.next&(1<<32-1), true
	case !p.heldUp: // A cut does not wait for other subscribers.
		return 0, false
	}
	if left == 0 && !m.seals {
		b.marks = slices.DeleteFunc(b.marks, func(other *mark[T]) bool { return other == m })
	}
	return left, true
}

func (b *branch[T]) cutLimit() int64 {
	limit := int64(none)
	for _, m := range b.marks {
		if m.seals {
			limit = min(limit, m.at)
		}
	}
	return limit
}

// tellMarks has the cuts look again whose backlog may have become known.
func (b *branch[T]) tellMarks() {
	for _, m := range b.marks {
		if m.at == none || b.state == stopped {
			m.changed()
		}
	}
}
