package natsretry_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/natsretry"
	"github.com/rebound-go/rebound/test/brokertest"
)

// giveUp consumes n messages that fail at once, and sends them to subject.
func (r *rig) giveUp(n int, subject string) error {
	results := natsretry.Consume(r.consumer, retry.Policy{}, options{DeadLetter: natsretry.DeadLetterTo(r.js, subject)}, failing)
	return r.endOf(operators.Take(results, n).Subscribe(r.t.Context(), func(result) {}))
}

func TestGivingUpWithoutAStoredDeadLetterLosesNothing(t *testing.T) {
	slow(t)
	r := newRig(t, jetstream.ConsumerConfig{AckWait: time.Hour})
	r.createStream(jetstream.StreamConfig{Name: "FULL", Subjects: []string{"full"}, MaxMsgs: 1, Discard: jetstream.DiscardNew})
	_, err := r.js.Publish(t.Context(), "full", nil)
	require.NoError(t, err)
	r.createStream(jetstream.StreamConfig{Name: "TINY", Subjects: []string{"tiny"}, MaxBytes: 8})
	r.createStream(jetstream.StreamConfig{Name: "MUTE", Subjects: []string{"mute"}, NoAck: true})
	r.publish(3)
	for want, deadLetter := range map[string]func(context.Context, jetstream.Msg, error) error{
		"stays unacknowledged":          nil,
		"no stream stores that subject": natsretry.DeadLetterTo(r.js, "missing"),
		"MaxBytes":                      natsretry.DeadLetterTo(r.js, "tiny"),
		"maximum messages":              natsretry.DeadLetterTo(r.js, "full"),
		"NoAck":                         natsretry.DeadLetterTo(r.js, "mute"),
		"go round":                      natsretry.DeadLetterTo(r.js, "in"),
	} {
		err := r.endOf(r.start(retry.Policy{}, options{DeadLetter: deadLetter}, failing))
		assert.ErrorContains(t, err, want)
		assert.ErrorIs(t, err, errFlaky)
	}
	r.start(quickly, options{}, r.handle)
	r.awaitAll()
}

func TestDeadLetterKeepsTheMessageWhole(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{})
	_, err := r.js.PublishMsg(t.Context(), &nats.Msg{Subject: "in", Data: []byte{0, 255}, Header: nats.Header{
		"trace": {"a", "b"}, "Nats-Msg-Id": {"mine"}, "Nats-Expected-Stream": {"IN"}, "Rebound-Attempts": {"99"},
	}})
	require.NoError(t, err)
	store := natsretry.DeadLetterTo(r.js, "dead")
	twice := func(ctx context.Context, m jetstream.Msg, err error) error {
		return errors.Join(store(ctx, m, err), store(ctx, m, err))
	}
	_, err = natsretry.Consume(r.consumer, quickly, options{DeadLetter: twice}, func(ctx context.Context, m jetstream.Msg) (int, error) {
		assert.Equal(t, []byte{0, 255}, m.Data(), "a retry sees no change")
		m.Data()[0], m.Headers()["trace"][0] = 1, "changed"
		m.Headers().Set("added", "by the handler")
		assert.Equal(t, "by the handler", m.Headers().Get("added"))
		if retry.AttemptFrom(ctx).Number == 1 {
			return 0, errFlaky
		}
		return 0, retry.Permanent(errors.New("no\r\nStatus: 503"))
	}).First(t.Context())
	require.NoError(t, err)

	letters := r.stored("DEAD")
	require.Len(t, letters, 1, "the second copy is dropped")
	assert.Equal(t, []byte{0, 255}, letters[0].Data)
	letters[0].Header.Del("Nats-Msg-Id")
	assert.Equal(t, nats.Header{
		"trace": {"a", "b"}, "Rebound-Original-Nats-Msg-Id": {"mine"}, "Rebound-Original-Nats-Expected-Stream": {"IN"},
		"Rebound-Format": {"1"}, "Rebound-Origin": {"in"}, "Rebound-Origin-Partition": {"IN"}, "Rebound-Origin-Offset": {"1"},
		"Rebound-Origin-Group": {"c"}, "Rebound-Origin-Time": {r.stored("IN")[0].Time.UTC().Format(time.RFC3339Nano)},
		"Rebound-Attempts": {"2"}, "Rebound-Error": {"no  Status: 503"},
	}, letters[0].Header)
}

func TestMessageAtASizeLimitIsStoredWithItsWholePayload(t *testing.T) {
	t.Parallel()
	const limit = 4096
	for name, limits := range map[string]struct{ server, stream int32 }{"server": {server: limit}, "stream": {stream: limit}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startServer(t, &server.Options{MaxPayload: limits.server})
			r := rigOn(t, connect(t, s.ClientURL()), 1, jetstream.ConsumerConfig{})
			r.createStream(jetstream.StreamConfig{Name: "TIGHT", Subjects: []string{"tight"}, MaxMsgSize: limits.stream})
			messages := []*nats.Msg{
				{Data: make([]byte, limit-200)},
				{Data: make([]byte, limit-40)},
				{Data: make([]byte, limit)},
				{Data: make([]byte, limit-38), Header: nats.Header{"Nats-Msg-Id": {"mine"}, "a": {"b"}}},
			}
			for _, msg := range messages {
				msg.Subject = "in"
				_, err := r.js.PublishMsg(t.Context(), msg)
				require.NoError(t, err)
			}
			require.NoError(t, r.giveUp(len(messages), "tight"))

			letters := r.stored("TIGHT")
			require.Len(t, letters, len(messages))
			for i, letter := range letters {
				assert.Len(t, letter.Data, len(messages[i].Data))
			}
			assert.Equal(t, "1", letters[0].Header.Get("Rebound-Origin-Offset"))
			assert.Equal(t, nats.Header{"Rebound-Origin": {"in"}}, letters[1].Header)
			assert.Equal(t, "b", letters[3].Header.Get("a"))
		})
	}
}

