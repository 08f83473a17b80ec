// Package original keeps a broker's message as it first came, while handlers change it.
// The first attempt gets the message itself, so one that succeeds costs a single copy at most.
package original

import "sync"

// Copier has an adapter's Clone and Save. Either may be nil.
type Copier[M any] struct {
	Clone func(M) M
	Save  func(spare, m M) M
}

// Message is one message. Its methods that take a Copier are safe for concurrent use.
type Message[M any] struct {
	mu      sync.Mutex
	message M
	saved   M // the message as it first came, unless the state is fresh
	state   state
	readers int // of a fresh message, who are copying it
}

type state uint8

const (
	fresh    state = iota // nobody has had the chance to change the message
	lent                  // the first attempt has the message itself
	copied                // somebody else has had a copy of saved
	detached              // saved is a clone, and message has been let go
	reserved              // the broker listens to the message, so handlers get only copies
)

// Reset takes a new message. It keeps what Save has made, for use again.
func (o *Message[M]) Reset(m M) { o.message, o.state = m, fresh }

// Reserve takes a message that no handler may have.
func (o *Message[M]) Reserve(m M) { o.message, o.saved, o.state = m, m, reserved }

// Lend returns the message for an attempt, which may change it and keep it.
func (o *Message[M]) Lend(c *Copier[M]) M {
	if c.Clone == nil {
		return o.message
	}
	m, spare, isFresh := o.beginRead(true)
	if !isFresh {
		return c.Clone(m)
	}
	var saved M
	if c.Save != nil {
		saved = c.Save(spare, m)
	} else {
		saved = c.Clone(m)
	}
	if o.endRead(saved, lent) {
		return m
	}
	return c.Clone(saved)
}

// beginRead returns the message as it first came, which the caller must only read. If that
// is the fresh message itself, endRead must follow. forUse says that somebody is to get a copy.
func (o *Message[M]) beginRead(forUse bool) (m, spare M, isFresh bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.state != fresh {
		if forUse {
			o.state = max(o.state, copied)
		}
		return o.saved, spare, false
	}
	o.readers++
	spare, o.saved = o.saved, spare
	return o.message, spare, true
}

// endRead offers a copy as the saved message. It reports whether the caller may have the
// message itself, which it may not if another has read it meanwhile.
func (o *Message[M]) endRead(saved M, to state) (mine bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.readers--
	if o.state != fresh {
		o.state = max(o.state, copied)
		return false
	}
	o.saved, o.state = saved, to
	return o.readers == 0
}

// Peek returns the message as it first came, for a function that only reads it.
func (o *Message[M]) Peek(c *Copier[M]) M {
	if c.Clone == nil {
		return o.message
	}
	o.mu.Lock()
	state, message, saved := o.state, o.message, o.saved
	o.mu.Unlock()
	if state == fresh || state == reserved {
		return message
	}
	return c.Clone(saved)
}

// Copy returns the message as it first came, for the dead letter or parking.
func (o *Message[M]) Copy(c *Copier[M]) M {
	if c.Clone == nil {
		return o.message
	}
	m, _, isFresh := o.beginRead(true)
	if isFresh {
		m = c.Clone(m)
		o.endRead(m, copied)
	}
	return c.Clone(m)
}

// Result returns the message for its Result. No other goroutine may have it by then.
func (o *Message[M]) Result(c *Copier[M]) M {
	if o.state <= lent || o.state == reserved {
		return o.message
	}
	return c.Clone(o.saved)
}

// Detach replaces the message by a clone, which keeps no larger buffer alive.
func (o *Message[M]) Detach(c *Copier[M]) {
	m, _, isFresh := o.beginRead(false)
	clone := c.Clone(m)
	if isFresh {
		o.endRead(clone, detached)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	var none M
	o.message, o.saved, o.state = none, clone, detached
}
