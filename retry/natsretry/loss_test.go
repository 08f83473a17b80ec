package natsretry_test

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry/natsretry"
	"github.com/rebound-go/rebound/test/brokertest"
)

func TestMessagesThatRetentionRemovedUnreadAreLogged(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{})
	_, err := r.js.UpdateStream(t.Context(), jetstream.StreamConfig{Name: "IN", Subjects: []string{"in"}, MaxMsgs: 10})
	require.NoError(t, err)
	var log logbook
	for _, published := range []int{5, 60} {
		r.publish(published)
		results := natsretry.Consume(r.consumer, log.on(quickly), options{}, r.handle)
		require.NoError(t, r.endOf(operators.Take(results, min(published, 10)).Subscribe(t.Context(), func(result) {})))
	}
	assert.Equal(t, 1, log.count("messages are lost"))
	assert.Equal(t, 1, log.count("at least 50 messages of stream IN, from sequence 6 to 55"))
}

func TestMessagesThatAreNotForAMemberAreNoLoss(t *testing.T) {
	slow(t)
	r := rigOn(t, connect(t, startCluster(t).urls), 3, jetstream.ConsumerConfig{})
	stream, err := r.js.UpdateStream(t.Context(), jetstream.StreamConfig{Name: "IN", Subjects: []string{"in", "other"}, Replicas: 3})
	require.NoError(t, err)
	r.publish(20)
	require.NoError(t, stream.Purge(t.Context(), jetstream.WithPurgeKeep(10)))
	r.send(&nats.Msg{Subject: "other"})
	r.publish(5)

	var log logbook
	var rigs []*rig
	for name, config := range map[string]jetstream.ConsumerConfig{
		"all":      {},
		"new":      {DeliverPolicy: jetstream.DeliverNewPolicy},
		"late":     {DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: 40},
		"by_time":  {DeliverPolicy: jetstream.DeliverByStartTimePolicy, OptStartTime: new(time.Now())},
		"last":     {DeliverPolicy: jetstream.DeliverLastPerSubjectPolicy, FilterSubject: ">"},
		"filtered": {FilterSubject: "in"},
	} {
		config.Durable = name
		c, err := stream.CreateConsumer(t.Context(), config)
		require.NoError(t, err)
		members := &rig{t: t, js: r.js, consumer: c}
		members.start(log.on(quickly), options{}, members.handle)
		members.start(log.on(quickly), options{}, members.handle)
		rigs = append(rigs, members)
	}
	r.publish(100)
	for _, members := range rigs {
		brokertest.Await(t, "the messages", func() bool { return members.Distinct() >= 80 })
	}
	assert.Zero(t, log.count("messages are lost"))
}
