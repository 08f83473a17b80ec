package kafkaretry_test

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/kafkaretry"
	"github.com/rebound-go/rebound/test/brokertest"
)

type (
	options = retry.EachOptions[*kgo.Record]
	result  = retry.Result[*kgo.Record, int]
	handler = func(context.Context, *kgo.Record) (int, error)
)

var (
	errFlaky = errors.New("flaky")
	quickly  = retry.Forever().WithBackoff(backoff.Constant(5 * time.Millisecond))
	hourly   = retry.Forever().WithBackoff(backoff.Constant(time.Hour))
)

// cluster is a broker on loopback with the topics "in" and "dead".
type cluster struct {
	*kfake.Cluster
	t        testing.TB
	producer *kgo.Client
	produced int
}

func newCluster(t testing.TB, partitions int32, opts ...kfake.Opt) *cluster {
	fake, err := kfake.NewCluster(append([]kfake.Opt{
		kfake.NumBrokers(1), kfake.SeedTopics(partitions, "in", "dead"), kfake.GroupMinSessionTimeout(time.Second),
	}, opts...)...)
	require.NoError(t, err)
	c := &cluster{Cluster: fake, t: t}
	t.Cleanup(func() { c.Close() })
	c.producer = c.client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	return c
}

func (c *cluster) client(opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(c.ListenAddrs()...))...)
	require.NoError(c.t, err)
	c.t.Cleanup(client.Close)
	return client
}

// produce adds n records to a partition. Their values number all records from 0.
func (c *cluster) produce(partition int32, n int) {
	records := make([]*kgo.Record, n)
	for i := range records {
		records[i] = &kgo.Record{Topic: "in", Partition: partition, Value: []byte(strconv.Itoa(c.produced))}
		c.produced++
	}
	require.NoError(c.t, c.producer.ProduceSync(c.t.Context(), records...).FirstErr())
}

func number(r *kgo.Record) int {
	n, _ := strconv.Atoi(string(r.Value))
	return n
}

func ownKey(r *kgo.Record) string { return string(r.Value) }

func groupOptions(brokers ...string) []kgo.Opt {
	return []kgo.Opt{
		kgo.SeedBrokers(brokers...), kgo.ConsumerGroup("g"), kgo.ConsumeTopics("in"),
		kgo.AutoCommitInterval(100 * time.Millisecond), kgo.HeartbeatInterval(100 * time.Millisecond), kgo.SessionTimeout(5 * time.Second),
	}
}

func (c *cluster) consume(p retry.Policy, opts options, handle handler, extra ...kgo.Opt) observable.Observable[result] {
	return kafkaretry.Consume(append(groupOptions(c.ListenAddrs()...), extra...), p, opts, handle)
}

// join starts a member, and returns a function that cancels it and waits.
func (c *cluster) join(p retry.Policy, opts options, handle handler, extra ...kgo.Opt) (leave func()) {
	sub := c.consume(p, opts, handle, extra...).Subscribe(context.Background(), func(result) {})
	leave = func() {
		sub.Cancel()
		<-sub.Done()
		require.ErrorIs(c.t, sub.Err(), context.Canceled)
	}
	c.t.Cleanup(leave)
	return leave
}

func (c *cluster) committed(partition int32) int64 {
	if info := c.GroupInfo("g"); info != nil {
		return info.Commits["in"][partition].Offset
	}
	return 0
}

func (c *cluster) awaitCommit(partition int32, offset int64) {
	c.t.Helper()
	brokertest.Await(c.t, "the commit", func() bool { return c.committed(partition) == offset })
}

// journal notes which records were handled, in order.
type journal struct{ brokertest.Journal }

func (j *journal) handle(_ context.Context, r *kgo.Record) (int, error) {
	j.Note(number(r))
	return number(r), nil
}

// except is handle, but the records that stuck picks fail.
func (j *journal) except(stuck func(*kgo.Record) bool) handler {
	return func(ctx context.Context, r *kgo.Record) (int, error) {
		if stuck(r) {
			return 0, errFlaky
		}
		return j.handle(ctx, r)
	}
}

// flaky is handle, after a first failure for every seventh record.
func (j *journal) flaky(ctx context.Context, r *kgo.Record) (int, error) {
	return j.except(func(r *kgo.Record) bool { return number(r)%7 == 0 && retry.AttemptFrom(ctx).Number == 1 })(ctx, r)
}
