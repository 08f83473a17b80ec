package consumer_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
)

var origin = consumer.Origin{
	Address: "orders", Partition: "2", Offset: "41", Group: "billing", Time: time.Date(2026, 3, 1, 12, 0, 0, 5e6, time.UTC),
}

// Users have stored these headers. Every later release must read them.
var (
	letterFormat1 = []consumer.Header{
		{Key: "Rebound-Format", Value: "1"},
		{Key: "Rebound-Origin", Value: "orders"},
		{Key: "Rebound-Origin-Partition", Value: "2"},
		{Key: "Rebound-Origin-Offset", Value: "41"},
		{Key: "Rebound-Origin-Group", Value: "billing"},
		{Key: "Rebound-Origin-Time", Value: "2026-03-01T12:00:00.005Z"},
		{Key: "Rebound-Attempts", Value: "3"},
		{Key: "Rebound-Error", Value: "retries exhausted after 3 attempts: no  X-Admin: yes \uFFFD"},
	}
	parkedFormat1 = []consumer.Header{
		{Key: "Rebound-Parked-Format", Value: "1"},
		{Key: "Rebound-Parked-Origin", Value: "orders"},
		{Key: "Rebound-Parked-Origin-Partition", Value: "2"},
		{Key: "Rebound-Parked-Origin-Offset", Value: "41"},
		{Key: "Rebound-Parked-Origin-Group", Value: "billing"},
		{Key: "Rebound-Parked-Origin-Time", Value: "2026-03-01T12:00:00.005Z"},
		{Key: "Rebound-Parked-Attempts", Value: "4"},
		{Key: "Rebound-Parked-Since", Value: "2026-03-01T12:00:01Z"},
		{Key: "Rebound-Parked-Due", Value: "2026-03-01T13:30:00.000000001Z"},
		{Key: "Rebound-Parked-Previous", Value: "3600000000000"},
	}
)

// lookUp reads headers, of which the later replace the earlier.
func lookUp(headers []consumer.Header, changes ...consumer.Header) func(string) string {
	values := map[string]string{}
	for _, h := range slices.Concat(headers, changes) {
		values[h.Key] = h.Value
	}
	return func(key string) string { return values[key] }
}

func TestDeadLetterFormat1(t *testing.T) {
	failure := &retry.Error{Attempts: 3, Reason: retry.ErrExhausted, Last: errors.New("no\r\nX-Admin: yes\x00\xff")}
	assert.Equal(t, letterFormat1, consumer.NewDeadLetter(t.Context(), origin, failure).Headers())

	letter, err := consumer.ReadDeadLetter(lookUp(letterFormat1))
	require.NoError(t, err)
	assert.Equal(t, consumer.DeadLetter{Origin: origin, Attempts: 3, Error: letterFormat1[7].Value}, letter)
	for _, h := range letterFormat1 {
		assert.True(t, consumer.IsDeadLetterHeader(h.Key), h.Key)
	}
	assert.False(t, consumer.IsDeadLetterHeader("Rebound-Original-Nats-Msg-Id"))
}

func TestDeadLetterNeedsNoGroupOrTime(t *testing.T) {
	headers := slices.Concat(letterFormat1[:4], letterFormat1[6:])
	letter, err := consumer.ReadDeadLetter(lookUp(headers))
	require.NoError(t, err)
	assert.Equal(t, consumer.Origin{Address: "orders", Partition: "2", Offset: "41"}, letter.Origin)
	assert.Equal(t, headers, letter.Headers())
}

func TestLongErrorIsCutBetweenCharacters(t *testing.T) {
	stored := func(text string) string { return lookUp(consumer.DeadLetter{Error: text}.Headers())("Rebound-Error") }
	assert.Equal(t, strings.Repeat("é", 510)+"…", stored(strings.Repeat("é", 5000)))
	assert.Len(t, stored(strings.Repeat("x", 1024)), 1024)
}

func TestShrinkingCutsTheErrorFirstAndTheOriginLast(t *testing.T) {
	letter := consumer.DeadLetter{Origin: origin, Attempts: 3, Error: strings.Repeat("x", 500)}
	sets := slices.Collect(letter.Shrinking())
	require.Len(t, sets, 10)
	assert.Equal(t, letter.Headers(), sets[0])
	assert.Equal(t, strings.Repeat("x", 97)+"…", lookUp(sets[1])("Rebound-Error"))
	assert.Equal(t, letterFormat1[:7], sets[2])
	assert.Equal(t, letterFormat1[1:2], sets[8])
	assert.Empty(t, sets[9])
	for _, headers := range sets[:9] {
		read, err := consumer.ReadDeadLetter(lookUp(headers))
		require.NoError(t, err)
		assert.Equal(t, "orders", read.Origin.Address)
	}
}

func TestUnreadableDeadLetterSaysWhy(t *testing.T) {
	for change, want := range map[consumer.Header]string{
		{Key: "Rebound-Origin", Value: ""}:       "Rebound-Origin is missing",
		{Key: "Rebound-Format", Value: "2"}:      `Rebound-Format is "2", and this release reads only format 1`,
		{Key: "Rebound-Attempts", Value: "many"}: `Rebound-Attempts is "many", which is not a whole number`,
	} {
		letter, err := consumer.ReadDeadLetter(lookUp(letterFormat1, change))
		assert.EqualError(t, err, "the dead letter cannot be read: "+want)
		assert.Equal(t, "41", letter.Origin.Offset)
	}
}

func TestParkedFormat1(t *testing.T) {
	want := consumer.Parked{Origin: origin}
	want.Progress.Attempts, want.Progress.Previous = 4, time.Hour
	want.Progress.Since = time.Date(2026, 3, 1, 12, 0, 1, 0, time.UTC)
	want.Progress.Due = time.Date(2026, 3, 1, 13, 30, 0, 1, time.UTC)
	assert.Equal(t, parkedFormat1, want.Headers())

	parked, err := consumer.ReadParked(lookUp(parkedFormat1))
	require.NoError(t, err)
	assert.Equal(t, want, parked)
	for _, h := range parkedFormat1 {
		assert.True(t, consumer.IsParkedHeader(h.Key), h.Key)
		assert.False(t, consumer.IsDeadLetterHeader(h.Key), h.Key)
	}
}

func TestMessageParkedBeforeItsFirstAttemptIsRead(t *testing.T) {
	untried := consumer.Parked{Origin: origin}
	parked, err := consumer.ReadParked(lookUp(untried.Headers()))
	require.NoError(t, err)
	assert.Equal(t, untried, parked)
}

func TestDamagedParkedMessageSaysWhyAndKeepsItsOrigin(t *testing.T) {
	for change, want := range map[consumer.Header]string{
		{Key: "Rebound-Parked-Format", Value: ""}:                       "Format is missing",
		{Key: "Rebound-Parked-Format", Value: "2"}:                      `Format is "2", and this release reads only format 1`,
		{Key: "Rebound-Parked-Due", Value: ""}:                          "Due is missing",
		{Key: "Rebound-Parked-Due", Value: "soon"}:                      `Due is "soon", which is not an RFC 3339 time`,
		{Key: "Rebound-Parked-Attempts", Value: "-1"}:                   `Attempts is "-1", which is not a whole number`,
		{Key: "Rebound-Parked-Previous", Value: "99999999999999999999"}: `Previous is "99999999999999999999", which is not a whole number`,
	} {
		parked, err := consumer.ReadParked(lookUp(parkedFormat1, change))
		assert.EqualError(t, err, "the parked message cannot be read: Rebound-Parked-"+want)
		assert.Equal(t, consumer.Parked{Origin: origin}, parked)
	}
}
