package kafkaretry_test

import (
	"context"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/kafkaretry"
	"github.com/rebound-go/rebound/test/brokertest"
)

// parking returns options that park every wait, and set aside what gives up.
func (c *cluster) parking() options {
	opts := c.toDead()
	opts.Parking, opts.ParkAfter, opts.Monitor = kafkaretry.ParkIn(c.client(), "parked"), time.Millisecond, new(retry.Monitor)
	return opts
}

func (c *cluster) tier(suffix string) string { return "parked." + c.group + "." + suffix }

func awaitParked(t *testing.T, opts options, n int) {
	t.Helper()
	brokertest.Await(t, "parking", func() bool { return opts.Monitor.Snapshot().Parked >= int64(n) })
}

func every(wait time.Duration, retries int) retry.Policy {
	return retry.MaxRetries(retries).WithBackoff(backoff.Constant(wait))
}

func TestParkedRecordComesBackAsItFirstCame(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2)
	forged := fixture(t, "parked-format-1.json")[0].Headers // A fresh record with a parked one's headers.
	c.produce(1, 1)
	original := &kgo.Record{Topic: c.in, Partition: 1, Key: []byte("k"), Value: []byte{}, Headers: forged, Timestamp: time.UnixMilli(time.Now().UnixMilli() - 3_600_000)}
	c.send(original)
	opts := c.parking()
	var attempts []int
	handle := func(ctx context.Context, r *kgo.Record) (int, error) {
		if r.Offset == 0 {
			return 0, nil
		}
		attempts = append(attempts, retry.AttemptFrom(ctx).Number)
		assert.Equal(t, original, &kgo.Record{
			Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, Key: r.Key, Value: r.Value, Headers: r.Headers, Timestamp: r.Timestamp,
			Attrs: original.Attrs, ProducerID: original.ProducerID, LeaderEpoch: original.LeaderEpoch, Context: original.Context,
		})
		assert.False(t, time.Now().Before(opts.Parking.Progress(r).Due))
		r.Topic, r.Key[0] = "elsewhere", 'x'
		return 0, errFlaky
	}

	results, err := operators.Take(c.consume(every(100*time.Millisecond, 2), opts, handle), 2).ToSlice(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []int{1, 2, 3}, attempts)
	assert.Equal(t, 3, results[1].Attempts)
	assert.EqualValues(t, 2, c.committed(1))
	assert.Len(t, c.read(c.tier("1s")), 2)
	assert.NoError(t, c.admin.CaughtUp(t.Context(), "parked."+c.group, c.tier("1s")))

	letter, err := kafkaretry.ReadDeadLetter(c.read(c.dead)[0])
	require.NoError(t, err)
	assert.Equal(t, []string{c.in, "1", "1", c.group}, []string{letter.Origin.Address, letter.Origin.Partition, letter.Origin.Offset, letter.Origin.Group})
	assert.True(t, original.Timestamp.Equal(letter.Origin.Time))
	assert.Equal(t, 3, letter.Attempts)
	assert.Equal(t, forged, letter.Record.Headers)
	assert.Contains(t, letter.Record.Headers, traced[0])
}

func TestParkedWaitOutlastsItsMember(t *testing.T) {
	slow(t)
	c := newCluster(t, 1)
	opts := c.parking()
	leave := c.join(every(2*time.Second, 1), opts, fail, atEnd)
	c.awaitCommit(0, 0)
	c.produce(0, 1)
	awaitParked(t, opts, 1)
	leave()

	r, err := c.consume(every(2*time.Second, 1), c.parking(), func(ctx context.Context, _ *kgo.Record) (int, error) {
		assert.Equal(t, 2, retry.AttemptFrom(ctx).Number)
		return 0, errFlaky
	}, atEnd).First(t.Context())
	require.NoError(t, err)
	assert.Equal(t, 2, r.Attempts)
	assert.Len(t, c.read(c.dead), 1)
}

// waitByValue fails a record once, with a hint to wait for its value's duration.
func waitByValue(ctx context.Context, r *kgo.Record) (int, error) {
	wait, err := time.ParseDuration(string(r.Value))
	if err == nil && retry.AttemptFrom(ctx).Number == 1 {
		return 0, retry.After(errFlaky, wait)
	}
	return 0, err
}

