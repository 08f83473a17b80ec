package kafkaretry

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

// severity says what to do about an error. Kafka's own "retriable" flag does not:
// some errors without it pass, and some with it never do.
type severity int

const (
	passing  severity = iota // the cluster or the network is changing, or away: wait
	doubtful                 // it may pass, but not once it has lasted for doubtLimit
	refused                  // it needs an operator
)

const doubtLimit = 10 * time.Second

// errDeleted tells a topic that has gone from one that is yet to be created.
var errDeleted = errors.New("the topic seems to have been deleted")

var severities = map[severity][]error{
	refused: {
		kerr.SaslAuthenticationFailed, kerr.UnsupportedSaslMechanism, kerr.IllegalSaslState,
		kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed,
		kerr.InvalidGroupID, kerr.InvalidSessionTimeout, kerr.InconsistentGroupProtocol, kerr.InvalidRegularExpression,
		kerr.FencedInstanceID, kerr.UnreleasedInstanceID, kerr.UnsupportedAssignor,
		kerr.InvalidTopicException, kerr.InvalidConfig, kerr.PolicyViolation, kerr.InvalidRecord,
		kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.CorruptMessage, kerr.OffsetOutOfRange,
	},
	doubtful: {errDeleted, kerr.UnknownTopicID, kerr.InconsistentTopicID},
	passing: {
		kerr.RebalanceInProgress, kerr.IllegalGeneration, kerr.UnknownMemberID, kerr.StaleMemberEpoch, kerr.FencedMemberEpoch,
		kerr.FencedLeaderEpoch, kerr.BrokerNotAvailable, context.DeadlineExceeded, context.Canceled,
	},
}

// away marks the failure of a connection, which a user's Dialer may put in any words.
type away struct{ error }

func (e away) Unwrap() error { return e.error }

// isUnknown reports whether err is neither a broker's answer nor a known failure.
func isUnknown(err error) bool { return classify(err) == doubtful && !is[*kerr.Error](err) }

func classify(err error) severity {
	for level, errs := range severities {
		if slices.ContainsFunc(errs, func(known error) bool { return errors.Is(err, known) }) {
			return level
		}
	}
	switch {
	case is[*tls.CertificateVerificationError](err):
		return refused
	case err == nil || is[away](err) || is[net.Error](err) || is[*kgo.ErrFirstReadEOF](err) || kerr.IsRetriable(err) || kgo.IsRetryableBrokerErr(err):
		return passing
	case is[*kerr.Error](err):
		return doubtful
	case is[*kgo.ErrGroupSession](err):
		return passing
	}
	return doubtful
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// doubt times a run of doubtful errors.
type doubt struct{ since time.Time }

// isFinal reports whether it is time to give up on a failure.
func (d *doubt) isFinal(err error) bool {
	level := classify(err)
	if level == doubtful && d.since.IsZero() {
		d.since = time.Now()
	}
	return level == refused || level == doubtful && time.Since(d.since) >= doubtLimit
}
