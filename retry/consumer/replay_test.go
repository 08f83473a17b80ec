package consumer_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
)

func TestReplaysAreCountedInAHeaderOfTheMessage(t *testing.T) {
	for stored, want := range map[string]string{"": "1", "2": "3", "many": "1", "-4": "1", "9223372036854775807": "1"} {
		letter, err := consumer.ReadDeadLetter(lookUp(letterFormat1, consumer.Header{Key: "Rebound-Replays", Value: stored}))
		require.NoError(t, err)
		assert.Equal(t, consumer.Header{Key: "Rebound-Replays", Value: want}, letter.ReplayHeader())
		assert.Equal(t, letterFormat1, letter.Headers())
	}
	assert.False(t, consumer.IsDeadLetterHeader("Rebound-Replays"), "the next letter keeps it")
}

func TestParkedReplayIsFreshAndNeedsAGroupAndAPosition(t *testing.T) {
	now := time.Now()
	parked, err := consumer.ParkedReplay(origin, now)
	require.NoError(t, err)
	assert.Equal(t, consumer.Parked{Origin: origin, Progress: retry.Progress{Due: now}}, parked)
	for from, want := range map[consumer.Origin]string{
		{Partition: "2", Offset: "41"}:            "names no group",
		{Group: "g", Offset: "41"}:                "not a position",
		{Group: "g", Partition: "2", Offset: "x"}: "not a position",
	} {
		_, err := consumer.ParkedReplay(from, now)
		assert.ErrorContains(t, err, want)
	}
}
