package consumer

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rebound-go/rebound/retry"
)

func TestFormat1(t *testing.T) {
	failure := &retry.Error{Attempts: 3, Reason: retry.ErrExhausted, Last: errors.New("no\r\nX-Admin: yes\x00\xff")}
	assert.Equal(t, []Header{
		{"Rebound-Format", "1"},
		{"Rebound-Origin", "orders"},
		{"Rebound-Origin-Partition", "2"},
		{"Rebound-Origin-Offset", "41"},
		{"Rebound-Attempts", "3"},
		{"Rebound-Error", "retries exhausted after 3 attempts: no  X-Admin: yes \uFFFD"},
	}, Headers(t.Context(), Origin{"orders", "2", "41"}, failure))
}

func TestLongErrorIsCutBetweenCharacters(t *testing.T) {
	assert.Equal(t, strings.Repeat("é", 510)+"…", oneLine(strings.Repeat("é", 5000)))
	assert.Len(t, oneLine(strings.Repeat("x", 1024)), 1024)
}
