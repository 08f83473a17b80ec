package natsretry

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
)

// blindTime is how long a publish may go unanswered when the user may not ask whether
// its stream exists. It outlasts an election.
const blindTime = 20 * time.Second

// publish returns once a stream has confirmed msg. It waits for a server that is
// away, and fails on a refusal. A missing permission is recognised by subjects, a
// prefix of msg's subject.
func publish(ctx context.Context, js jetstream.JetStream, msg *nats.Msg, subjects string) (*jetstream.PubAck, error) {
	activity := "publishing on " + subjects
	defer consumer.Report(ctx, activity, nil)
	s := silence{js: js, subject: msg.Subject}
	return retry.Do(ctx, patience, func(ctx context.Context) (*jetstream.PubAck, error) {
		refusal := refusals(js.Conn(), subjects)
		ack, err := within(ctx, func(ctx context.Context) (*jetstream.PubAck, error) { return js.PublishMsg(ctx, msg) })
		if !mayPass(err) {
			return ack, retry.Permanent(err)
		}
		if err := refusal(); err != nil {
			return nil, retry.Permanent(fmt.Errorf("check the user's permissions: %w", err))
		}
		consumer.Report(ctx, activity, explain(activity, err))
		return nil, s.diagnose(ctx, err)
	})
}

// silence looks into a run of publishes that have failed in a way that may pass.
type silence struct {
	js         jetstream.JetStream
	subject    string
	missing    bool      // the last lookup found no stream
	blindSince time.Time // every lookup has been forbidden since then
}

// diagnose marks failure as permanent if no stream is there to answer.
func (s *silence) diagnose(ctx context.Context, failure error) error {
	if !isSilence(failure) {
		*s = silence{js: s.js, subject: s.subject}
		return failure
	}
	refusal := refusals(s.js.Conn(), apiPrefix(s.js))
	_, err := within(ctx, func(ctx context.Context) (string, error) { return s.js.StreamNameBySubject(ctx, s.subject) })

	// A server that is stopping may have forgotten the stream, so one lookup is not enough.
	wasMissing := s.missing
	s.missing = errors.Is(err, jetstream.ErrStreamNotFound)
	if s.missing && wasMissing {
		return retry.Permanent(fmt.Errorf("no stream stores that subject: %w", failure))
	}

	forbidden := refusal()
	switch {
	case forbidden == nil || err == nil:
		s.blindSince = time.Time{}
	case s.blindSince.IsZero():
		s.blindSince = time.Now()
	case time.Since(s.blindSince) > blindTime:
		return retry.Permanent(fmt.Errorf("no stream has answered for %v, and the user may not ask whether there is one (%w): %w", blindTime, forbidden, failure))
	}
	return failure
}

// apiPrefix is how the subjects of js's requests begin.
func apiPrefix(js jetstream.JetStream) string {
	if prefix := js.Options().APIPrefix; prefix != "" {
		return prefix
	}
	return "$JS."
}
