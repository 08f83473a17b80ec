package natsretry_test

import (
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/natsretry"
	"github.com/rebound-go/rebound/test/brokertest"
)

const traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"

// fixture reads messages that an earlier release stored. Never change those files.
func fixture(t *testing.T, name string) (messages []*nats.Msg) {
	text, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &messages))
	require.NotEmpty(t, messages)
	return messages
}

func (r *rig) send(messages ...*nats.Msg) {
	for _, msg := range messages {
		_, err := r.js.PublishMsg(r.t.Context(), msg)
		require.NoError(r.t, err)
	}
}

// letters fetches the first n dead letters with a new consumer.
func (r *rig) letters(n int) (all []jetstream.Msg, reader jetstream.Consumer) {
	reader, err := r.js.CreateConsumer(r.t.Context(), "DEAD", jetstream.ConsumerConfig{InactiveThreshold: time.Hour})
	require.NoError(r.t, err)
	for range n {
		letter, err := reader.Next()
		require.NoError(r.t, err)
		all = append(all, letter)
	}
	return all, reader
}

func unacknowledged(t *testing.T, c jetstream.Consumer) int {
	info, err := c.Info(t.Context())
	require.NoError(t, err)
	return info.NumAckPending
}

func TestDeadLettersOfTheFirstReleaseAreReadAndReplayed(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{})
	r.send(fixture(t, "dead-letters-format-1.json")...)
	from := func(offset string) consumer.Origin {
		return consumer.Origin{Address: "in", Partition: "IN", Offset: offset}
	}
	want := []natsretry.DeadLetter{{
		DeadLetter: consumer.DeadLetter{Origin: from("1"), Attempts: 2, Error: "retries exhausted after 2 attempts: flaky"},
		Message:    &nats.Msg{Subject: "in", Header: nats.Header{}, Data: []byte("plain")},
	}, {
		DeadLetter: consumer.DeadLetter{Origin: from("2"), Attempts: 1, Error: "no  ééééé"},
		Message: &nats.Msg{Subject: "in", Data: []byte{0, 255}, Header: nats.Header{
			"traceparent": {traceparent}, "tags": {"a", "b"}, "Rebound-Mine": {"kept"}, "Nats-Msg-Id": {"order-7"},
		}},
	}, {
		DeadLetter: consumer.DeadLetter{Origin: from("3"), Attempts: 1},
		Message:    &nats.Msg{Subject: "in", Header: nats.Header{"Status": {""}}, Data: []byte{}},
	}}

	letters, reader := r.letters(len(want))
	for i, letter := range letters {
		read, err := natsretry.ReadDeadLetter(letter)
		require.NoError(t, err)
		assert.Equal(t, want[i], read)
		require.NoError(t, natsretry.Replay(t.Context(), r.js, letter))
	}
	assert.Zero(t, unacknowledged(t, reader))
	replayed := r.stored("IN")
	require.Len(t, replayed, len(want))
	assert.Equal(t, want[1].Message.Header, replayed[1].Header)
	assert.Equal(t, want[1].Message.Data, replayed[1].Data)
}

func TestReplayWithinTheDuplicateWindowFailsUntilItIsOver(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{})
	r.send(&nats.Msg{Subject: "in", Data: []byte("x"), Header: nats.Header{"Nats-Msg-Id": {"mine"}}})
	require.NoError(t, r.giveUp(1, "dead"))
	letters, reader := r.letters(1)
	require.ErrorIs(t, natsretry.Replay(t.Context(), r.js, letters[0]), natsretry.ErrDuplicate)
	assert.Equal(t, 1, unacknowledged(t, reader))

	_, err := r.js.UpdateStream(t.Context(), jetstream.StreamConfig{Name: "IN", Subjects: []string{"in"}, Duplicates: 100 * time.Millisecond})
	require.NoError(t, err)
	brokertest.Await(t, "the window to end", func() bool { return natsretry.Replay(t.Context(), r.js, letters[0]) == nil })
	assert.Len(t, r.stored("IN"), 2)
}

