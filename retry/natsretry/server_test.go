package natsretry_test

import (
	"cmp"
	"context"
	"errors"
	"net"
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/natsretry"
	"github.com/rebound-go/rebound/test/brokertest"
)

type (
	options = retry.EachOptions[jetstream.Msg]
	result  = retry.Result[jetstream.Msg, int]
	handler = func(context.Context, jetstream.Msg) (int, error)
)

var (
	errFlaky = errors.New("flaky")
	quickly  = retry.Forever().WithBackoff(backoff.Constant(5 * time.Millisecond))
	hourly   = retry.Forever().WithBackoff(backoff.Constant(time.Hour))
)

func startServer(t testing.TB, opts *server.Options) *server.Server {
	opts.Host, opts.Port, opts.StoreDir = "127.0.0.1", cmp.Or(opts.Port, server.RANDOM_PORT), cmp.Or(opts.StoreDir, t.TempDir())
	opts.JetStream, opts.NoSigs = true, true
	s, err := server.NewServer(opts)
	require.NoError(t, err)
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	require.True(t, s.ReadyForConnections(brokertest.Patience))
	return s
}

func portOf(addr net.Addr) int { return addr.(*net.TCPAddr).Port }

// rig has the streams IN, on "in", and DEAD, on "dead", and a consumer "c" of IN.
type rig struct {
	brokertest.Journal
	t         testing.TB
	js        jetstream.JetStream
	consumer  jetstream.Consumer
	published int
}

func connect(t testing.TB, url string, opts ...nats.Option) jetstream.JetStream {
	quiet := nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})
	conn, err := nats.Connect(url, append(opts, nats.MaxReconnects(-1), nats.ReconnectWait(50*time.Millisecond), quiet)...)
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	require.NoError(t, err)
	return js
}

func newRig(t testing.TB, config jetstream.ConsumerConfig) *rig {
	return rigOn(t, connect(t, startServer(t, &server.Options{}).ClientURL()), 1, config)
}

func rigOn(t testing.TB, js jetstream.JetStream, replicas int, config jetstream.ConsumerConfig) *rig {
	r := &rig{t: t, js: js}
	config.Durable = "c"
	brokertest.Await(t, "the streams", func() bool { // A cluster has to elect its leaders first.
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		_, err1 := js.CreateOrUpdateStream(ctx, jetstream.StreamConfig{Name: "IN", Subjects: []string{"in"}, Replicas: replicas})
		_, err2 := js.CreateOrUpdateStream(ctx, jetstream.StreamConfig{Name: "DEAD", Subjects: []string{"dead"}, Replicas: replicas})
		consumer, err3 := js.CreateOrUpdateConsumer(ctx, "IN", config)
		r.consumer = consumer
		return errors.Join(err1, err2, err3) == nil
	})
	return r
}

// publish adds n messages, which number all messages from 0.
func (r *rig) publish(n int) {
	for range n {
		_, err := r.js.Publish(r.t.Context(), "in", []byte(strconv.Itoa(r.published)))
		require.NoError(r.t, err)
		r.published++
	}
}

func number(msg jetstream.Msg) int {
	n, _ := strconv.Atoi(string(msg.Data()))
	return n
}

func (r *rig) handle(_ context.Context, msg jetstream.Msg) (int, error) {
	r.Note(number(msg))
	return number(msg), nil
}

// flaky is handle, after a first failure for every seventh message.
func (r *rig) flaky(ctx context.Context, msg jetstream.Msg) (int, error) {
	if number(msg)%7 == 0 && retry.AttemptFrom(ctx).Number == 1 {
		return 0, errFlaky
	}
	return r.handle(ctx, msg)
}

func failing(context.Context, jetstream.Msg) (int, error) { return 0, errFlaky }

func (r *rig) start(p retry.Policy, opts options, handle handler) *observable.Subscription {
	sub := natsretry.Consume(r.consumer, p, opts, handle).Subscribe(r.t.Context(), func(result) {})
	r.t.Cleanup(func() { <-sub.Done() })
	return sub
}

func (r *rig) endOf(sub *observable.Subscription) error {
	defer time.AfterFunc(brokertest.Patience, sub.Cancel).Stop()
	<-sub.Done()
	return sub.Err()
}

func (r *rig) awaitInfo(what string, condition func(*jetstream.ConsumerInfo) bool) {
	r.t.Helper()
	brokertest.Await(r.t, what, func() bool {
		info, err := r.consumer.Info(r.t.Context())
		return err == nil && condition(info)
	})
}

func (r *rig) awaitAll() {
	r.t.Helper()
	brokertest.Await(r.t, "every message", func() bool { return r.Distinct() == r.published })
	r.awaitInfo("every ack", func(i *jetstream.ConsumerInfo) bool { return i.NumAckPending == 0 && i.NumPending == 0 })
	r.t.Logf("%d messages, none lost, %d duplicates", r.published, len(r.All())-r.published)
}

// neverInfo checks that the condition stays false for a moment.
func (r *rig) neverInfo(what string, condition func(*jetstream.ConsumerInfo) bool) {
	r.t.Helper()
	require.Never(r.t, func() bool {
		info, err := r.consumer.Info(r.t.Context())
		return err == nil && condition(info)
	}, 300*time.Millisecond, 10*time.Millisecond, what)
}

func (r *rig) createStream(config jetstream.StreamConfig) jetstream.Stream {
	stream, err := r.js.CreateStream(r.t.Context(), config)
	require.NoError(r.t, err)
	return stream
}

// stored returns the messages in a stream.
func (r *rig) stored(name string) (all []*jetstream.RawStreamMsg) {
	stream, err := r.js.Stream(r.t.Context(), name)
	require.NoError(r.t, err)
	state := stream.CachedInfo().State
	for sequence := state.FirstSeq; uint64(len(all)) < state.Msgs && sequence <= state.LastSeq; sequence++ {
		if msg, err := stream.GetMsg(r.t.Context(), sequence); err == nil {
			all = append(all, msg)
		}
	}
	return all
}

// count returns the number of messages in a stream, or -1 if there is no such stream.
func (r *rig) count(name string) int {
	stream, err := r.js.Stream(r.t.Context(), name)
	if err != nil {
		return -1
	}
	return int(stream.CachedInfo().State.Msgs)
}
