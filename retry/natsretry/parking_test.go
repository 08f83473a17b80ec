package natsretry_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/natsretry"
	"github.com/rebound-go/rebound/test/brokertest"
)

const dueSubject = "rebound.parked.PARKED.IN.c.due"

// parkingIn parks every wait in the stream PARKED.
func parkingIn(js jetstream.JetStream) options {
	return options{Parking: natsretry.ParkIn(js, "PARKED"), ParkAfter: time.Millisecond, DeadLetter: natsretry.DeadLetterTo(js, "dead")}
}

func parkingStream() jetstream.StreamConfig {
	return jetstream.StreamConfig{Name: "PARKED", Subjects: []string{"rebound.parked.PARKED.>"}, AllowMsgSchedules: true}
}

func (r *rig) awaitCount(stream string, n int) {
	r.t.Helper()
	brokertest.Await(r.t, "the messages in "+stream, func() bool { return r.count(stream) == n })
}

func TestParkedMessageComesBackAsItFirstCame(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{})
	// Some of these would instruct the server, or pose as progress.
	header := nats.Header{
		"traceparent": {traceparent}, "tags": {"a", "b"}, "Nats-Msg-Id": {"mine"}, "Nats-Scheduler-Mine": {"x"}, "Rebound-Original-Nats-Msg-Id": {"y"},
		"Rebound-Parked-Format": {"1"}, "Rebound-Parked-Origin": {"elsewhere"}, "Rebound-Parked-Origin-Offset": {"9"},
		"Rebound-Parked-Attempts": {"99"}, "Rebound-Parked-Due": {"2999-01-01T00:00:00Z"}, "Rebound-Parked-Previous": {"1"},
	}
	r.publish(1)
	r.send(&nats.Msg{Subject: "in", Data: []byte("1"), Header: maps.Clone(header)})
	first, opts := r.stored("IN")[1], parkingIn(r.js)
	r.start(retry.MaxRetries(2).WithBackoff(backoff.Constant(50*time.Millisecond)), opts, func(ctx context.Context, m jetstream.Msg) (int, error) {
		if number(m) == 0 {
			return 0, nil
		}
		meta, err := m.Metadata()
		assert.NoError(t, err)
		assert.Equal(t, []any{"in", "IN", "c", uint64(2)}, []any{m.Subject(), meta.Stream, meta.Consumer, meta.Sequence.Stream})
		assert.WithinDuration(t, first.Time, meta.Timestamp, 0)
		assert.Equal(t, header, m.Headers())
		progress := opts.Parking.Progress(m)
		assert.False(t, time.Now().Before(progress.Due))
		assert.Equal(t, progress.Attempts+1, retry.AttemptFrom(ctx).Number)
		r.Note(progress.Attempts)
		m.Headers().Del("traceparent")
		return 0, errFlaky
	})
	r.awaitCount("DEAD", 1)
	r.awaitCount("PARKED", 0)
	assert.Equal(t, []int{0, 1, 2}, r.All())

	letters, _ := r.letters(1)
	read, err := natsretry.ReadDeadLetter(letters[0])
	require.NoError(t, err)
	assert.Equal(t, 3, read.Attempts)
	assert.Equal(t, "2", read.Origin.Offset)
	delete(header, "Nats-Scheduler-Mine")
	assert.Equal(t, &nats.Msg{Subject: "in", Data: []byte("1"), Header: header}, read.Message)
}

func TestParkedFormatOneIsRead(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{})
	r.createStream(parkingStream())
	r.send(fixture(t, "parked-format-1.json")...)
	opts := parkingIn(r.js)
	got, err := natsretry.Consume(r.consumer, quickly, opts, r.handle).First(t.Context())
	require.NoError(t, err)

	at := func(minute int) time.Time { return time.Date(2026, 1, 1, 0, minute, 0, 0, time.UTC) }
	assert.Equal(t, retry.Progress{Attempts: 2, Since: at(1), Due: at(6), Previous: 4 * time.Minute}, opts.Parking.Progress(got.Input))
	assert.Equal(t, 3, got.Attempts)
	assert.Equal(t, "in", got.Input.Subject())
	assert.Equal(t, []byte{0, 255}, got.Input.Data())
	assert.Equal(t, nats.Header{"traceparent": {traceparent}, "Nats-Msg-Id": {"order-7"}}, got.Input.Headers())
	meta, err := got.Input.Metadata()
	require.NoError(t, err)
	assert.EqualValues(t, 7, meta.Sequence.Stream)
	assert.WithinDuration(t, at(0), meta.Timestamp, 0)
	_, err = r.js.Consumer(t.Context(), "PARKED", "IN_c_62e051af")
	assert.NoError(t, err, "the consumer's name is part of the format")
}

