// Package fault says which of Kafka's errors are worth waiting out.
package fault

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Severity says what to do about an error. Kafka's own "retriable" flag does not:
// some errors without it pass, and some with it never do.
type Severity int

// The severities, from the mildest.
const (
	Passing  Severity = iota // the cluster or the network is changing, or away: wait
	Doubtful                 // it may pass, but not once it has lasted for doubtLimit
	Refused                  // it needs an operator
)

const doubtLimit = 10 * time.Second

// ErrDeleted tells a topic that has gone from one that is yet to be created.
var ErrDeleted = errors.New("the topic seems to have been deleted")

var severities = map[Severity][]error{
	Refused: {
		kerr.SaslAuthenticationFailed, kerr.UnsupportedSaslMechanism, kerr.IllegalSaslState,
		kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed,
		kerr.InvalidGroupID, kerr.InvalidSessionTimeout, kerr.InconsistentGroupProtocol, kerr.InvalidRegularExpression,
		kerr.FencedInstanceID, kerr.UnreleasedInstanceID, kerr.UnsupportedAssignor,
		kerr.InvalidTopicException, kerr.InvalidConfig, kerr.PolicyViolation, kerr.InvalidRecord,
		kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.CorruptMessage, kerr.OffsetOutOfRange,
	},
	Doubtful: {ErrDeleted, kerr.UnknownTopicID, kerr.InconsistentTopicID},
	Passing: {
		kerr.RebalanceInProgress, kerr.IllegalGeneration, kerr.UnknownMemberID, kerr.StaleMemberEpoch, kerr.FencedMemberEpoch,
		kerr.FencedLeaderEpoch, kerr.BrokerNotAvailable, context.DeadlineExceeded, context.Canceled,
	},
}

// Away marks the failure of a connection, which a user's Dialer may put in any words.
func Away(err error) error { return away{err} }

type away struct{ error }

func (e away) Unwrap() error { return e.error }

// IsUnknown reports whether err is neither a broker's answer nor a known failure.
func IsUnknown(err error) bool { return Classify(err) == Doubtful && !is[*kerr.Error](err) }

// Classify returns the severity of err. That of nil is Passing.
func Classify(err error) Severity {
	for level, errs := range severities {
		if slices.ContainsFunc(errs, func(known error) bool { return errors.Is(err, known) }) {
			return level
		}
	}
	switch {
	case is[*tls.CertificateVerificationError](err):
		return Refused
	case err == nil || is[away](err) || is[net.Error](err) || is[*kgo.ErrFirstReadEOF](err) || kerr.IsRetriable(err) || kgo.IsRetryableBrokerErr(err):
		return Passing
	case is[*kerr.Error](err):
		return Doubtful
	case is[*kgo.ErrGroupSession](err):
		return Passing
	}
	return Doubtful
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// Doubt times a run of doubtful errors.
type Doubt struct{ since time.Time }

// IsFinal reports whether it is time to give up on a failure.
func (d *Doubt) IsFinal(err error) bool {
	level := Classify(err)
	if level == Doubtful && d.since.IsZero() {
		d.since = time.Now()
	}
	return level == Refused || level == Doubtful && time.Since(d.since) >= doubtLimit
}
