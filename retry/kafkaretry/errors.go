package kafkaretry

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// refusals need an operator: credentials, permissions or settings are wrong.
var refusals = []error{
	kerr.SaslAuthenticationFailed, kerr.UnsupportedSaslMechanism, kerr.IllegalSaslState,
	kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed,
	kerr.UnknownTopicID, // The client reports it only when it has given up on a deleted topic.
	kerr.InvalidGroupID, kerr.InvalidSessionTimeout, kerr.InconsistentGroupProtocol, kerr.FencedInstanceID,
}

func isRefusal(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return untrusted || slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(err, refusal) })
}

// mayHeal reports whether the client gets over a poll's error by itself.
func mayHeal(err error) bool {
	_, lostSession := errors.AsType[*kgo.ErrGroupSession](err)
	_, rewound := errors.AsType[*kgo.ErrDataLoss](err)
	_, network := errors.AsType[net.Error](err)
	_, hungUp := errors.AsType[*kgo.ErrFirstReadEOF](err)
	return !isRefusal(err) && (lostSession || rewound || network || hungUp || kerr.IsRetriable(err) || kgo.IsRetryableBrokerErr(err))
}

func describe(e kgo.FetchError) error {
	if e.Topic == "" {
		return fmt.Errorf("kafkaretry: %w", e.Err)
	}
	return fmt.Errorf("kafkaretry: topic %s: %w", e.Topic, e.Err)
}

// loginWatch is a hook that hears of refused credentials, which never reach a poll.
type loginWatch struct {
	fail    func(error)
	served  atomic.Bool  // a broker has answered more than a handshake
	hangUps atomic.Int32 // since the last such answer
}

// maxHangUps tells a broker that refuses by hanging up from one that is restarting.
const maxHangUps = 4

func (w *loginWatch) OnBrokerConnect(broker kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if isRefusal(err) {
		w.fail(fmt.Errorf("kafkaretry: cannot log in to %s: %w", broker.Host, err))
	}
}

func (w *loginWatch) OnBrokerRead(broker kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, err error) {
	switch request := kmsg.Key(key); {
	case request == kmsg.ApiVersions || err == nil && (request == kmsg.SASLHandshake || request == kmsg.SASLAuthenticate):
	case err == nil:
		w.served.Store(true)
		w.hangUps.Store(0)
	case errors.Is(err, io.EOF) && (request == kmsg.SASLAuthenticate || !w.served.Load()):
		if w.hangUps.Add(1) == maxHangUps {
			w.fail(fmt.Errorf("kafkaretry: %s keeps hanging up after the handshake, so the SASL credentials are missing or refused: %w", broker.Host, err))
		}
	}
}