func TestLongWaitsHoldUpNoShortOne(t *testing.T) {
	slow(t)
	c := newCluster(t, 1)
	for _, wait := range []string{"720h", "1h", "14s", "5.5s", "2s", "100ms"} {
		c.fill(0, 5, []byte(wait))
	}
	opts := c.parking()
	opts.ParkAfter, opts.MaxPending = time.Second, 2 // What waited in the process would hold up the rest.
	var finished []string
	results := c.consume(every(0, 1).WithMaxHint(1000*time.Hour), opts, waitByValue)
	require.NoError(t, operators.Take(results, 15).ForEach(t.Context(), func(r result) error {
		assert.False(t, time.Now().Before(opts.Parking.Progress(r.Input).Due))
		finished = append(finished, string(r.Input.Value))
		return r.Err
	}))
	assert.Equal(t, []string{"100ms", "2s", "5.5s"}, slices.Compact(slices.Sorted(slices.Values(finished))))
	assert.Len(t, c.read(c.tier("6h")), 5)
	assert.EqualValues(t, 25, opts.Monitor.Snapshot().Parked, "a move to the next tier is not counted")
}

func TestParkedPartitionThatMovesResumesWhenDue(t *testing.T) {
	slow(t)
	c := newCluster(t, 1)
	c.fill(0, 10, []byte("5s"))
	opts := c.parking()
	start := func() func() { return c.join(every(0, 1), opts, waitByValue) }
	leave := start()
	awaitParked(t, opts, 10)
	start()()
	start()
	leave()
	brokertest.Await(t, "the retries", func() bool { return opts.Monitor.Snapshot().Succeeded == 10 })
}

func TestParkedRecordsBelongToOneGroup(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.produce(0, 1)
	opts := c.parking()
	var journals [3]journal
	for i, group := range []string{c.group + " a", c.group + "_a", c.group + ".a"} {
		c.join(every(50*time.Millisecond, 1), opts, func(ctx context.Context, _ *kgo.Record) (int, error) {
			journals[i].Note(retry.AttemptFrom(ctx).Number)
			return 0, errFlaky
		}, kgo.ConsumerGroup(group))
	}
	brokertest.Await(t, "the dead letters", func() bool { return opts.Monitor.Snapshot().GaveUp >= 3 })
	for i := range journals {
		assert.Equal(t, []int{1, 2}, journals[i].All())
	}
}

func TestPatternThatMatchesTheParkingTopicsSkipsThem(t *testing.T) {
	slow(t)
	c := newCluster(t, 1)
	c.produce(0, 1)
	var j journal
	c.join(hourly, c.parking(), func(_ context.Context, r *kgo.Record) (int, error) {
		j.Note(number(r))
		return 0, errFlaky
	}, kgo.ConsumeRegex(), kgo.ConsumeTopics(c.in, c.tier(".*")), kgo.MetadataMaxAge(200*time.Millisecond))
	brokertest.Await(t, "the parked record to be passed", func() bool {
		offsets, _ := c.admin.Committed(t.Context(), c.group, c.tier("1h"))
		return offsets[0] == 1
	})
	assert.Equal(t, []int{0}, j.All())
}

func TestParkFailsUnlessAConsumerReads(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.produce(0, 1)
	opts := c.parking()
	park := func() error {
		return opts.Parking.Park(t.Context(), &kgo.Record{Topic: c.in}, retry.Progress{Due: time.Now().Add(time.Hour)})
	}
	assert.ErrorContains(t, park(), "no Consume is reading")
	leave := c.join(quickly, opts, succeed)
	c.awaitCommit(0, 1)
	assert.NoError(t, park())
	leave()
	assert.ErrorContains(t, park(), "no Consume is reading")
}

func TestParkingTopicThatCouldLoseRecordsIsRefused(t *testing.T) {
	t.Parallel()
	for setting, value := range map[string]string{"cleanup.policy": "compact,delete", "retention.ms": "3600000", "retention.bytes": "1000000"} {
		t.Run(setting, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, 1)
			c.createTopic(c.tier("1h"), 1, map[string]string{setting: value})
			assert.ErrorContains(t, endOf(t, c.consume(quickly, c.parking(), succeed)), c.tier("1h")+": its "+setting)
		})
	}
}

func TestRecordThatCannotBeParkedWaitsInTheProcess(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.createTopic(c.tier("1s"), 1, map[string]string{"max.message.bytes": "1000"})
	c.fill(0, 1, noise(2000))
	opts := c.parking()
	var calls atomic.Int32
	r, err := c.consume(every(50*time.Millisecond, 1), opts, func(context.Context, *kgo.Record) (int, error) {
		if calls.Add(1) == 1 {
			return 0, errFlaky
		}
		return 0, nil
	}).First(t.Context())
	require.NoError(t, err)
	assert.NoError(t, r.Err)
	assert.Zero(t, opts.Monitor.Snapshot().Parked)
}

