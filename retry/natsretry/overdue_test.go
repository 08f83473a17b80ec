package natsretry_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/test/brokertest"
)

const full, roomy = 1, 1 << 30

func limitStorage(t *testing.T, bytes int64, servers ...*server.Server) {
	for _, s := range servers {
		require.NoError(t, s.GlobalAccount().UpdateJetStreamLimits(map[string]server.JetStreamAccountLimits{
			"": {MaxMemory: -1, MaxStore: bytes, MaxStreams: -1, MaxConsumers: -1},
		}))
	}
}

// secondTime fails every first attempt.
func (r *rig) secondTime(ctx context.Context, m jetstream.Msg) (int, error) {
	if retry.AttemptFrom(ctx).Number == 1 {
		return 0, errFlaky
	}
	return r.handle(ctx, m)
}

// awaitSourceErr waits for a SourceErr with the words, or with none for nil.
func awaitSourceErr(t *testing.T, monitor *retry.Monitor, words string) {
	t.Helper()
	brokertest.Await(t, "a SourceErr of '"+words+"'", func() bool {
		err := monitor.Snapshot().SourceErr
		if err == nil || words == "" {
			return err == nil && words == ""
		}
		return strings.Contains(err.Error(), words)
	})
}

// strand has the account full when 60 parked messages are due, and sees them come back.
func (r *rig) strand(t *testing.T, opts options, servers ...*server.Server) {
	opts.Monitor, opts.Workers = new(retry.Monitor), 8
	r.publish(60)
	r.start(retry.Forever().WithBackoff(backoff.Constant(5*time.Second)), opts, r.secondTime)
	brokertest.Await(t, "the parking", func() bool { return opts.Monitor.Snapshot().Parked == 60 })
	limitStorage(t, full, servers...)
	awaitSourceErr(t, opts.Monitor, "resource limits exceeded")

	limitStorage(t, roomy, servers...)
	r.awaitAll()
	awaitSourceErr(t, opts.Monitor, "")
	assert.Len(t, r.All(), 60)
}

func TestMessagesThatFellDueInAFullAccountComeBack(t *testing.T) {
	t.Parallel()
	t.Run("with the documented permissions", func(t *testing.T) {
		slow(t)
		s := startServer(t, &server.Options{Users: []*server.User{{Username: "admin"}, {Username: "user", Permissions: documentedPermissions()}}})
		r := rigOn(t, connect(t, s.ClientURL(), nats.UserInfo("admin", "")), 1, jetstream.ConsumerConfig{})
		user := connect(t, s.ClientURL(), nats.UserInfo("user", ""))
		var denied atomic.Int32
		user.Conn().SetErrorHandler(func(*nats.Conn, *nats.Subscription, error) { denied.Add(1) })
		r.strand(t, parkingIn(user), s)
		r.awaitCount("PARKED", 0)
		assert.Zero(t, denied.Load())
	})
	t.Run("in a stream of the user's, in a domain", func(t *testing.T) {
		slow(t)
		s := startServer(t, &server.Options{JetStreamDomain: "hub"})
		r := rigOn(t, connect(t, s.ClientURL()), 1, jetstream.ConsumerConfig{})
		r.createStream(parkingStream())
		r.strand(t, parkingIn(r.js), s)
	})
	t.Run("in a cluster", func(t *testing.T) {
		slow(t)
		c := startCluster(t)
		r := rigOn(t, connect(t, c.urls), 3, jetstream.ConsumerConfig{})
		r.strand(t, parkingIn(r.js), c.nodes["n0"], c.nodes["n1"], c.nodes["n2"])
		r.awaitCount("PARKED", 0)
	})
}

func TestMessagesThatWereStrandedBeforeTheStartComeBack(t *testing.T) {
	t.Parallel()
	dueAgo := func(d time.Duration) string {
		return "rebound.parked.PARKED.IN.c.wait." + time.Now().Add(-d).UTC().Format("20060102.15.04.05") + ".IN.7-1-2"
	}
	for name, subject := range map[string]string{
		"with no time in the subject": fixture(t, "parked-format-1.json")[0].Subject,
		"due seconds ago":             dueAgo(20 * time.Second),
		"due minutes ago":             dueAgo(50 * time.Minute),
	} {
		t.Run(name, func(t *testing.T) {
			slow(t)
			s := startServer(t, &server.Options{})
			r := rigOn(t, connect(t, s.ClientURL()), 1, jetstream.ConsumerConfig{})
			config := parkingStream()
			config.Retention = jetstream.WorkQueuePolicy
			r.createStream(config)
			later, stranded := fixture(t, "parked-format-1.json")[0], fixture(t, "parked-format-1.json")[0]
			later.Subject += "0"
			later.Header.Set("Nats-Msg-Id", "later")
			later.Header.Set("Nats-Schedule", "@at 2200-01-01T00:00:00Z")
			stranded.Subject, stranded.Data = subject, make([]byte, 100_000)
			limitStorage(t, 150_000, s) // There is no room for a second copy.
			r.send(later, stranded)

			opts := parkingIn(r.js)
			opts.Monitor = new(retry.Monitor)
			r.start(quickly, opts, r.handle)
			awaitSourceErr(t, opts.Monitor, "overdue")
			assert.Empty(t, r.All())
			limitStorage(t, roomy, s)
			brokertest.Await(t, "the message", func() bool { return r.Distinct() == 1 })
			awaitSourceErr(t, opts.Monitor, "")
			r.awaitCount("PARKED", 1)
			assert.EqualValues(t, 1, r.stored("PARKED")[0].Sequence, "the one that is not due is left alone")
			assert.Len(t, r.All(), 1)
		})
	}
}
