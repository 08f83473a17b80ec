package natsretry

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
)

// parked is what a message that has come back from parking first looked like.
type parked struct {
	subject  string
	header   nats.Header
	meta     jetstream.MsgMetadata
	progress retry.Progress
	damage   error // why it cannot be read
}

// parkedHeaders returns the headers of a parked copy, but for those that instruct the server.
func parkedHeaders(own nats.Header, p consumer.Parked) nats.Header {
	return with(renamed(own, func(key string) string { return storedName(key, consumer.IsParkedHeader) }), p.Headers())
}

// unpark reads a delivery from the parking stream. Where it is damaged, the result
// has the stored copy's own subject or position, and keeps the parking headers for
// the dead letter.
func unpark(stored jetstream.Msg, delivery *jetstream.MsgMetadata) *parked {
	read, damage := consumer.ReadParked(stored.Headers().Get)
	p := &parked{subject: stored.Subject(), meta: *delivery, progress: read.Progress, damage: damage}
	from := read.Origin
	if from.Address != "" {
		p.subject = from.Address
	}
	if sequence, err := strconv.ParseUint(from.Offset, 10, 64); err == nil {
		p.meta.Stream, p.meta.Consumer, p.meta.Timestamp = from.Partition, from.Group, from.Time.Local()
		p.meta.Sequence.Stream = sequence
	} else if damage == nil {
		p.progress = retry.Progress{}
		p.damage = fmt.Errorf("the parked message cannot be read: Rebound-Parked-Origin-Offset is %.40q, which is not a sequence", from.Offset)
	}

	p.header = renamed(stored.Headers(), func(key string) string {
		if strings.HasPrefix(key, serverPrefix) || consumer.IsParkedHeader(key) && p.damage == nil {
			return ""
		}
		return ownName(key)
	})
	if len(p.header) == 0 {
		p.header = nil
	}
	return p
}
