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

// message is one delivery from the server. One that was parked shows the subject,
// headers and position with which it first came.
type message struct {
	jetstream.Msg
	link     *link
	delivery *jetstream.MsgMetadata
	parked   *parked // nil for a fresh message
}

func newMessage(msg jetstream.Msg, l *link, delivery *jetstream.MsgMetadata) *message {
	m := &message{Msg: msg, link: l, delivery: delivery}
	if l.readsLot {
		m.parked = unpark(msg, delivery)
		m.parked.progress = l.lot.clock.toLocal(m.parked.progress)
	}
	return m
}

// received returns the delivery behind msg, or nil if msg did not come from Consume.
func received(msg jetstream.Msg) *message {
	switch m := msg.(type) {
	case *message:
		return m
	case *attempt:
		return m.message
	}
	return nil
}

func (m *message) Subject() string {
	if m.parked != nil {
		return m.parked.subject
	}
	return m.Msg.Subject()
}

func (m *message) Headers() nats.Header {
	if m.parked != nil {
		return m.parked.header
	}
	return m.Msg.Headers()
}

func (m *message) Metadata() (*jetstream.MsgMetadata, error) { return new(*m.origin()), nil }

func (m *message) origin() *jetstream.MsgMetadata {
	if m.parked != nil {
		return &m.parked.meta
	}
	return m.delivery
}

func (m *message) damage() error {
	if m.parked != nil {
		return m.parked.damage
	}
	return nil
}

// id is the same for every delivery. The time tells apart two streams of one name.
func (m *message) id() string {
	id := append(make([]byte, 0, 64), m.delivery.Stream...)
	id = strconv.AppendUint(append(id, ' '), m.delivery.Sequence.Stream, 10)
	return string(strconv.AppendInt(append(id, ' '), m.delivery.Timestamp.UnixNano(), 10))
}

func (m *message) name() string {
	return fmt.Sprintf("message %d on %s", m.origin().Sequence.Stream, m.Subject())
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
