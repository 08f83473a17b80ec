package natsretry_test

import (
	"context"
	"fmt"
	"net/url"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/natsretry"
	"github.com/rebound-go/rebound/test/brokertest"
)

// startSites joins two domains, each with a stream IN of its own subject and a consumer "c".
func startSites(t *testing.T) (hub, leaf *rig) {
	hubOptions := &server.Options{
		ServerName: "hub", JetStreamDomain: "hub", LeafNode: server.LeafNodeOpts{Host: "127.0.0.1", Port: server.RANDOM_PORT},
	}
	hubServer := startServer(t, hubOptions)
	remote := &url.URL{Scheme: "nats", Host: fmt.Sprint("127.0.0.1:", hubOptions.LeafNode.Port)}
	leafServer := startServer(t, &server.Options{
		ServerName: "leaf", JetStreamDomain: "leaf", LeafNode: server.LeafNodeOpts{Remotes: []*server.RemoteLeafOpts{{URLs: []*url.URL{remote}}}},
	})
	brokertest.Await(t, "the leaf", func() bool { return hubServer.NumLeafNodes() == 1 && leafServer.NumLeafNodes() == 1 })
	site := func(s *server.Server) *rig {
		r := rigOn(t, connect(t, s.ClientURL()), 1, jetstream.ConsumerConfig{})
		_, err := r.js.UpdateStream(t.Context(), jetstream.StreamConfig{Name: "IN", Subjects: []string{s.Name()}})
		require.NoError(t, err)
		return r
	}
	return site(hubServer), site(leafServer)
}

func (r *rig) parkingConsumers() (names []string) {
	if s, err := r.js.Stream(r.t.Context(), "PARKED"); err == nil {
		for name := range s.ConsumerNames(r.t.Context()).Name() {
			names = append(names, name)
		}
	}
	return names
}

func TestParkedMessageStaysInItsDomain(t *testing.T) {
	t.Parallel()
	for name, wide := range map[string]bool{"in new streams": false, "in streams that take every domain's subjects": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hub, leaf := startSites(t)
			for _, r := range []*rig{hub, leaf} {
				if wide {
					r.createStream(parkingStream())
				}
				r.start(quickly, parkingIn(r.js), r.secondTime)
				brokertest.Await(t, "the parking", func() bool { return len(r.parkingConsumers()) > 0 })
			}
			assert.NotEqual(t, hub.parkingConsumers(), leaf.parkingConsumers(), "an ack reaches every consumer of its name")

			// A stray copy of the leaf's message would be due before the hub's own.
			leaf.send(&nats.Msg{Subject: "leaf", Data: []byte("1")})
			brokertest.Await(t, "the leaf's message", func() bool { return leaf.Distinct() > 0 })
			hub.send(&nats.Msg{Subject: "hub", Data: []byte("2")})
			brokertest.Await(t, "the hub's message", func() bool { return hub.Distinct() > 0 })
			assert.Equal(t, []int{1}, leaf.All())
			assert.Equal(t, []int{2}, hub.All())
			if !wide {
				hub.awaitCount("PARKED", 0)
				leaf.awaitCount("PARKED", 0)
			}
		})
	}
}

func TestAnotherDomainCannotConfirmAParking(t *testing.T) {
	slow(t)
	_, leaf := startSites(t)
	leaf.send(&nats.Msg{Subject: "leaf"})
	opts := parkingIn(&misrouted{JetStream: leaf.js, to: "hub"})
	opts.Monitor = new(retry.Monitor)
	leaf.start(hourly, opts, failing)
	awaitSourceErr(t, opts.Monitor, `domain "hub"`)
	assert.Equal(t, 1, unacknowledged(t, leaf.consumer))
}

// misrouted gets the confirmations that a publisher does when another domain answers first.
type misrouted struct {
	jetstream.JetStream
	to string
}

func (m *misrouted) PublishMsg(ctx context.Context, msg *nats.Msg, opts ...jetstream.PublishOpt) (*jetstream.PubAck, error) {
	ack, err := m.JetStream.PublishMsg(ctx, msg, opts...)
	if err == nil {
		ack.Domain = m.to
	}
	return ack, err
}

func TestMessageThatWasParkedWithoutItsDomainComesBack(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ hasConsumer, narrowed bool }{
		"through its consumer":                            {hasConsumer: true},
		"after that was deleted":                          {},
		"after the stream has taken the domain's subject": {hasConsumer: true, narrowed: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rigOn(t, connect(t, startServer(t, &server.Options{JetStreamDomain: "hub"}).ClientURL()), 1, jetstream.ConsumerConfig{})
			config := parkingStream()
			config.Retention = jetstream.WorkQueuePolicy
			stream := r.createStream(config)
			if c.hasConsumer {
				_, err := stream.CreateConsumer(t.Context(), jetstream.ConsumerConfig{Durable: "IN_c_62e051af", FilterSubject: dueSubject})
				require.NoError(t, err)
			}
			r.send(fixture(t, "parked-format-1.json")...)
			if c.narrowed {
				config.Subjects = []string{"rebound.parked.PARKED.domain/hub.>"}
				_, err := r.js.UpdateStream(t.Context(), config)
				require.NoError(t, err)
			}
			second, err := r.js.CreateConsumer(t.Context(), "IN", jetstream.ConsumerConfig{Durable: "other"})
			require.NoError(t, err)
			other := &rig{t: t, js: r.js, consumer: second}
			other.start(quickly, parkingIn(r.js), other.handle)

			got, err := natsretry.Consume(r.consumer, quickly, parkingIn(r.js), func(ctx context.Context, _ jetstream.Msg) (int, error) {
				if retry.AttemptFrom(ctx).Number == 3 {
					return 0, errFlaky // It is parked again, under the domain.
				}
				return 0, nil
			}).First(t.Context())
			require.NoError(t, err)
			assert.Equal(t, []any{4, "in", []byte{0, 255}}, []any{got.Attempts, got.Input.Subject(), got.Input.Data()})
			r.awaitCount("PARKED", 0)
			assert.Empty(t, other.All())
		})
	}
}

func TestNamesInADomainAreThoseOfTheManual(t *testing.T) {
	t.Parallel()
	r := rigOn(t, connect(t, startServer(t, &server.Options{JetStreamDomain: "hub"}).ClientURL()), 1, jetstream.ConsumerConfig{})
	r.publish(1)
	r.start(hourly, parkingIn(r.js), failing)
	r.awaitCount("PARKED", 1)
	stored := r.stored("PARKED")[0]
	assert.Regexp(t, `^rebound\.parked\.PARKED\.domain/hub\.IN\.c\.wait\.\d{8}\.\d\d\.\d\d\.\d\d\.`, stored.Subject)
	assert.Equal(t, "rebound.parked.PARKED.domain/hub.IN.c.due", stored.Header.Get("Nats-Schedule-Target"))
	assert.Equal(t, []string{"IN_c_4338a6f6"}, r.parkingConsumers())
}
