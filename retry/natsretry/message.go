package natsretry

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// message is one delivery from the server.
type message struct {
	jetstream.Msg
	link     *link
	delivery *jetstream.MsgMetadata
}

// received returns the message behind what the consumer core holds.
func received(msg jetstream.Msg) *message { return msg.(*message) }

// id is the same for every delivery. The time tells apart two streams of one name.
func (m *message) id() string {
	id := append(make([]byte, 0, 64), m.delivery.Stream...)
	id = strconv.AppendUint(append(id, ' '), m.delivery.Sequence.Stream, 10)
	return string(strconv.AppendInt(append(id, ' '), m.delivery.Timestamp.UnixNano(), 10))
}

func (m *message) name() string {
	return fmt.Sprintf("message %d on %s", m.delivery.Sequence.Stream, m.Subject())
}

// attempt is what a handler gets. It may change the payload and the headers, which
// are copied when it first asks for them.
type attempt struct {
	*message
	copyData, copyHeader sync.Once
	data                 []byte
	header               nats.Header
}

func copyOf(msg jetstream.Msg) jetstream.Msg { return &attempt{message: received(msg)} }

func (a *attempt) Data() []byte {
	a.copyData.Do(func() { a.data = slices.Clone(a.message.Data()) })
	return a.data
}

func (a *attempt) Headers() nats.Header {
	a.copyHeader.Do(func() { a.header = nats.Header(http.Header(a.message.Headers()).Clone()) })
	return a.header
}
