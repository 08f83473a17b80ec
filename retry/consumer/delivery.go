package consumer

import (
	"sync"
	"sync/atomic"

	"github.com/rebound-go/rebound/internal/fifo"
)

// traits are the functions of an adapter that look at one message. Any may be nil.
type traits[M any] struct {
	name, key func(M) string
	clone     func(M) M
	save      func(spare, m M) M
}

// delivery is a message on its way through Each.
type delivery[M any] struct {
	size  int
	unfit error // why it must not reach the handler
	// finished says that the message may be acknowledged. It is set as soon as that
	// is so, because a cancellation discards results.
	finished atomic.Bool
	place    fifo.Link[*delivery[M]] // among all that its queue or partition holds

	mu      sync.Mutex // guards the next three, if the adapter can clone
	message M
	saved   M // the message as it first came, unless the state is fresh
	state   messageState

	lease *lease[M] // on a queue

	// On a log.
	partition *Partition[M]
	position  Position
	arrived   int // the sweep after which it was added
	wasParked bool
	ownKey    string // that of no other delivery
}

type messageState uint8

const (
	fresh    messageState = iota // nobody has had the chance to change the message
	lent                         // the first attempt has the message itself
	copied                       // somebody else has had a copy of saved
	detached                     // saved is a clone, and message has been let go
)

// lend returns the message for an attempt, which may change it and keep it.
func (d *delivery[M]) lend(t *traits[M]) M {
	if t.clone == nil {
		return d.message
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.state != fresh {
		d.state = max(d.state, copied)
		return t.clone(d.saved)
	}
	d.state = lent
	if t.save != nil {
		d.saved = t.save(d.saved, d.message)
	} else {
		d.saved = t.clone(d.message)
	}
	return d.message
}

// original returns the message as it first came, for a function that only reads it.
func (d *delivery[M]) original(t *traits[M]) M {
	if t.clone == nil {
		return d.message
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.state == fresh {
		return d.message
	}
	return t.clone(d.saved)
}

// copy returns the message as it first came, for the dead letter or parking.
func (d *delivery[M]) copy(t *traits[M]) M {
	if t.clone == nil {
		return d.message
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.state == fresh {
		return t.clone(d.message)
	}
	d.state = max(d.state, copied)
	return t.clone(d.saved)
}

// result returns the message for its Result. No goroutine has the delivery by then.
func (d *delivery[M]) result(t *traits[M]) M {
	if d.state <= lent {
		return d.message
	}
	return t.clone(d.saved)
}

// detach replaces the message by a clone, which keeps no larger buffer alive.
func (d *delivery[M]) detach(t *traits[M]) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch d.state {
	case fresh:
		d.saved = t.clone(d.message)
	case lent, copied:
		d.saved = t.clone(d.saved)
	case detached:
	}
	var none M
	d.message, d.state = none, detached
}
