package natsretry_test

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/natsretry"
	"github.com/rebound-go/rebound/test/brokertest"
)

// letterOf returns dead letter n of the consumer "c", with pairs of other headers.
func letterOf(n int, more ...string) *nats.Msg {
	msg := &nats.Msg{Subject: "dead", Data: []byte(strconv.Itoa(n)), Header: nats.Header{
		"Rebound-Origin": {"in"}, "Rebound-Origin-Partition": {"IN"}, "Rebound-Origin-Offset": {strconv.Itoa(n + 1)}, "Rebound-Origin-Group": {"c"},
	}}
	for i := 0; i < len(more); i += 2 {
		msg.Header.Set(more[i], more[i+1])
	}
	return msg
}

func listAll(ctx context.Context, js jetstream.JetStream, subject string) (letters []natsretry.Letter, _ error) {
	for letter, err := range natsretry.ListDeadLetters(ctx, js, subject) {
		if err != nil {
			return letters, err
		}
		letters = append(letters, letter)
	}
	return letters, nil
}

func (r *rig) list() []natsretry.Letter {
	letters, err := listAll(r.t.Context(), r.js, "dead")
	require.NoError(r.t, err)
	return letters
}

func (r *rig) listed() (payloads []string) {
	for _, letter := range r.list() {
		payloads = append(payloads, string(letter.Message.Data))
	}
	return payloads
}

// setUpParking leaves the parking of "c" as a consumer that has stopped does.
func (r *rig) setUpParking() {
	sub := r.start(quickly, parkingIn(r.js), r.handle)
	brokertest.Await(r.t, "the parking", func() bool { return len(r.parkingConsumers()) > 0 })
	sub.Cancel()
	<-sub.Done()
}

func TestListingHasTheLettersThatWereThereWhenItBegan(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]jetstream.StreamConfig{
		"limits":      {AllowDirect: true},
		"work queue":  {Retention: jetstream.WorkQueuePolicy},
		"transformed": {SubjectTransform: &jetstream.SubjectTransformConfig{Source: "dead", Destination: "kept"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, jetstream.ConsumerConfig{})
			require.NoError(t, r.js.DeleteStream(t.Context(), "DEAD"))
			config.Name, config.Subjects = "DEAD", []string{"dead", "other"}
			stream := r.createStream(config)
			assert.Empty(t, r.list())
			r.send(letterOf(0), letterOf(1), &nats.Msg{Subject: "other"}, letterOf(2), letterOf(3))
			require.NoError(t, stream.DeleteMsg(t.Context(), 5))
			var seen []string
			for letter, err := range natsretry.ListDeadLetters(t.Context(), r.js, "dead") {
				require.NoError(t, err)
				seen = append(seen, letter.Name)
				r.send(letterOf(9))
			}
			assert.Equal(t, []string{"message 1 of DEAD", "message 2 of DEAD", "message 4 of DEAD"}, seen)
			for _, err := range natsretry.ListDeadLetters(t.Context(), r.js, "dead") {
				require.NoError(t, err)
				break
			}
			assert.Len(t, r.list(), 6, "a listing consumes nothing")
			assert.Equal(t, -1, r.count("DEAD_REPLAYED"), "and writes nothing")
		})
	}
}

func TestListingSaysWhyItCannotBegin(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{})
	r.createStream(jetstream.StreamConfig{Name: "A", Subjects: []string{"a.*"}, SubjectTransform: &jetstream.SubjectTransformConfig{Source: "a.*", Destination: "b.$1"}})
	for subject, want := range map[string]string{"mistyped": "stream not found", "a.>": "wildcard", "a.x": "SubjectTransform"} {
		_, err := listAll(t.Context(), r.js, subject)
		assert.ErrorContains(t, err, want)
	}
}

func TestReplayToAllIsCountedAndRecorded(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{})
	r.publish(1)
	for replays := range 3 {
		require.NoError(t, r.giveUp(1, "dead"))
		letters := r.list()
		require.Len(t, letters, 1)
		assert.Equal(t, replays, letters[0].Replays)
		require.NoError(t, letters[0].ReplayToAll(t.Context()))
		require.NoError(t, letters[0].ReplayToAll(t.Context()))
	}
	stored := r.stored("IN")
	require.Len(t, stored, 4)
	assert.Equal(t, nats.Header{"Rebound-Replays": {"3"}}, stored[3].Header)
}