func TestDamagedParkedMessageIsDeadLetteredWithTheReason(t *testing.T) {
	t.Parallel()
	for want, damage := range map[string]func(nats.Header){
		"reads only format 1":     func(h nats.Header) { h.Set("Rebound-Parked-Format", "2") },
		"Rebound-Parked-Attempts": func(h nats.Header) { h.Set("Rebound-Parked-Attempts", "many") },
		"not a sequence":          func(h nats.Header) { h.Del("Rebound-Parked-Origin-Offset") },
		"Format is missing":       func(h nats.Header) { clear(h) },
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, jetstream.ConsumerConfig{})
			r.createStream(parkingStream())
			msg := fixture(t, "parked-format-1.json")[0]
			msg.Subject = dueSubject
			msg.Header.Del("Nats-Schedule")
			msg.Header.Del("Nats-Schedule-Target")
			damage(msg.Header)
			r.send(msg)
			_, err := natsretry.Consume(r.consumer, quickly, parkingIn(r.js), r.handle).First(t.Context())
			require.NoError(t, err)

			assert.Empty(t, r.All())
			letter := r.stored("DEAD")[0]
			assert.Contains(t, letter.Header.Get("Rebound-Error"), want)
			assert.Equal(t, msg.Data, letter.Data)
			assert.Equal(t, msg.Header.Get("Rebound-Parked-Due"), letter.Header.Get("Rebound-Parked-Due"))
			assert.Equal(t, msg.Header.Get("Rebound-Parked-Origin"), letter.Header.Get("Rebound-Origin"))
		})
	}
}

func TestStreamThatCouldLoseAParkedMessageIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{})
	r.publish(1)
	for want, change := range map[string]func(*jetstream.StreamConfig){
		"Interest":          func(c *jetstream.StreamConfig) { c.Retention = jetstream.InterestPolicy },
		"MaxAge":            func(c *jetstream.StreamConfig) { c.MaxAge = time.Hour },
		"MaxMsgs,":          func(c *jetstream.StreamConfig) { c.MaxMsgs = 1000 },
		"MaxBytes":          func(c *jetstream.StreamConfig) { c.MaxBytes = 1 << 20 },
		"MaxMsgsPerSubject": func(c *jetstream.StreamConfig) { c.MaxMsgsPerSubject = 1 },
		"memory":            func(c *jetstream.StreamConfig) { c.Storage = jetstream.MemoryStorage },
		"PersistMode":       func(c *jetstream.StreamConfig) { c.PersistMode = jetstream.AsyncPersistMode },
		"AllowMsgSchedules": func(c *jetstream.StreamConfig) { c.AllowMsgSchedules = false },
		"NoAck":             func(c *jetstream.StreamConfig) { c.NoAck = true },
		"SubjectTransform": func(c *jetstream.StreamConfig) {
			c.SubjectTransform = &jetstream.SubjectTransformConfig{Source: ">", Destination: "x.>"}
		},
		"lack rebound.parked.PARKED.>": func(c *jetstream.StreamConfig) { c.Subjects = []string{"other"} },
	} {
		config := parkingStream()
		change(&config)
		r.createStream(config)
		assert.ErrorContains(t, r.endOf(r.start(quickly, parkingIn(r.js), r.handle)), want)
		require.NoError(t, r.js.DeleteStream(t.Context(), "PARKED"))
	}
	assert.ErrorContains(t, r.endOf(r.start(quickly, options{Parking: natsretry.ParkIn(r.js, "IN")}, r.handle)), "one of its own")

	var err error
	r.consumer, err = r.js.CreateConsumer(t.Context(), "IN", jetstream.ConsumerConfig{})
	require.NoError(t, err)
	assert.ErrorContains(t, r.endOf(r.start(quickly, parkingIn(r.js), r.handle)), "not durable")
	assert.Empty(t, r.All())
}

func TestParkingStreamThatChangesForTheWorseEndsTheStream(t *testing.T) {
	t.Parallel()
	aged := parkingStream()
	aged.MaxAge = time.Hour
	for want, change := range map[string]func(context.Context, jetstream.JetStream) error{
		"deleted": func(ctx context.Context, js jetstream.JetStream) error { return js.DeleteStream(ctx, "PARKED") },
		"MaxAge": func(ctx context.Context, js jetstream.JetStream) error {
			_, err := js.UpdateStream(ctx, aged)
			return err
		},
	} {
		t.Run(want, func(t *testing.T) {
			slow(t)
			r := newRig(t, jetstream.ConsumerConfig{})
			r.createStream(parkingStream())
			r.publish(1)
			sub := r.start(quickly, parkingIn(r.js), r.handle)
			r.awaitAll()
			require.NoError(t, change(t.Context(), r.js))
			assert.ErrorContains(t, r.endOf(sub), want)
		})
	}
}

