package natsretry

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/rebound-go/rebound/retry"
)

// ackPolicy outlasts an election. Past that, a redelivery is acknowledged instead.
var ackPolicy = retry.Forever().WithAttemptTimeout(requestTimeout).WithMaxElapsed(5 * time.Second).
	If(func(err error) bool { return !errors.Is(err, nats.ErrConnectionClosed) })

// delivery is a message that has been fetched.
type delivery struct {
	msg             jetstream.Msg
	sequence        uint64 // in the stream
	stored          int64  // when the stream stored it
	void            *atomic.Bool
	repeats         int // redeliveries since it finished
	finished, acked atomic.Bool
}

func (d *delivery) Message() jetstream.Msg { return d.msg }

func (d *delivery) Finish() { d.finished.Store(true) }

func (d *delivery) String() string {
	return fmt.Sprintf("message %d on %s", d.sequence, d.msg.Subject())
}

// acknowledge waits for the server's answer: a plain Ack succeeds with the server down.
func (d *delivery) acknowledge(ctx context.Context) {
	d.acked.Store(retry.Run(ctx, ackPolicy, func(ctx context.Context) error {
		if d.void.Load() {
			return retry.Permanent(errReplaced)
		}
		if err := d.msg.DoubleAck(ctx); !errors.Is(err, jetstream.ErrMsgAlreadyAckd) {
			return err
		}
		return nil
	}) == nil)
}