func TestReplayToGroupHasFreshRetriesAndAnIDOfItsOwn(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{})
	r.send(&nats.Msg{Subject: "in", Header: nats.Header{"Nats-Msg-Id": {"mine"}}})
	var attempts brokertest.Journal
	r.start(quickly.WithMaxRetries(1), parkingIn(r.js), func(ctx context.Context, msg jetstream.Msg) (int, error) {
		attempts.Note(retry.AttemptFrom(ctx).Number)
		assert.Equal(t, []string{"in", "mine"}, []string{msg.Subject(), msg.Headers().Get("Nats-Msg-Id")})
		return 0, errFlaky
	})
	r.awaitCount("DEAD", 1)
	first := r.list()[0]
	require.ErrorIs(t, first.ReplayToAll(t.Context()), natsretry.ErrDuplicate)
	require.NoError(t, first.ReplayToGroup(t.Context(), "PARKED"))
	r.awaitCount("DEAD", 2)

	second := r.list()[0]
	first.Origin.Time = first.Origin.Time.Add(time.Nanosecond)
	assert.Equal(t, first.Origin, second.Origin)
	assert.Equal(t, []int{1, 2}, []int{second.Replays, second.Attempts})
	assert.Equal(t, []int{1, 2, 1, 2}, attempts.All())
	assert.Equal(t, 1, r.count("IN"))
}

func TestLetterThatCannotBeReplayedStopsNoListingAndIsKept(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{})
	r.setUpParking()
	// nats.go cannot write headers that it cannot read.
	raw, err := new(net.Dialer).DialContext(t.Context(), "tcp", r.js.Conn().ConnectedAddr())
	require.NoError(t, err)
	defer func() { _ = raw.Close() }()
	_, err = raw.Write([]byte("CONNECT {\"headers\":true}\r\nHPUB dead 8 8\r\nJUNK\r\n\r\n\r\n"))
	require.NoError(t, err)
	r.awaitCount("DEAD", 1)
	large := letterOf(7)
	large.Data = make([]byte, int(r.js.Conn().MaxPayload())-150)
	r.send(&nats.Msg{Subject: "dead", Header: nats.Header{"Status": {"404"}}}, letterOf(2, "Rebound-Format", "2"), letterOf(3, "Rebound-Origin-Group", ""),
		letterOf(4, "Rebound-Origin-Group", "other"), letterOf(5, "Rebound-Origin-Group", "c.> x"), letterOf(6, "Rebound-Origin-Offset", "x"), large, letterOf(8))

	letters := r.list()
	require.Len(t, letters, 9)
	for i, want := range []string{
		"could not decode headers", "Origin is missing", "only format 1", "names no group", `no parking of consumer "other"`, "no parking", "not a position", "maximum payload",
	} {
		require.ErrorContains(t, letters[i].ReplayToGroup(t.Context(), "PARKED"), want)
		assert.Equal(t, i < 3, letters[i].Damage != nil)
	}
	require.ErrorContains(t, letters[8].ReplayToGroup(t.Context(), "MISTYPED"), "stream not found")
	require.NoError(t, letters[8].ReplayToGroup(t.Context(), "PARKED"))
	assert.Len(t, r.list(), 8)
	assert.Equal(t, []int{0, 1}, []int{r.count("IN"), r.count("PARKED")})
}

func TestLetterWithNoRoomForItsCountIsReplayedWithoutIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{})
	r.createStream(jetstream.StreamConfig{Name: "TIGHT", Subjects: []string{"tight"}, MaxMsgSize: 1000})
	letter := letterOf(0, "Rebound-Origin", "tight")
	letter.Data = make([]byte, 1000)
	r.send(letter)
	require.NoError(t, r.list()[0].ReplayToAll(t.Context()))
	assert.Equal(t, letter.Data, r.stored("TIGHT")[0].Data)
}

// meddler calls after once the server has answered a publish, and returns its error.
type meddler struct {
	jetstream.JetStream
	after func(subject string) error
}

func (m meddler) PublishMsg(ctx context.Context, msg *nats.Msg, opts ...jetstream.PublishOpt) (*jetstream.PubAck, error) {
	ack, err := m.JetStream.PublishMsg(ctx, msg, opts...)
	if err != nil {
		return nil, err
	}
	return ack, m.after(msg.Subject)
}

