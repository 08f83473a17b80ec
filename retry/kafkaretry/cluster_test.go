package kafkaretry_test

import (
	"context"
	"crypto/rand"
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
	"github.com/rebound-go/rebound/retry/kafkaretry/test/localkafka"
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

// protocols are the ways in which a group can share out its partitions.
var protocols = map[string]kgo.Opt{
	"cooperative": kgo.Balancers(kgo.CooperativeStickyBalancer()),
	"eager":       kgo.Balancers(kgo.RangeBalancer()),
	"KIP-848":     kgo.ServerSideBalancer(),
}

// cluster is a test's own topics and group, on brokers that listen on loopback.
type cluster struct {
	t               testing.TB
	fake            *kfake.Cluster // nil on Apache Kafka
	addrs           []string
	in, dead, group string
	producer        *kgo.Client
	admin           localkafka.Admin
	produced        int
}

// newCluster uses Apache Kafka if that was asked for, and otherwise kfake.
func newCluster(t testing.TB, partitions int32) *cluster {
	if onRealKafka {
		return clusterAt(t, sharedBroker(t).Addrs(), partitions)
	}
	return newFake(t, partitions)
}

func newFake(t testing.TB, partitions int32, opts ...kfake.Opt) *cluster {
	fake := startFake(t, opts...)
	c := clusterAt(t, fake.ListenAddrs(), partitions)
	c.fake = fake
	return c
}

func startFake(t testing.TB, opts ...kfake.Opt) *kfake.Cluster {
	fake, err := kfake.NewCluster(append([]kfake.Opt{
		kfake.NumBrokers(1), kfake.GroupMinSessionTimeout(time.Second),
		kfake.BrokerConfigs(map[string]string{"group.consumer.heartbeat.interval.ms": "100"}),
	}, opts...)...)
	require.NoError(t, err)
	t.Cleanup(fake.Close)
	return fake
}

func clusterAt(t testing.TB, addrs []string, partitions int32) *cluster {
	id := rand.Text()[:8]
	c := &cluster{t: t, addrs: addrs, in: "in-" + id, dead: "dead-" + id, group: "group-" + id}
	c.producer = c.client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))
	c.admin = localkafka.Admin{Client: c.producer}
	c.createTopic(c.in, partitions, nil)
	c.createTopic(c.dead, 1, nil)
	return c
}

func (c *cluster) createTopic(name string, partitions int32, settings map[string]string) {
	require.NoError(c.t, c.admin.CreateTopic(c.t.Context(), name, partitions, settings))
}

// beside returns the same cluster and group, with a new topic to consume.
func (c *cluster) beside(topic string) *cluster {
	c.createTopic(topic, 1, nil)
	return c.as(c.group, topic)
}

// as returns the same cluster, with another group and topic.
func (c *cluster) as(group, topic string) *cluster {
	other := *c
	other.group, other.in, other.produced = group, topic, 0
	return &other
}

func (c *cluster) client(opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append([]kgo.Opt{kgo.SeedBrokers(c.addrs...), kgo.MetadataMinAge(100 * time.Millisecond)}, opts...)...)
	require.NoError(c.t, err)
	c.t.Cleanup(client.Close)
	return client
}

// produce adds n records to a partition. Their values number all records from 0.
func (c *cluster) produce(partition int32, n int) {
	records := make([]*kgo.Record, n)
	for i := range records {
		records[i] = &kgo.Record{Topic: c.in, Partition: partition, Value: []byte(strconv.Itoa(c.produced))}
		c.produced++
	}
	c.send(records...)
}

func (c *cluster) send(records ...*kgo.Record) {
	require.NoError(c.t, c.producer.ProduceSync(c.t.Context(), records...).FirstErr())
}

// read returns all that a topic now has.
func (c *cluster) read(topic string) []*kgo.Record {
	records, err := c.admin.ReadAll(c.t.Context(), topic)
	require.NoError(c.t, err)
	return records
}

func number(r *kgo.Record) int {
	n, _ := strconv.Atoi(string(r.Value))
	return n
}

func ownKey(r *kgo.Record) string { return string(r.Value) }

func groupOptions(brokers []string, group, topic string) []kgo.Opt {
	return []kgo.Opt{
		kgo.SeedBrokers(brokers...), kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.AutoCommitInterval(100 * time.Millisecond), kgo.HeartbeatInterval(100 * time.Millisecond), kgo.SessionTimeout(10 * time.Second),
	}
}

func (c *cluster) options(extra ...kgo.Opt) []kgo.Opt {
	return append(groupOptions(c.addrs, c.group, c.in), extra...)
}

func (c *cluster) consume(p retry.Policy, opts options, handle handler, extra ...kgo.Opt) observable.Observable[result] {
	return kafkaretry.Consume(c.options(extra...), p, opts, handle)
}

// join starts a member, and returns a function that cancels it and waits. The member
// must not have ended before.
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

// endOf returns the error that ends a stream.
func endOf(t *testing.T, results observable.Observable[result]) error {
	ctx, cancel := context.WithTimeout(t.Context(), brokertest.Patience)
	defer cancel()
	_, err := results.ToSlice(ctx)
	return err
}

// committed returns -1 if the group has no commit, or its coordinator is away.
func (c *cluster) committed(partition int32) int64 {
	offsets, _ := c.admin.Committed(c.t.Context(), c.group, c.in)
	if offset, ok := offsets[partition]; ok {
		return offset
	}
	return -1
}

func (c *cluster) awaitCommit(partition int32, offset int64) {
	c.t.Helper()
	c.poll("a commit of "+strconv.FormatInt(offset, 10), func() bool { return c.committed(partition) == offset })
}

// poll waits for a condition that costs a request, and leaves the broker time for its work.
func (c *cluster) poll(what string, condition func() bool) {
	c.t.Helper()
	require.Eventually(c.t, condition, 3*brokertest.Patience, 20*time.Millisecond, "waiting for %s", what)
}

// awaitAll waits until every record is handled, and the group has no lag.
func (c *cluster) awaitAll(j *journal) {
	c.t.Helper()
	c.poll("every record", func() bool { return j.Distinct() == c.produced })
	c.awaitNoLag()
	c.t.Logf("%s: %d records, none lost, %d duplicates", c.group, c.produced, len(j.All())-c.produced)
}

func (c *cluster) awaitNoLag() {
	c.t.Helper()
	c.poll("no lag", func() bool { return c.admin.CaughtUp(c.t.Context(), c.group, c.in) == nil })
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

// secondTime is handle, after a first failure for every record.
func (j *journal) secondTime(ctx context.Context, r *kgo.Record) (int, error) {
	return j.except(func(*kgo.Record) bool { return retry.AttemptFrom(ctx).Number == 1 })(ctx, r)
}

func succeed(context.Context, *kgo.Record) (int, error) { return 0, nil }

func fail(context.Context, *kgo.Record) (int, error) { return 0, errFlaky }

func numbers(records []*kgo.Record) []int {
	all := make([]int, len(records))
	for i, r := range records {
		all[i] = number(r)
	}
	return all
}
