package kafkaretry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rebound-go/rebound/retry/kafkaretry/internal/fault"
)

const (
	// blip is how long a failure must last to be reported, and silence to cause a ping.
	blip = time.Second
	// forgetAfter is when a failure that has not come again is taken to be over. The
	// client says nothing of a fetch that works and finds no record.
	forgetAfter = 8 * time.Second
	// hangUpLimit tells a broker that refuses a login by hanging up from a proxy that
	// is restarting.
	hangUpLimit = 20 * time.Second
)

// health keeps what is failing for a member. It ends the subscription if that needs
// an operator. It is also a hook, since the client passes on no connection's errors.
type health struct {
	fail func(error)

	mu          sync.Mutex
	failures    map[string]*failure // by activity
	unreachable map[int32]error     // by broker
	dialFailed  time.Time           // when a connection last failed
	answered    time.Time           // when a broker last answered more than a login
	hungUp      time.Time           // when one first hung up, if none has answered
}

type failure struct {
	err         error
	first, last time.Time
	fault.Doubt
}

func newHealth(fail func(error)) *health {
	return &health{fail: fail, failures: map[string]*failure{}, unreachable: map[int32]error{}}
}

// note takes the latest outcome of an activity.
func (h *health) note(activity string, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil {
		delete(h.failures, activity)
		return
	}
	f := h.failures[activity]
	if f == nil {
		f = &failure{first: time.Now()}
		h.failures[activity] = f
	}
	f.err, f.last = fmt.Errorf("kafkaretry: %s: %w", activity, err), time.Now()
	if f.IsFinal(err) {
		h.fail(f.err)
	}
}

// lasting returns the oldest failure that is more than a blip.
func (h *health) lasting() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	oldest := &failure{first: time.Now()}
	for activity, f := range h.failures {
		if time.Since(f.last) > forgetAfter {
			delete(h.failures, activity)
		} else if f.last.Sub(f.first) >= blip && f.first.Before(oldest.first) {
			oldest = f
		}
	}
	return oldest.err
}

// explain blames the network for an unknown error that comes just as a connection has failed.
func (h *health) explain(err error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if fault.IsUnknown(err) && time.Since(h.dialFailed) < stepTimeout {
		return fault.Away(err)
	}
	return err
}

func (h *health) isQuiet() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return time.Since(h.answered) > blip
}

func (h *health) dialError(broker int32) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.unreachable[broker]
}

func (h *health) OnBrokerConnect(broker kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if fault.Classify(err) == fault.Refused {
		h.fail(fmt.Errorf("kafkaretry: cannot log in to %s: %w", broker.Host, err))
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case err == nil:
		delete(h.unreachable, broker.NodeID)
	case !errors.Is(err, context.Canceled):
		h.unreachable[broker.NodeID], h.dialFailed = err, time.Now()
	}
}

func (h *health) OnBrokerRead(broker kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch request := kmsg.Key(key); {
	case request == kmsg.ApiVersions || err == nil && (request == kmsg.SASLHandshake || request == kmsg.SASLAuthenticate):
	case err == nil:
		h.answered = time.Now()
		delete(h.unreachable, broker.NodeID)
	case !errors.Is(err, io.EOF) || !h.answered.IsZero():
	case h.hungUp.IsZero():
		h.hungUp = time.Now()
	case time.Since(h.hungUp) > hangUpLimit:
		h.fail(fmt.Errorf("kafkaretry: %s has hung up after every handshake for %v; perhaps the SASL credentials are missing or refused: %w", broker.Host, hangUpLimit, err))
	}
}
