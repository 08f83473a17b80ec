package consumer

import (
	"sync"
	"sync/atomic"

	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/retry/internal/each"
)

// traits are the functions of an adapter that look at one message. Any may be nil.
type traits[M any] struct {
	name, key func(M) string
	clone     func(M) M
	save      func(spare, m M) M
}

// delivery is a message on its way through a session.
type delivery[M any] struct {
	session *session[M]
	size    int
	unfit   error // why it must not reach the handler
	// finished says that the message may be acknowledged. It is set as soon as that
	// is so, because a cancellation discards results.
	finished atomic.Bool
	place    fifo.Link[*delivery[M]] // among all that its queue or partition holds

	mu      sync.Mutex // guards the next four, if the adapter can clone
	message M
	saved   M // the message as it first came, unless the state is fresh
	state   messageState
	readers int // of a fresh message, who are copying it

	// On a queue.
	lease *lease[M]
	moved func(each.State) // for a suspect

	// On a log.
	partition *Partition[M]
	position  Position
	arrived   int // the sweep after which it was added
	wasParked bool
}

type messageState uint8

const (
	fresh    messageState = iota // nobody has had the chance to change the message
	lent                         // the first attempt has the message itself
	copied                       // somebody else has had a copy of saved
	detached                     // saved is a clone, and message has been let go
)

// Lend returns the message for an attempt, which may change it and keep it.
func (d *delivery[M]) Lend() M {
	t := &d.session.traits
	if t.clone == nil {
		return d.message
	}
	m, spare, isFresh := d.beginRead(true)
	if !isFresh {
		return t.clone(m)
	}
	var saved M
	if t.save != nil {
		saved = t.save(spare, m)
	} else {
		saved = t.clone(m)
	}
	if d.endRead(saved, lent) {
		return m
	}
	return t.clone(saved)
}

// beginRead returns the message as it first came, which the caller must only read. If that
// is the fresh message itself, endRead must follow. forUse says that somebody is to get a copy.
func (d *delivery[M]) beginRead(forUse bool) (m, spare M, isFresh bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.state != fresh {
		if forUse {
			d.state = max(d.state, copied)
		}
		return d.saved, spare, false
	}
	d.readers++
	spare, d.saved = d.saved, spare
	return d.message, spare, true
}

// endRead offers a copy as the saved message. It reports whether the caller may have the
// message itself, which it may not if another has read it meanwhile.
func (d *delivery[M]) endRead(saved M, to messageState) (mine bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.readers--
	if d.state != fresh {
		d.state = max(d.state, copied)
		return false
	}
	d.saved, d.state = saved, to
	return d.readers == 0
}

// Peek returns the message as it first came, for a function that only reads it.
func (d *delivery[M]) Peek() M {
	t := &d.session.traits
	if t.clone == nil || d.lease != nil {
		return d.message
	}
	d.mu.Lock()
	state, message, saved := d.state, d.message, d.saved
	d.mu.Unlock()
	if state == fresh {
		return message
	}
	return t.clone(saved)
}

// copy returns the message as it first came, for the dead letter or parking.
func (d *delivery[M]) copy() M {
	t := &d.session.traits
	if t.clone == nil {
		return d.message
	}
	m, _, isFresh := d.beginRead(true)
	if isFresh {
		m = t.clone(m)
		d.endRead(m, copied)
	}
	return t.clone(m)
}

// result returns the message for its Result. No goroutine has the delivery by then.
func (d *delivery[M]) result() M {
	t := &d.session.traits
	if d.state <= lent || d.lease != nil {
		return d.message
	}
	return t.clone(d.saved)
}

// detach replaces the message by a clone, which keeps no larger buffer alive.
func (d *delivery[M]) detach() {
	t := &d.session.traits
	m, _, isFresh := d.beginRead(false)
	clone := t.clone(m)
	if isFresh {
		d.endRead(clone, detached)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	var none M
	d.message, d.saved, d.state = none, clone, detached
}
