package kafkaretry_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/kafkaretry"
	"github.com/rebound-go/rebound/test/brokertest"
)

// byPattern has a member read every topic with c.in in its name.
var byPattern = []kgo.Opt{kgo.ConsumeRegex(), kgo.MetadataMaxAge(200 * time.Millisecond)}

func TestPatternPassesOverParkedRecordsAndDeadLetters(t *testing.T) {
	slow(t)
	c := newCluster(t, 1)
	c.produce(0, 1)
	handle := func(_ context.Context, r *kgo.Record) (int, error) {
		assert.Equal(t, c.in, r.Topic)
		return 0, errFlaky
	}
	var copies []string
	groups := []string{c.group + "-a", c.group + "-b"}
	for _, group := range groups {
		dead := c.beside(c.in + ".dead." + group).in
		copies = append(copies, dead, c.in+".parked."+group+".1s")
		c.as(group, c.in).join(every(50*time.Millisecond, 1), options{
			Parking: kafkaretry.ParkIn(c.producer, c.in+".parked"), ParkAfter: time.Millisecond, DeadLetter: kafkaretry.DeadLetterTo(c.producer, dead),
		}, handle, byPattern...)
	}
	for _, group := range groups {
		for _, topic := range copies {
			c.poll(group+" to pass "+topic, func() bool { return t.Failed() || c.as(group, topic).committed(0) >= 1 })
		}
	}
}

func TestPatternPassesOverRecordsThatAreHandedOver(t *testing.T) {
	t.Parallel()
	c := newFake(t, 1).beside("parked.billing.due.orders")
	r := fixture(t, "parked-format-1.json")[0]
	r.Topic = c.in
	c.send(r)
	var j journal
	c.join(quickly, options{}, j.handle, byPattern...)
	c.awaitCommit(0, 1)
	assert.Empty(t, j.All())
}

func TestPatternReadsWhatIsNoCopyOfItsOwnRecords(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.createTopic(c.in+".1m", 1, nil)
	c.send(
		&kgo.Record{Topic: c.in, Value: []byte("0"), Headers: fixture(t, "dead-letters-format-1.json")[0].Headers}, // Its origin does not match.
		&kgo.Record{Topic: c.in, Value: []byte("1"), Headers: []kgo.RecordHeader{{Key: "Rebound-Origin", Value: []byte(c.in)}}},
		&kgo.Record{Topic: c.in + ".1m", Value: []byte("2"), Headers: fixture(t, "parked-format-1.json")[0].Headers},
	)
	var j journal
	c.join(quickly, options{}, j.handle, byPattern...)
	brokertest.Await(t, "every record", func() bool { return j.Distinct() == 3 })
}

// A letter that had no room for its headers cannot be told from a fresh record.
func TestPatternLeavesALetterThatFailsWhereItIs(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	dead := c.beside(c.in + ".dead")
	dead.produce(0, 1)
	opts := options{DeadLetter: kafkaretry.DeadLetterTo(c.producer, dead.in)}
	require.NoError(t, endOf(t, operators.Take(c.consume(retry.Policy{}, opts, fail, byPattern...), 1)))
	assert.EqualValues(t, 1, dead.committed(0))
	assert.Len(t, c.read(dead.in), 1)
}