func TestParkingThatIsNotConfirmedLeavesTheRecordToWaitInTheProcess(t *testing.T) {
	slow(t)
	c := newFake(t, 1)
	c.fill(0, 1, []byte("1s"))
	refusal{kmsg.Produce, kerr.NotEnoughReplicas}.start(c, -1)
	c.join(every(0, 1), c.parking(), waitByValue)
	c.awaitCommit(0, 1)
}

func TestStopLeavesARecordThatCannotBeParkedUncommitted(t *testing.T) {
	slow(t)
	c := newFake(t, 1)
	c.produce(0, 1)
	refusal{kmsg.Produce, kerr.NotEnoughReplicas}.start(c, -1)
	opts, stop := c.parking(), make(chan struct{})
	opts.Stop = stop
	require.NoError(t, endOf(t, c.consume(hourly, opts, func(context.Context, *kgo.Record) (int, error) {
		close(stop)
		return 0, errFlaky
	})))
	assert.LessOrEqual(t, c.committed(0), int64(0))
}

// withParked has the fixture's group and topic, and records in its tier.
func withParked(t *testing.T, records []*kgo.Record) *cluster {
	c := newFake(t, 1).as("billing", "orders")
	c.createTopic(c.in, 1, nil)
	c.createTopic(records[0].Topic, 1, nil)
	c.send(records...)
	return c
}

// readParked puts records in the fixture's tier, and returns their results.
func readParked(t *testing.T, records []*kgo.Record) (*cluster, []result) {
	c := withParked(t, records)
	results, err := operators.Take(c.consume(every(time.Hour, 5), c.parking(), succeed), len(records)).ToSlice(t.Context())
	require.NoError(t, err)
	return c, results
}

// The fixture is format 1, as ParkIn first wrote it. Never change it.
func TestParkedFormat1IsRead(t *testing.T) {
	t.Parallel()
	c, results := readParked(t, fixture(t, "parked-format-1.json"))
	r := results[0].Input
	assert.NoError(t, results[0].Err)
	assert.Equal(t, 4, results[0].Attempts)
	assert.Equal(t, []string{"orders", "2", "41", "k", "tea"},
		[]string{r.Topic, strconv.Itoa(int(r.Partition)), strconv.FormatInt(r.Offset, 10), string(r.Key), string(r.Value)})
	assert.Equal(t, traced, r.Headers)
	assert.Equal(t, time.Date(2026, 5, 4, 10, 0, 0, 0, time.UTC), r.Timestamp.UTC())
	assert.Equal(t, retry.Progress{
		Attempts: 3, Previous: time.Hour,
		Since: time.Date(2026, 5, 4, 10, 0, 1, 0, time.UTC), Due: time.Date(2026, 5, 4, 11, 30, 0, 500_000_000, time.UTC),
	}, c.parking().Parking.Progress(r))
}

func TestParkWritesFormat1(t *testing.T) {
	t.Parallel()
	want := fixture(t, "parked-format-1.json")
	c, results := readParked(t, fixture(t, "parked-format-1.json"))
	r, opts := results[0].Input, c.parking()
	c.join(quickly, opts, succeed)
	brokertest.Await(t, "the consumer", func() bool { return opts.Parking.Park(t.Context(), r, opts.Parking.Progress(r)) == nil })
	assert.Equal(t, want[0].Headers, c.read(c.tier("1s"))[0].Headers)
}

func TestDamagedParkedRecordIsSetAsideWithTheReason(t *testing.T) {
	t.Parallel()
	for key, test := range map[string]struct{ value, reason, origin string }{
		"Format":        {"2", "only format 1", "orders"},
		"Due":           {"soon", "Rebound-Parked-Due", "orders"},
		"Attempts":      {"-1", "Rebound-Parked-Attempts", "orders"},
		"Origin":        {"", "Rebound-Parked-Origin is missing", ""},
		"Origin-Offset": {"x", "not a number", "orders"},
	} {
		t.Run(key, func(t *testing.T) {
			t.Parallel()
			records := fixture(t, "parked-format-1.json")
			headers := records[0].Headers
			headers[slices.IndexFunc(headers, func(h kgo.RecordHeader) bool { return h.Key == "Rebound-Parked-"+key })].Value = []byte(test.value)
			c, results := readParked(t, records)
			assert.ErrorContains(t, results[0].Err, test.reason)

			letter, err := kafkaretry.ReadDeadLetter(c.read(c.dead)[0])
			assert.Equal(t, test.origin == "", err != nil, "only a letter with no origin cannot be replayed")
			assert.Contains(t, letter.Error, test.reason)
			assert.Equal(t, test.origin, letter.Origin.Address)
			assert.Equal(t, lines(headers), lines(letter.Record.Headers))
		})
	}
}