func TestFailedReplayLeavesTheLetter(t *testing.T) {
	t.Parallel()
	for want, header := range map[string]nats.Header{
		"Rebound-Origin is missing": {"Rebound-Format": {"1"}},
		"reads only format 1":       {"Rebound-Format": {"2"}, "Rebound-Origin": {"in"}},
		"no stream stores":          {"Rebound-Origin": {"missing"}},
		"Interest retention":        {"Rebound-Origin": {"unread"}},
		"not a subject":             {"Rebound-Origin": {"in x"}},
		"is one of the server's":    {"Rebound-Origin": {"$JS.API.STREAM.PURGE.IN"}},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, jetstream.ConsumerConfig{})
			r.createStream(jetstream.StreamConfig{Name: "UNREAD", Subjects: []string{"unread"}, Retention: jetstream.InterestPolicy})
			r.publish(1)
			r.send(&nats.Msg{Subject: "dead", Header: header})
			letters, reader := r.letters(1)
			require.ErrorContains(t, natsretry.Replay(t.Context(), r.js, letters[0]), want)
			assert.Equal(t, 1, unacknowledged(t, reader))
			assert.Len(t, r.stored("IN"), 1)
		})
	}
}

func TestReplayReachesItsConsumerOrLeavesTheLetter(t *testing.T) {
	t.Parallel()
	type (
		stream    = jetstream.StreamConfig
		transform = jetstream.SubjectTransformConfig
	)
	sourcing := func(transforms ...transform) stream {
		return stream{Sources: []*jetstream.StreamSource{{Name: "UP", SubjectTransforms: transforms}}}
	}
	for name, c := range map[string]struct {
		origin           stream
		subject, refusal string
	}{
		"transformed again":     {stream{Subjects: []string{"a.>"}, SubjectTransform: &transform{Source: "a.>", Destination: "a.v2.>"}}, "a.x", "SubjectTransform"},
		"through a function":    {stream{Subjects: []string{"a.>"}, SubjectTransform: &transform{Source: "a.*.*", Destination: "a.$2.$1"}}, "a.x.y", "SubjectTransform"},
		"into another stream":   {stream{Subjects: []string{"a.>"}, SubjectTransform: &transform{Destination: "up.>"}}, "a.x", "stream UP stores"},
		"sourced and renamed":   {sourcing(transform{Source: "up.x", Destination: "up.y"}), "up.x", "stream UP stores"},
		"transformed only once": {stream{Subjects: []string{"a.>"}, SubjectTransform: &transform{Source: "a.*", Destination: "a.v2.$1"}}, "a.x", ""},
		"transformed to itself": {stream{Subjects: []string{"a.>"}, SubjectTransform: &transform{Source: "a.*", Destination: "a.all"}}, "a.x", ""},
		"sourced":               {sourcing(), "up.x", ""},
		"sourced with a filter": {sourcing(transform{Source: "up.x"}), "up.x", ""},
		"mirrored":              {stream{Mirror: &jetstream.StreamSource{Name: "UP"}}, "up.x", ""},
		"with a no-break space": {stream{Subjects: []string{"a.>"}}, "a.x\u00a0y", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, jetstream.ConsumerConfig{})
			r.createStream(stream{Name: "UP", Subjects: []string{"up.>"}})
			c.origin.Name = "ORIGIN"
			var err error
			r.consumer, err = r.createStream(c.origin).CreateConsumer(t.Context(), jetstream.ConsumerConfig{Durable: "c"})
			require.NoError(t, err)
			r.send(&nats.Msg{Subject: c.subject, Data: []byte("x")})
			require.NoError(t, r.giveUp(1, "dead"))
			letters, reader := r.letters(1)
			before := r.count("UP") + r.count("ORIGIN")

			err = natsretry.Replay(t.Context(), r.js, letters[0])
			if c.refusal != "" {
				require.ErrorContains(t, err, c.refusal)
				assert.Equal(t, 1, unacknowledged(t, reader))
				assert.Equal(t, before, r.count("UP")+r.count("ORIGIN"))
				return
			}
			require.NoError(t, err)
			r.awaitCount("ORIGIN", 2)
			stored := r.stored("ORIGIN")
			assert.Equal(t, stored[0].Subject, stored[1].Subject)
		})
	}
}
