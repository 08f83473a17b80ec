package intake

import (
	"log/slog"

	"github.com/rebound-go/rebound/internal/engine"
)

// Lender is the source of one subscription to Each whose items belong to a
// broker, which can take them away and can have them back. Each calls its methods
// on the subscription's queue, unless a comment says otherwise.
type Lender[T any] interface {
	// Open is called once, before Each subscribes to its source.
	Open(Borrower)
	// Scope returns the scope, a child of work, in which the item's attempts, hooks
	// and waits run. Stopping that scope cuts off its items alone.
	Scope(item T, work *engine.Scope) *engine.Scope
	// Refuse returns the error with which an item must give up before any attempt, or nil.
	Refuse(item T) error
	// Succeeded says that an item's batch has spared it. Unlike its Result, that is told
	// even if the item has been cut off meanwhile.
	Succeeded(item T)
	// Left says that an item will give no Result and has no goroutine: it was parked,
	// it was cut off by its scope, or a stop has left it for the broker to deliver
	// again. It is not called once the whole of Each has stopped.
	Left(item T)
	// Probe asks for one more item, even beyond the limits, because an open breaker
	// needs untried work.
	Probe()
	// Name gives the item's position, for logs and errors, to any goroutine.
	Name(item T) string
}

// Borrower is Each, as its Lender sees it. Call its methods on the queue.
type Borrower interface {
	// Runnable counts the items that wait only for a worker, or for a limiter that all share.
	Runnable() int
	// SetFull says whether the lender is at a limit, so that no more items will come
	// until some have finished. A batch then starts without waiting to fill.
	SetFull(full bool)
	// SetBacklog says how many items the lender holds that Each has not yet seen.
	// The Monitor counts them as queued.
	SetBacklog(items int)
	// Trouble says why the broker cannot be read or written, or with nil that it can
	// again. It feeds the Monitor and the policy's logger, which hears of each change once.
	Trouble(err error)
	// Failed says why the stream is ending, if err is not nil. It works after Each has stopped.
	Failed(err error)
	// Logger returns the policy's logger, or nil.
	Logger() *slog.Logger
}

// Loan carries a Lender inside retry.EachOptions, which embeds it under an
// unexported name. So the options gain no field or method that users can see.
type Loan[T any] struct{ lender Lender[T] }

func (l *Loan[T]) setLender(lender Lender[T]) { l.lender = lender }

// Lend puts lender into opts, which is a *retry.EachOptions[T].
func Lend[T any](opts interface{ setLender(Lender[T]) }, lender Lender[T]) { opts.setLender(lender) }

// LenderOf returns what Lend was given, or nil.
func LenderOf[T any](l Loan[T]) Lender[T] { return l.lender }
