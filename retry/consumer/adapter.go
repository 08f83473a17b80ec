package consumer

import (
	"context"
	"errors"
	"time"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/retry/internal/intake"
)

// Source is a broker that [Consume], or a flow, can read. It holds no connection: each
// subscription opens its own.
type Source[M any] struct {
	queue func(context.Context) (Queue[M], error)
	log   func(context.Context) (Log[M], error)
	opener
}

type opener = intake.Opener

// FromQueue returns a Source that calls open once for each subscription. An error
// from open ends the stream. Its context lasts only for the call, and ends at a stop.
func FromQueue[M any](open func(context.Context) (Queue[M], error)) Source[M] {
	check.NotNil("consumer.FromQueue", "open", open != nil)
	return Source[M]{queue: open}.forFlows()
}

// FromLog is [FromQueue] for a broker with partitions.
func FromLog[M any](open func(context.Context) (Log[M], error)) Source[M] {
	check.NotNil("consumer.FromLog", "open", open != nil)
	return Source[M]{log: func(ctx context.Context) (Log[M], error) {
		adapter, err := open(ctx)
		if run := adapter.Run; run != nil {
			adapter.Run = func(ctx context.Context, m *Member[M]) error {
				if err := run(ctx, m); err != nil || ctx.Err() != nil {
					return err
				}
				return fault.Misuse("consumer: a Log's Run returned nil before its context ended")
			}
		}
		return adapter, err
	}}.forFlows()
}

// Queue is one subscription's link to a broker that lends each message for a time,
// and delivers it again unless it is acknowledged. ID, Receive, and Ack or AckBatch are required.
//
// The functions that take a context may block, and run at the same time as each
// other. An error from Receive, Ack or KeepAlive means that the broker is away: it
// is reported, and the call is made again later. One that is marked with
// [retry.Permanent] ends the stream. A function that is given several messages may answer
// for each in a [retry.BatchError]. The other functions must be quick.
type Queue[M any] struct {
	// ID is the same for every delivery of a message, differs between messages, and is
	// never empty. A message that is parked in place may keep it.
	// A second delivery of a message that is held does not run the handler. It only
	// replaces the first in later calls of Ack, KeepAlive, HandBack, Park and DeadLetter.
	ID func(M) string
	// Name gives the message's position for logs and errors, and must leave out
	// its payload. The default is "message " and the ID.
	Name func(M) string
	// Size returns the payload's length. It is the default for EachOptions.Size.
	Size func(M) int
	// Key, if set, returns the message's own key, such as its group in a FIFO queue, or "" if it
	// has no order. It is the default for EachOptions.Key.
	Key func(M) string
	// Clone, if set, returns a copy that shares nothing with the message that a handler can
	// change. Set it if M has a slice, a map or a pointer. Every attempt, the dead letter
	// and parking then get the message as it first came.
	Clone func(M) M

	// Receive waits for messages, passes them to deliver in order, and returns. It
	// may return with none, but only after a wait, since it is called again at once. When ctx ends it should still deliver
	// those that are on their way, so that they can be handed back.
	Receive func(ctx context.Context, room Room, deliver func(M)) error
	// ReceiveParked, if set, is a second Receive, for parked messages that are due.
	ReceiveParked func(ctx context.Context, room Room, deliver func(M)) error
	// Ack returns nil once the broker has confirmed that the message is finished.
	// Each try gets about two seconds, and the tries end five seconds after the first
	// failure. If a message that succeeded or was parked then comes again, it is acknowledged
	// without running the handler.
	Ack func(context.Context, M) error
	// AckBatch, if set, takes the place of Ack. It gets the messages that have finished while
	// an earlier call was under way, so none waits for a batch to fill.
	AckBatch func(context.Context, []M) error
	// BatchSize, if set, is the most messages in one call of Receive, AckBatch, KeepAlive or HandBack.
	BatchSize int
	// Receivers is how many calls of Receive may be under way; 0 means 1. More need a BatchSize.
	// Messages from different calls have no order.
	Receivers int
	// HandBack, if set, has the broker deliver messages again without waiting out
	// their leases. It gets them in the order of their arrival, has five seconds for each call, and
	// is never called during a Receive or a KeepAlive. Its error is ignored, since
	// the leases will run out.
	HandBack func(context.Context, []M) error

	// KeepAlive, if set, renews the leases of messages that have used half of theirs.
	// If it knows that the broker is away, it should fail without sending anything.
	KeepAlive func(context.Context, []M) error
	// Lease returns how long the broker now lends a message, which must be more than 0.
	// KeepAlive needs it.
	Lease func() time.Duration
	// Lifetime, if set, returns a context that ends when the delivery becomes void, as all those
	// of a channel do when it closes. See [ErrVoid].
	Lifetime func(M) context.Context

	// Check, if set, returns why a message is unfit for the handler, as a damaged
	// parked message is. The message is then dead-lettered with that error.
	Check func(M) error
	// Deliveries, if set, guards against a message that kills the process. It returns
	// how often the message has been delivered, this time included, and the most that
	// the broker allows: 0 for no limit, or else at least [MinDeliveries]. Under a
	// limit, messages are received and run alone from their third delivery on. At
	// the last but one they are dead-lettered with [ErrDeliveries], and not run. While
	// a message is near the limit, a DeadLetter that fails is tried again.
	Deliveries func(M) (count, limit int)

	// Full, if set, reports whether the broker holds messages back because the members have too
	// many, by a limit of its own. That then counts as reaching MaxPending does, so batches do not
	// wait to fill, and a slow tenant is parked. It is asked after each Receive.
	Full func() bool

	// Watch, if set, runs until ctx ends, which is once the handlers have returned.
	// An error before then ends the stream. It suits a broker that must be asked
	// whether it is still there: see [Report].
	Watch func(context.Context) error
	// Close, if set, is the last call. Its context has no deadline, and its error
	// takes the place of a completion.
	Close func(context.Context) error
}