func TestParkFailsUnlessAConsumeReadsItBack(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{})
	r.publish(3)
	opts := parkingIn(r.js)
	fetched, err := r.consumer.Next()
	require.NoError(t, err)
	messages := []jetstream.Msg{fetched}
	for _, opts := range []options{{MaxPending: 1}, opts} {
		got, err := natsretry.Consume(r.consumer, quickly, opts, r.handle).First(t.Context())
		require.NoError(t, err)
		messages = append(messages, got.Input)
		r.publish(1)
	}
	for _, msg := range messages {
		assert.ErrorContains(t, opts.Parking.Park(t.Context(), msg, retry.Progress{Due: time.Now()}), "nothing would read")
	}
	assert.Zero(t, r.count("PARKED"))
}

func TestConsumersShareAParkingStreamAndNotTheirMessages(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{})
	c, err := r.js.CreateConsumer(t.Context(), "IN", jetstream.ConsumerConfig{Durable: "other"})
	require.NoError(t, err)
	r.publish(50)
	other := &rig{t: t, js: r.js, consumer: c, published: 50}
	for _, r := range []*rig{r, other} {
		r.start(quickly, parkingIn(r.js), r.flaky)
	}
	for _, r := range []*rig{r, other} {
		r.awaitAll()
		r.awaitCount("PARKED", 0)
		assert.Len(t, r.All(), 50)
	}
}

func TestLongWaitsHoldUpNoShortOneAndNoStop(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{MaxAckPending: 10})
	r.publish(100)
	stop, opts := make(chan struct{}), parkingIn(r.js)
	opts.Stop, opts.PolicyFor = stop, func(m jetstream.Msg) retry.Policy {
		if number(m) < 50 {
			return retry.Forever().WithBackoff(backoff.Constant(24 * time.Hour))
		}
		return quickly
	}
	sub := r.start(quickly, opts, func(ctx context.Context, m jetstream.Msg) (int, error) {
		if retry.AttemptFrom(ctx).Number == 1 {
			return 0, errFlaky
		}
		return r.handle(ctx, m)
	})
	brokertest.Await(t, "the short waits", func() bool { return r.Distinct() == 50 })
	close(stop)
	require.NoError(t, r.endOf(sub))
	assert.Equal(t, 50, r.count("PARKED"))
	assert.Zero(t, unacknowledged(t, r.consumer))
}

func TestMessageThatIsTooLargeToParkWaitsInTheProcess(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{})
	r.send(&nats.Msg{Subject: "in", Data: make([]byte, r.js.Conn().MaxPayload())})
	var log logbook
	got, err := natsretry.Consume(r.consumer, log.on(quickly), parkingIn(r.js), r.flaky).First(t.Context())
	require.NoError(t, err)
	assert.Equal(t, 2, got.Attempts)
	assert.Equal(t, 1, log.count("maximum payload exceeded"))
}

func documentedPermissions() *server.Permissions {
	return &server.Permissions{
		Subscribe: &server.SubjectPermission{Allow: []string{"_INBOX.>"}},
		Publish: &server.SubjectPermission{Allow: []string{
			"$JS.API.CONSUMER.INFO.IN.c", "$JS.API.CONSUMER.MSG.NEXT.IN.c", "$JS.ACK.>",
			"dead", "$JS.API.STREAM.NAMES", "$JS.API.STREAM.INFO.DEAD",
			"rebound.parked.PARKED.>", "$JS.API.STREAM.INFO.PARKED", "$JS.API.CONSUMER.INFO.PARKED.*", "$JS.API.CONSUMER.MSG.NEXT.PARKED.*",
			"$JS.API.STREAM.CREATE.PARKED", "$JS.API.CONSUMER.CREATE.PARKED.>",
		}},
	}
}

func TestTheDocumentedPermissionsAreEnough(t *testing.T) {
	t.Parallel()
	var denied atomic.Int32
	r, admin := rigAllowed(t, jetstream.ConsumerConfig{}, documentedPermissions())
	r.js.Conn().SetErrorHandler(func(*nats.Conn, *nats.Subscription, error) { denied.Add(1) })
	r.start(quickly.WithMaxRetries(1), parkingIn(r.js), failing)
	r.js = admin
	r.publish(1)
	r.awaitCount("DEAD", 1)
	r.awaitCount("PARKED", 0)
	assert.Zero(t, denied.Load())
}

func TestMissingPermissionToSetUpParkingEndsTheStream(t *testing.T) {
	slow(t)
	r := rigDenied(t, jetstream.ConsumerConfig{}, "$JS.API.STREAM.CREATE.>")
	assert.ErrorContains(t, r.endOf(r.start(quickly, parkingIn(r.js), r.handle)), "STREAM.CREATE.PARKED")
}

