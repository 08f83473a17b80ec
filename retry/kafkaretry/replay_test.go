package kafkaretry_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/retry/kafkaretry"
)

// letterFrom returns dead letter n, whose key is n too, from a partition of c.in.
func (c *cluster) letterFrom(partition string, n int) *kgo.Record {
	return &kgo.Record{Topic: c.dead, Key: []byte(strconv.Itoa(n)), Value: []byte(strconv.Itoa(n)), Headers: []kgo.RecordHeader{
		{Key: "Rebound-Origin", Value: []byte(c.in)}, {Key: "Rebound-Origin-Partition", Value: []byte(partition)},
	}}
}

func TestReplayGoesToThePartitionOfOrigin(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 6)
	hashing := c.client()
	for n := range 24 {
		require.NoError(t, kafkaretry.Replay(t.Context(), hashing, c.letterFrom(strconv.Itoa(n%6), 8*n+n%6)))
	}
	require.NoError(t, c.admin.GrowTopic(t.Context(), c.in, 8))
	require.NoError(t, kafkaretry.Replay(t.Context(), hashing, c.letterFrom("7", 7)))
	large := c.letterFrom("6", 6)
	large.Key = noise(1_020_000) // It is over the client's limit.
	require.NoError(t, kafkaretry.Replay(t.Context(), hashing, large))

	records := c.read(c.in)
	require.Len(t, records, 26)
	for _, r := range records {
		assert.EqualValues(t, number(r)%8, r.Partition, "record %d", number(r))
	}
}

func TestReplayLeavesALetterWithNoPartitionToTheClient(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	last := c.client(kgo.RecordPartitioner(kgo.BasicConsistentPartitioner(func(string) func(*kgo.Record, int) int {
		return func(_ *kgo.Record, n int) int { return n - 1 }
	})))
	for n, partition := range []string{"", "3", "-1", "x"} {
		require.NoError(t, kafkaretry.Replay(t.Context(), last, c.letterFrom(partition, n)))
	}
	ends, err := c.admin.Ends(t.Context(), c.in)
	require.NoError(t, err)
	assert.Equal(t, map[int32]int64{0: 0, 1: 0, 2: 4}, ends)
}

func TestReplayEndsWithItsClient(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	client := c.client()
	require.NoError(t, kafkaretry.Replay(t.Context(), client, c.letterFrom("0", 0)))
	client.Close()
	assert.Error(t, kafkaretry.Replay(t.Context(), client, c.letterFrom("0", 1)))
	assert.Len(t, c.read(c.in), 1)
}
