package kafkaretry_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/test/brokertest"
)

// parkedBy returns record n, as a member whose clock is ahead by skew parks it for 5 s.
func (c *cluster) parkedBy(skew time.Duration, n int) *kgo.Record {
	now := time.Now().Add(skew)
	r := &kgo.Record{Topic: c.tier("5s"), Value: []byte(strconv.Itoa(n)), Timestamp: now}
	for _, h := range (consumer.Parked{
		Origin:   consumer.Origin{Address: c.in, Partition: "0", Offset: strconv.Itoa(n), Group: c.group},
		Progress: retry.Progress{Attempts: 1, Since: now, Due: now.Add(5 * time.Second)},
	}).Headers() {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: h.Key, Value: []byte(h.Value)})
	}
	return r
}

func TestTierHoldsARecordForItsStayWhateverClockParkedIt(t *testing.T) {
	slow(t)
	for name, skew := range map[string]time.Duration{"fast": 30 * time.Minute, "slow": -30 * time.Minute} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, 1)
			c.createTopic(c.tier("5s"), 1, nil)
			opts := c.parking()
			ran := make(chan time.Time, 3)
			c.join(quickly, opts, func(_ context.Context, r *kgo.Record) (int, error) {
				assert.WithinDuration(t, time.Now(), opts.Parking.Progress(r).Since, 10*time.Minute)
				ran <- time.Now()
				return 0, nil
			})
			c.as("parked."+c.group, c.tier("5s")).awaitCommit(0, 0)

			parked := time.Now()
			c.send(c.parkedBy(skew, 0), c.parkedBy(0, 1), c.parkedBy(skew, 2))
			brokertest.Await(t, "the records", func() bool { return len(ran) == 3 })
			assert.GreaterOrEqual(t, (<-ran).Sub(parked), 5*time.Second-time.Millisecond) // A timestamp is in whole milliseconds.
		})
	}
}

// Each record fills a fetch. A stay for each would outlast the test's patience.
func TestBacklogOfAFastClockWaitsForOneStay(t *testing.T) {
	slow(t)
	c := newCluster(t, 1)
	c.createTopic(c.tier("5s"), 1, nil)
	for n := range 30 {
		r := c.parkedBy(30*time.Minute, n)
		r.Key = noise(300_000)
		c.send(r)
	}
	var j journal
	c.join(quickly, c.parking(), j.handle)
	brokertest.Await(t, "the records", func() bool { return j.Distinct() == 30 })
}