func TestAccountThatRequiresMaxBytesCannotPark(t *testing.T) {
	t.Parallel()
	s := startServer(t, &server.Options{})
	r := rigOn(t, connect(t, s.ClientURL()), 1, jetstream.ConsumerConfig{})
	require.NoError(t, s.GlobalAccount().UpdateJetStreamLimits(map[string]server.JetStreamAccountLimits{
		"": {MaxMemory: -1, MaxStore: -1, MaxStreams: -1, MaxConsumers: -1, MaxBytesRequired: true},
	}))
	const want = "parking is impossible on an account that requires max_bytes"
	assert.ErrorContains(t, r.endOf(r.start(quickly, parkingIn(r.js), r.handle)), want)
	config := parkingStream()
	config.MaxBytes = 1 << 20
	r.createStream(config)
	assert.ErrorContains(t, r.endOf(r.start(quickly, parkingIn(r.js), r.handle)), want)
}

func TestParkingStreamWithFewerReplicasThanTheConsumerIsRefused(t *testing.T) {
	slow(t)
	r := rigOn(t, connect(t, startCluster(t).urls), 3, jetstream.ConsumerConfig{})
	r.createStream(parkingStream())
	assert.ErrorContains(t, r.endOf(r.start(quickly, parkingIn(r.js), r.handle)), "its Replicas is 1, and the consumer has 3")
}

// skewed is a server whose clock is ahead of the member's.
type skewed struct {
	jetstream.JetStream
	ahead time.Duration
}

func (s skewed) Stream(ctx context.Context, name string) (jetstream.Stream, error) {
	stream, err := s.JetStream.Stream(ctx, name)
	if err == nil {
		info := stream.CachedInfo()
		info.TimeStamp = info.TimeStamp.Add(s.ahead)
	}
	return stream, err
}

func TestParkedTimesAreOnTheServersClock(t *testing.T) {
	t.Parallel()
	for _, ahead := range []time.Duration{-30 * time.Minute, 30 * time.Minute} {
		t.Run(ahead.String(), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, jetstream.ConsumerConfig{})
			r.createStream(parkingStream())
			r.publish(1)
			opts, since := parkingIn(skewed{r.js, ahead}), make(chan time.Time, 1)
			r.start(hourly, opts, func(ctx context.Context, m jetstream.Msg) (int, error) {
				if retry.AttemptFrom(ctx).Number == 1 {
					return 0, errFlaky
				}
				since <- opts.Parking.Progress(m).Since
				return 0, nil
			})
			r.awaitCount("PARKED", 1)
			stored, serverNow := r.stored("PARKED")[0], time.Now().Add(ahead)
			due, err := time.Parse("@at "+time.RFC3339, stored.Header.Get("Nats-Schedule"))
			require.NoError(t, err)
			require.WithinDuration(t, serverNow.Add(time.Hour), due, 5*time.Minute)

			// The server releases it, on its own clock.
			for _, key := range []string{"Nats-Schedule", "Nats-Schedule-Target", "Nats-Msg-Id", "Nats-Rollup"} {
				stored.Header.Del(key)
			}
			stored.Header.Set("Rebound-Parked-Due", serverNow.Format(time.RFC3339Nano))
			r.send(&nats.Msg{Subject: dueSubject, Header: stored.Header})
			brokertest.Await(t, "the retry", func() bool { return len(since) > 0 })
			assert.WithinDuration(t, time.Now(), <-since, 5*time.Minute)
		})
	}
}

const manyParked = 100_000

// measuringChild parks every message for an hour. It prints the KiB of its heap after
// each 5,000, and exits after the last.
func measuringChild(js jetstream.JetStream, c jetstream.Consumer) observable.Observable[result] {
	opts := parkingIn(js)
	opts.Workers, opts.Monitor = 64, new(retry.Monitor)
	heapAt := func(parked int64) int {
		for opts.Monitor.Snapshot().Parked < parked {
			time.Sleep(time.Millisecond)
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc >> 10)
	}
	go func() {
		for parked := int64(5000); parked <= manyParked; parked += 5000 {
			fmt.Println(heapAt(parked))
		}
		os.Exit(0)
	}()
	return natsretry.Consume(c, hourly, opts, failing)
}

func TestParkedMessagesTakeNoMemory(t *testing.T) {
	if testing.Short() {
		t.Skip("it parks 100,000 messages")
	}
	r := newRig(t, jetstream.ConsumerConfig{})
	for range manyParked {
		_, err := r.js.PublishAsync("in", make([]byte, 100), jetstream.WithStallWait(brokertest.Patience))
		require.NoError(t, err)
	}
	require.NoError(t, r.runChild("measuring", func() bool { return false }))
	assert.Equal(t, manyParked, r.count("PARKED"))
	heaps := r.All()
	t.Logf("the heap in KiB: %v", heaps)
	assert.Less(t, heaps[len(heaps)-1], heaps[0]+1024)
}
