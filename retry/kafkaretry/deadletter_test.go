package kafkaretry_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/kafkaretry"
	"github.com/rebound-go/rebound/test/brokertest"
)

func (c *cluster) toDead() options {
	return options{DeadLetter: kafkaretry.DeadLetterTo(c.client(), c.dead)}
}

func lines(headers []kgo.RecordHeader) (text []string) {
	for _, h := range headers {
		text = append(text, h.Key+"="+string(h.Value))
	}
	return text
}

func TestGivingUpWithoutAStoredDeadLetterCommitsNothingOfIt(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.produce(0, 5)
	c.createTopic(c.dead+"-compact", 1, map[string]string{"cleanup.policy": "compact"})
	var j journal
	for want, deadLetter := range map[string]func(context.Context, *kgo.Record, error) error{
		"offset 2 of " + c.in + "/0 stays unacknowledged": nil,
		"UNKNOWN_TOPIC":             kafkaretry.DeadLetterTo(c.client(kgo.UnknownTopicRetries(0), kgo.RequestRetries(0)), "missing"),
		"NoAck":                     kafkaretry.DeadLetterTo(c.client(kgo.RequiredAcks(kgo.NoAck()), kgo.DisableIdempotentWrite()), c.dead),
		"LeaderAck":                 kafkaretry.DeadLetterTo(c.client(leaderAck...), c.dead),
		"TransactionalID":           kafkaretry.DeadLetterTo(c.client(kgo.TransactionalID("t")), c.dead),
		"go round":                  kafkaretry.DeadLetterTo(c.producer, c.in),
		"cleanup.policy is compact": kafkaretry.DeadLetterTo(c.producer, c.dead+"-compact"),
	} {
		err := endOf(t, c.consume(retry.Policy{}, options{DeadLetter: deadLetter}, j.except(func(r *kgo.Record) bool { return r.Offset == 2 })))
		assert.ErrorContains(t, err, want)
		assert.ErrorIs(t, err, errFlaky)
		assert.EqualValues(t, 2, c.committed(0))
	}
	assert.Equal(t, []int{0, 1}, j.All())
}

func TestDeadLetterKeepsTheRecordWhole(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2)
	own := []kgo.RecordHeader{{Key: "trace", Value: []byte{0, 255}}, {Key: "trace"}, {Key: "empty", Value: []byte{}}}
	sent := time.Now().Add(-48 * time.Hour).Truncate(time.Millisecond)
	c.send(&kgo.Record{
		Topic: c.in, Partition: 1, Key: []byte("k"), Timestamp: sent,
		Headers: append(own, kgo.RecordHeader{Key: "Rebound-Error", Value: []byte("old")}),
	})
	r, err := c.consume(quickly, c.toDead(), func(ctx context.Context, _ *kgo.Record) (int, error) {
		if retry.AttemptFrom(ctx).Number == 1 {
			return 0, errFlaky
		}
		panic("two\nlines")
	}).First(t.Context())
	require.NoError(t, err)
	assert.Error(t, r.Err)
	assert.EqualValues(t, 1, c.committed(1))

	letter := c.read(c.dead)[0]
	assert.Equal(t, "k", string(letter.Key))
	assert.Nil(t, letter.Value, "a tombstone stays one")
	assert.WithinDuration(t, time.Now(), letter.Timestamp, time.Hour, "retention counts from the failure")
	assert.Equal(t, own, letter.Headers[:3])
	assert.Equal(t, []string{
		"Rebound-Format=1", "Rebound-Origin=" + c.in, "Rebound-Origin-Partition=1", "Rebound-Origin-Offset=0",
		"Rebound-Origin-Group=" + c.group, "Rebound-Origin-Time=" + sent.UTC().Format(time.RFC3339Nano),
		"Rebound-Attempts=2", "Rebound-Error=panic: two lines",
	}, lines(letter.Headers[3:]))
}

func TestRetriesAndTheDeadLetterGetTheOriginal(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	out := c.in + "-out"
	c.createTopic(out, 1, nil)
	c.send(&kgo.Record{Topic: c.in, Key: []byte("key"), Value: []byte("value"), Headers: []kgo.RecordHeader{{Key: "h", Value: []byte("one")}}})
	isOriginal := func(r *kgo.Record) {
		assert.Equal(t, []string{"key", "value", "h=one"}, []string{string(r.Key), string(r.Value), lines(r.Headers)[0]})
	}
	_, err := c.consume(quickly, c.toDead(), func(ctx context.Context, r *kgo.Record) (int, error) {
		isOriginal(r)
		r.Key[0], r.Value[0], r.Headers[0].Value[0] = 'x', 'x', 'x'
		r.Topic, r.Value, r.Headers[0].Key = out, []byte("changed"), "other"
		assert.NoError(t, c.producer.ProduceSync(ctx, r).FirstErr())
		if retry.AttemptFrom(ctx).Number < 3 {
			return 0, errFlaky
		}
		return 0, retry.Permanent(errFlaky)
	}).First(t.Context())
	require.NoError(t, err)

	letter := c.read(c.dead)[0]
	isOriginal(letter)
	facts, err := kafkaretry.ReadDeadLetter(letter)
	require.NoError(t, err)
	assert.Equal(t, []string{c.in, "0"}, []string{facts.Origin.Address, facts.Origin.Offset})
}