func TestCrashBeforeTheRecordLosesNothing(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		replay func(natsretry.Letter, context.Context) error
		stream string
		copies int
	}{
		"to all":       {natsretry.Letter.ReplayToAll, "IN", 2},
		"to the group": {func(l natsretry.Letter, ctx context.Context) error { return l.ReplayToGroup(ctx, "PARKED") }, "PARKED", 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, jetstream.ConsumerConfig{})
			r.setUpParking()
			r.send(letterOf(0))
			doomed := connect(t, r.js.Conn().ConnectedUrl())
			letters, err := listAll(t.Context(), meddler{doomed, func(subject string) error {
				if !strings.HasSuffix(subject, ".probe") {
					doomed.Conn().Close()
				}
				return nil
			}}, "dead")
			require.NoError(t, err)
			require.NoError(t, test.replay(letters[0], t.Context()))

			require.Len(t, r.list(), 1)
			require.NoError(t, test.replay(r.list()[0], t.Context()))
			assert.Equal(t, test.copies, r.count(test.stream))
			assert.Empty(t, r.list())
		})
	}
}

func TestReplayThatHasPublishedReportsNoFailure(t *testing.T) {
	t.Parallel()
	replay := func(ctx context.Context, r *rig, js jetstream.JetStream, policy jetstream.AckPolicy) jetstream.Consumer {
		r.send(letterOf(0, "Rebound-Original-Nats-Msg-Id", "mine"))
		reader, err := r.js.CreateConsumer(ctx, "DEAD", jetstream.ConsumerConfig{Durable: "reader", AckPolicy: policy})
		require.NoError(r.t, err)
		letter, err := reader.Next()
		require.NoError(r.t, err)
		require.NoError(r.t, natsretry.Replay(ctx, js, letter))
		assert.Equal(r.t, 1, r.count("IN"))
		return reader
	}
	t.Run("when its answer was lost", func(t *testing.T) {
		t.Parallel()
		r, lost := newRig(t, jetstream.ConsumerConfig{}), nats.ErrTimeout
		replay(t.Context(), r, meddler{r.js, func(string) (err error) { err, lost = lost, nil; return err }}, jetstream.AckExplicitPolicy)
	})
	t.Run("when its context ends", func(t *testing.T) {
		t.Parallel()
		r := newRig(t, jetstream.ConsumerConfig{})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		reader := replay(ctx, r, meddler{r.js, func(string) error { cancel(); return nil }}, jetstream.AckExplicitPolicy)
		assert.Zero(t, unacknowledged(t, reader))
	})
	t.Run("when the letter takes no ack", func(t *testing.T) {
		t.Parallel()
		r := newRig(t, jetstream.ConsumerConfig{})
		replay(t.Context(), r, r.js, jetstream.AckNonePolicy)
	})
	t.Run("when the ack is forbidden", func(t *testing.T) {
		slow(t)
		r := rigDenied(t, jetstream.ConsumerConfig{}, "$JS.ACK.>")
		assert.Equal(t, 1, unacknowledged(t, replay(t.Context(), r, r.js, jetstream.AckExplicitPolicy)))
	})
}

// lateToAnswer leaves its first look-up of a stream unanswered.
type lateToAnswer struct {
	jetstream.JetStream
	asked bool
}

func (l *lateToAnswer) StreamNameBySubject(ctx context.Context, subject string) (string, error) {
	if !l.asked {
		l.asked = true
		return "", nats.ErrTimeout
	}
	return l.JetStream.StreamNameBySubject(ctx, subject)
}

func TestReplayWaitsToCheckTheStreamBeforeItPublishes(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{})
	r.createStream(jetstream.StreamConfig{Name: "A", Subjects: []string{"a"}, SubjectTransform: &jetstream.SubjectTransformConfig{Source: "a", Destination: "b"}})
	r.send(letterOf(0, "Rebound-Origin", "a"))
	letters, _ := r.letters(1)
	require.ErrorContains(t, natsretry.Replay(t.Context(), &lateToAnswer{JetStream: r.js}, letters[0]), "SubjectTransform")
	assert.Zero(t, r.count("A"))
}

func TestTwoRunsAtOnceReplayEachLetterOnceToItsGroup(t *testing.T) {
	t.Parallel()
	const n = 20
	r := newRig(t, jetstream.ConsumerConfig{})
	r.setUpParking()
	for i := range n {
		r.send(letterOf(i))
	}
	var runs sync.WaitGroup
	for _, letters := range [][]natsretry.Letter{r.list(), r.list()} {
		runs.Go(func() {
			for _, letter := range letters {
				assert.NoError(t, letter.ReplayToGroup(t.Context(), "PARKED"))
			}
		})
	}
	runs.Wait()
	assert.Equal(t, n, r.count("PARKED"))
	assert.Empty(t, r.list())
}