// Room is how much a Receive may ask the broker for. Both numbers are at least 1.
// They follow the pace of the handlers, so that one member does not hoard messages.
type Room struct {
	Messages int
	Bytes    int // a first message that is larger must still be delivered
}

// MinDeliveries is the lowest limit on deliveries that leaves enough of them to
// tell a message that kills the process from those that were held beside it.
const MinDeliveries = 8

// ErrDeliveries is the failure of a message that has used up its deliveries.
var ErrDeliveries = errors.New("the message is running out of deliveries, and may be what kills the process")

// Log is one subscription's link to a broker that assigns partitions to the members
// of a group, and remembers a position in each. Position and Run are required.
// Only Run and Close may block.
//
// Run is the poll loop. For a new partition it calls [Member.Assign], and [Partition.Resume]
// with the last commit. After a fetch it calls [Partition.Add], and then [Member.AwaitRoom].
// To give a partition up it calls [Member.Revoke], and then commits it. If the broker has
// removed unread messages, it calls [ReportLoss].
//
// The other functions are given messages as they first came, never one that a
// handler has changed.
type Log[M any] struct {
	// Position returns where the message is in the partition that it was added to.
	Position func(M) Position
	// Name gives the message's position for logs and errors, and must leave out
	// its payload. The default is its offset and the partition's name.
	Name func(M) string
	// Size returns the payload's length. It is the default for EachOptions.Size.
	Size func(M) int
	// Key, if set, returns the message's own key, or "" if it has none and so no
	// order. It is the default for EachOptions.Key in [ConsumeBatch] and flows. In [Consume],
	// the default is the partition.
	Key func(M) string

	// Run takes part in the group: it tells m of partitions and their messages, and
	// commits their [Partition.Checkpoint] now and then. It runs until ctx
	// ends, which is once the handlers have returned. To return before then ends the
	// stream, so Run itself waits for a broker that is away: see [Report].
	Run func(ctx context.Context, m *Member[M]) error
	// Close, if set, is the last call, once Run and the handlers have returned. It
	// makes the last commit and leaves the group. Its context has no deadline, and
	// its error takes the place of a completion.
	Close func(context.Context) error

	// Due, if set, returns when a parked message may leave its partition, and the
	// zero time for a fresh message. Until then the partition is paused. By default a
	// parked message has no order.
	Due func(M) time.Time
	// Check, if set, returns why a message is unfit for the handler, as a damaged
	// parked message is. The message is then dead-lettered with that error.
	Check func(M) error

	// Clone, if set, returns a copy that shares no memory with the message. Set it if
	// a handler can change a message, or if one keeps a larger buffer alive. Every
	// attempt, the dead letter and parking then get the message as it first came,
	// and one that is held for over a second is replaced by its copy.
	Clone func(M) M
	// Save, if set, avoids a call of Clone for a message that succeeds at once. It copies
	// what a handler may change from m into spare, and returns spare. That is an earlier
	// result of Save which is no longer in use, or else the zero M.
	Save func(spare, m M) M
}

// Position is a place in a partition. Offsets may have gaps, and may go back.
type Position struct {
	Offset int64
	Epoch  int32 // for a broker that commits one with the offset
}