func noise(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.Read(data)
	return data
}

func TestLargestRecordsAreSetAside(t *testing.T) {
	t.Parallel()
	const (
		limit    = 1_048_588 // the broker's default
		overhead = 72        // of a batch of one record
	)
	for name, test := range map[string]struct {
		value   []byte
		headers int
	}{
		"over the client's limit":  {noise(1_000_000), 8},
		"legal only if compressed": {bytes.Repeat([]byte("row,"), 1<<20), 8},
		"room for the origin":      {noise(limit - overhead - 35), 1},
		"room for nothing":         {noise(limit - overhead), 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, 1)
			large := c.client(kgo.ProducerBatchMaxBytes(8 << 20))
			require.NoError(t, large.ProduceSync(t.Context(), &kgo.Record{Topic: c.in, Value: test.value}).FirstErr())
			_, err := c.consume(retry.Policy{}, c.toDead(), func(context.Context, *kgo.Record) (int, error) {
				return 0, errors.New(strings.Repeat("long ", 500))
			}).First(t.Context())
			require.NoError(t, err)

			letters := c.read(c.dead)
			require.Len(t, letters, 1)
			assert.True(t, bytes.Equal(test.value, letters[0].Value))
			assert.Len(t, letters[0].Headers, test.headers)
		})
	}
}

func TestOneCancelledDeadLetterFailsNoOther(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	for name, opt := range map[string]kgo.Opt{"in one batch": kgo.MaxBufferedRecords(100), "with a full buffer": kgo.MaxBufferedRecords(1)} {
		producer := c.client(kgo.ProducerLinger(300*time.Millisecond), opt)
		store := kafkaretry.DeadLetterTo(producer, c.dead)
		ctx, cancel := context.WithCancel(t.Context())
		var storing sync.WaitGroup
		storing.Go(func() { _ = store(ctx, &kgo.Record{Topic: c.in}, errFlaky) })
		brokertest.Await(t, "the first letter", func() bool { return producer.BufferedProduceRecords() == 1 })
		storing.Go(func() { assert.NoError(t, store(t.Context(), &kgo.Record{Topic: c.in}, errFlaky), name) })
		cancel()
		storing.Wait()
	}
}

func TestRebalancesWhileDeadLettersAreStoredEndNoMember(t *testing.T) {
	slow(t)
	c := newCluster(t, 8)
	opts := c.toDead()
	opts.Workers = 8
	var members []func()
	for range 6 {
		for p := range int32(8) {
			c.produce(p, 25)
		}
		members = append(members, c.join(retry.Policy{}, opts, fail, protocols["eager"]))
		c.awaitGroup("Stable", len(members))
	}
	c.awaitNoLag()
	var stored journal
	for _, letter := range c.read(c.dead) {
		stored.Note(number(letter))
	}
	assert.Equal(t, c.produced, stored.Distinct())
}

func TestReplayRefusesALetterThatItCannotPlace(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	for want, headers := range map[string][]kgo.RecordHeader{
		"Rebound-Origin is missing": nil,
		"only format 1":             {{Key: "Rebound-Format", Value: []byte("2")}, {Key: "Rebound-Origin", Value: []byte(c.in)}},
	} {
		assert.ErrorContains(t, kafkaretry.Replay(t.Context(), c.producer, &kgo.Record{Topic: c.dead, Headers: headers}), want)
	}
	assert.Empty(t, c.read(c.in))
}

// The fixture is what the first release's DeadLetterTo wrote. Never change it.
func TestDeadLettersOfTheFirstReleaseAreReadAndReplayed(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.createTopic("orders", 2, nil)
	letters := fixture(t, "dead-letters-format-1.json")
	for i, letter := range letters {
		facts, err := kafkaretry.ReadDeadLetter(letter)
		require.NoError(t, err)
		assert.Equal(t, []string{"orders", "1", strconv.Itoa(i)}, []string{facts.Origin.Address, facts.Origin.Partition, facts.Origin.Offset})
		assert.Equal(t, 2, facts.Attempts)
		assert.Contains(t, facts.Error, "declined")
		require.NoError(t, kafkaretry.Replay(t.Context(), c.producer, letter))
	}

	replayed := c.read("orders")
	require.Len(t, replayed, 2)
	for i, r := range replayed {
		assert.Equal(t, [][]byte{letters[i].Key, letters[i].Value}, [][]byte{r.Key, r.Value})
		assert.EqualValues(t, 1, r.Partition)
	}
	assert.Equal(t, []string{"traceparent=" + traceparent, "Rebound-Mine=kept", "twice=\x00\xff", "twice="}, lines(replayed[0].Headers))
	assert.Empty(t, replayed[1].Headers)
}
