package finished_test

import (
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/kafkaretry/internal/finished"
)

var (
	partition  = finished.Partition{TopicID: [16]byte{1, 2, 3, 15: 16}, Number: 7}
	checkpoint = consumer.Checkpoint{
		Position: consumer.Position{Offset: 1000, Epoch: 2}, LastEpoch: 3,
		Beyond: []consumer.Span{{From: 1001, To: 1500}, {From: 1503, To: 1 << 40}},
	}
)

func fixture(t *testing.T) string {
	stored, err := os.ReadFile("testdata/format-1.txt")
	require.NoError(t, err)
	return strings.TrimSpace(string(stored))
}

func TestFormat1IsReadAndWritten(t *testing.T) {
	assert.Equal(t, checkpoint, finished.Decode(partition, checkpoint.Position, fixture(t)))
	assert.Equal(t, fixture(t), finished.Encode(partition, checkpoint, 4096))
}

func TestForeignOrDamagedMetadataHasNoSpans(t *testing.T) {
	whole := fixture(t)
	all := []string{"", "kgo-0c1a7d0e-6f0e-4a53-9d0b-1f6f3b1c2a55", "rebound:2:" + whole[10:], whole[10:], whole + "AAAA"}
	for i := range len(whole) - 1 { // The last character has bits to spare.
		all = append(all, whole[:i], whole[:i]+string(whole[i]^1)+whole[i+1:])
	}
	for _, metadata := range all {
		assert.Equal(t, consumer.Checkpoint{Position: checkpoint.Position}, finished.Decode(partition, checkpoint.Position, metadata), metadata)
	}
}

func TestMetadataOfAnotherPlaceHasNoSpans(t *testing.T) {
	assert.Empty(t, finished.Decode(partition, consumer.Position{Offset: 999}, fixture(t)).Beyond)
	assert.Empty(t, finished.Decode(finished.Partition{TopicID: partition.TopicID}, checkpoint.Position, fixture(t)).Beyond)
	assert.Empty(t, finished.Decode(finished.Partition{TopicID: [16]byte{9}, Number: 7}, checkpoint.Position, fixture(t)).Beyond)
}

func TestNothingIsWrittenWithoutATopicIDOrAnEpoch(t *testing.T) {
	assert.Empty(t, finished.Encode(finished.Partition{}, checkpoint, 4096))
	epochless := checkpoint
	epochless.LastEpoch = -1
	assert.Empty(t, finished.Encode(partition, epochless, 4096))
}

func TestWhatDoesNotFitIsLeftOut(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	for range 300 {
		c, room := consumer.Checkpoint{Position: consumer.Position{Offset: r.Int64N(1 << 50)}}, r.IntN(5000)
		for at := c.Offset; len(c.Beyond) < 2000; at = c.Beyond[len(c.Beyond)-1].To {
			from := at + r.Int64N(300)
			c.Beyond = append(c.Beyond, consumer.Span{From: from, To: from + 1 + r.Int64N(100_000)})
		}
		metadata := finished.Encode(partition, c, room)
		kept := finished.Decode(partition, c.Position, metadata).Beyond
		require.LessOrEqual(t, len(metadata), room)
		require.GreaterOrEqual(t, len(kept), (room-60)/7)
		require.Equal(t, c.Beyond[:len(kept)], append([]consumer.Span{}, kept...))
	}
}
