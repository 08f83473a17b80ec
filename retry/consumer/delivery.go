package consumer

import (
	"sync/atomic"

	"github.com/rebound-go/rebound/internal/fifo"
	"github.com/rebound-go/rebound/retry/internal/each"
	"github.com/rebound-go/rebound/retry/internal/original"
)

// traits are the functions of an adapter that look at one message. Any may be nil.
type traits[M any] struct {
	name, key func(M) string
	original.Copier[M]
}

// delivery is a message on its way through a session.
type delivery[M any] struct {
	session   *session[M]
	message   original.Message[M]
	size      int
	wasParked bool
	unfit     error // why it must not reach the handler
	// finished says that the message may be acknowledged. It is set as soon as that
	// is so, because a cancellation discards results.
	finished atomic.Bool
	place    fifo.Link[*delivery[M]] // among all that its queue or partition holds

	// On a queue.
	loan  *loan[M]
	moved func(each.State) // for a suspect

	// On a log.
	partition *Partition[M]
	position  Position
	arrived   int // the sweep after which it was added
}

// Lend returns the message for an attempt, which may change it and keep it.
func (d *delivery[M]) Lend() M { return d.message.Lend(&d.session.traits.Copier) }

// Peek returns the message as it first came, for a function that only reads it.
func (d *delivery[M]) Peek() M { return d.message.Peek(&d.session.traits.Copier) }