func TestMessageAtTheLimitOnHeadersIsStored(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{})
	long := strings.Repeat("x", 1<<16-100)
	_, err := r.js.PublishMsg(t.Context(), &nats.Msg{Subject: "in", Header: nats.Header{"long": {long}}})
	require.NoError(t, err)
	require.NoError(t, r.giveUp(1, "dead"))
	assert.Equal(t, long, r.stored("DEAD")[0].Header.Get("long"))
}

func TestStreamThatWouldDropTheDeadLetterIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{AckWait: time.Hour})
	interest := r.createStream(jetstream.StreamConfig{Name: "INTEREST", Subjects: []string{"lost.>"}, Retention: jetstream.InterestPolicy})
	r.publish(1)
	for _, filter := range []string{"lost.other.*", "lost.*", "lost.*.b"} {
		require.ErrorContains(t, r.giveUp(1, "lost.a.b"), "Interest retention")
		_, err := interest.CreateConsumer(t.Context(), jetstream.ConsumerConfig{FilterSubject: filter, InactiveThreshold: time.Hour})
		require.NoError(t, err)
	}
	require.NoError(t, r.giveUp(1, "lost.a.b"))
	assert.Len(t, r.stored("INTEREST"), 1)
}

func TestDeadLetterWithFewPermissions(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ denied, subject, want string }{
		"to publish":                       {"dead", "dead", "Permissions Violation"},
		"to look up a stream":              {"$JS.API.STREAM.>", "dead", ""},
		"to look up a stream that is gone": {"$JS.API.STREAM.>", "missing", "no stream"},
	} {
		t.Run(name, func(t *testing.T) {
			slow(t)
			r := rigDenied(t, jetstream.ConsumerConfig{}, c.denied)
			r.publish(50)
			if err := r.giveUp(50, c.subject); c.want == "" {
				assert.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, c.want)
			}
		})
	}
}

func TestDeadLetterWaitsForAQuorum(t *testing.T) {
	slow(t)
	c := startCluster(t)
	r := rigOn(t, connect(t, c.urls), 3, jetstream.ConsumerConfig{})
	r.publish(1)
	msg, err := r.consumer.Next()
	require.NoError(t, err)
	dead, err := r.js.Stream(t.Context(), "DEAD")
	require.NoError(t, err)
	followers := dead.CachedInfo().Cluster.Replicas
	for _, follower := range followers {
		c.stop(follower.Name)
	}

	stored := make(chan error, 1)
	go func() { stored <- natsretry.DeadLetterTo(r.js, "dead")(t.Context(), msg, errFlaky) }()
	assert.Never(t, func() bool { return len(stored) > 0 }, 8*time.Second, 100*time.Millisecond)
	for _, follower := range followers {
		c.start(follower.Name)
	}
	brokertest.Await(t, "the dead letter", func() bool { return len(stored) > 0 })
	assert.NoError(t, <-stored)
}

func TestDeadLetterThatItsOwnConsumerWouldReadIsRefused(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		filter    string
		transform *jetstream.SubjectTransformConfig
		refused   bool
	}{
		"with no filter":      {refused: true},
		"with a wildcard":     {filter: "*", refused: true},
		"through a transform": {filter: "in", transform: &jetstream.SubjectTransformConfig{Source: "failed", Destination: "in"}, refused: true},
		"outside the filter":  {filter: "in"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, jetstream.ConsumerConfig{FilterSubject: c.filter})
			_, err := r.js.UpdateStream(t.Context(), jetstream.StreamConfig{Name: "IN", Subjects: []string{"in", "failed"}, SubjectTransform: c.transform})
			require.NoError(t, err)
			r.publish(1)
			opts := parkingIn(r.js)
			opts.DeadLetter = natsretry.DeadLetterTo(r.js, "failed")
			_, err = natsretry.Consume(r.consumer, quickly.WithMaxRetries(1), opts, failing).First(t.Context())
			if c.refused {
				require.ErrorContains(t, err, "go round")
				assert.Equal(t, []int{1, 1}, []int{r.count("IN"), r.count("PARKED")})
			} else {
				require.NoError(t, err)
				assert.Equal(t, 2, r.count("IN"))
			}
		})
	}
}

func TestDeadLetterThatATransformHidesFromEveryConsumerIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{AckWait: time.Hour})
	interest := r.createStream(jetstream.StreamConfig{
		Name: "INTEREST", Subjects: []string{"lost.>"}, Retention: jetstream.InterestPolicy,
		SubjectTransform: &jetstream.SubjectTransformConfig{Source: "lost.>", Destination: "kept.>"},
	})
	r.publish(1)
	for _, filter := range []string{"lost.a.b", "kept.a.b"} {
		require.ErrorContains(t, r.giveUp(1, "lost.a.b"), "Interest retention")
		_, err := interest.CreateConsumer(t.Context(), jetstream.ConsumerConfig{FilterSubject: filter, InactiveThreshold: time.Hour})
		require.NoError(t, err)
	}
	require.NoError(t, r.giveUp(1, "lost.a.b"))
	assert.Len(t, r.stored("INTEREST"), 1)
}