func TestEachDocumentedPermissionForLettersIsNeededBeforeAnyPublish(t *testing.T) {
	t.Parallel()
	documented := []string{
		"$JS.API.STREAM.NAMES", "$JS.API.STREAM.INFO.DEAD", "$JS.API.STREAM.MSG.GET.DEAD", "$JS.API.STREAM.MSG.GET.DEAD_REPLAYED",
		"$JS.API.STREAM.INFO.DEAD_REPLAYED", "$JS.API.STREAM.CREATE.DEAD_REPLAYED", "rebound.replayed.DEAD.>",
		"$JS.API.STREAM.INFO.PARKED", "$JS.API.CONSUMER.INFO.PARKED.*", "rebound.parked.PARKED.>",
	}
	for _, denied := range append(documented, "nothing") {
		t.Run(denied, func(t *testing.T) {
			slow(t)
			allowed := append([]string{"$JS.API.CONSUMER.INFO.IN.c"}, documented...) // The first is for the rig.
			user, admin := rigAllowed(t, jetstream.ConsumerConfig{}, &server.Permissions{Publish: &server.SubjectPermission{Allow: allowed, Deny: []string{denied}}})
			r := rigOn(t, admin, 1, jetstream.ConsumerConfig{})
			r.setUpParking()
			r.send(letterOf(0))
			letters, err := listAll(t.Context(), user.js, "dead")
			if err == nil {
				err = letters[0].ReplayToGroup(t.Context(), "PARKED")
			}
			if denied == "nothing" {
				require.NoError(t, err)
				assert.Empty(t, r.list())
				return
			}
			require.ErrorIs(t, err, nats.ErrPermissionViolation)
			assert.Zero(t, r.count("PARKED"))
			assert.Len(t, r.list(), 1)
		})
	}
}

func TestRecordOfReplaysFormat1(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{})
	r.send(letterOf(0), letterOf(1), letterOf(2))
	r.createStream(jetstream.StreamConfig{Name: "DEAD_REPLAYED", Subjects: []string{"rebound.replayed.DEAD.*"}})
	want := fixture(t, "replays-format-1.json")
	r.send(want...)
	require.Len(t, r.list(), 3, "that record is of an earlier stream of this name")
	want[1].Subject = strings.Replace(want[1].Subject, "1767225600000000000", fmt.Sprint(r.stored("DEAD")[1].Time.UnixNano()), 1)
	r.send(want[1])
	assert.Equal(t, []string{"0", "2"}, r.listed())

	require.NoError(t, r.js.DeleteStream(t.Context(), "DEAD_REPLAYED"))
	require.NoError(t, r.list()[1].ReplayToAll(t.Context()))
	written := r.stored("DEAD_REPLAYED")
	require.Len(t, written, len(want))
	for i, record := range written {
		assert.Equal(t, want[i].Subject, record.Subject)
		assert.Equal(t, want[i].Header, record.Header)
		_, err := time.Parse(time.RFC3339, string(record.Data))
		assert.NoError(t, err)
	}
}

func TestStreamThatWouldNotKeepTheRecordIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{})
	r.createStream(jetstream.StreamConfig{Name: "DEAD_REPLAYED", Subjects: []string{"rebound.replayed.DEAD.*"}, Retention: jetstream.InterestPolicy})
	r.send(letterOf(0))
	require.ErrorContains(t, r.list()[0].ReplayToAll(t.Context()), "Interest retention")
	assert.Zero(t, r.count("IN"))
}

func TestLettersOfAnotherDomainAreListedAndReplayedThere(t *testing.T) {
	t.Parallel()
	hub, leaf := startSites(t)
	require.NoError(t, hub.js.DeleteStream(t.Context(), "DEAD"))
	leaf.setUpParking()
	leaf.send(letterOf(0))
	remote, err := jetstream.NewWithDomain(hub.js.Conn(), "leaf")
	require.NoError(t, err)
	letters, err := listAll(t.Context(), remote, "dead")
	require.NoError(t, err)
	brokertest.Await(t, "the replay", func() bool { return letters[0].ReplayToGroup(t.Context(), "PARKED") == nil })
	assert.Empty(t, leaf.list())
	assert.Equal(t, "rebound.replayed.DEAD.domain/leaf.probe", leaf.stored("DEAD_REPLAYED")[0].Subject)
	leaf.start(quickly, parkingIn(leaf.js), leaf.handle)
	brokertest.Await(t, "the message", func() bool { return leaf.Distinct() == 1 })
}
