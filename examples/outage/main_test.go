package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyTheBreakerSparesHealthyMessages(t *testing.T) {
	var out strings.Builder
	compare(t, &out, scenario{perSecond: 5, length: 8 * time.Minute, downAt: 2 * time.Minute, upAt: 6 * time.Minute})
	without, with, found := strings.Cut(out.String(), "With a breaker")
	require.True(t, found)
	assert.Regexp(t, `Dead letters: 1\d{3} healthy, 2 poison. Calls to the dead service: 3\d{3}\.`, without)
	assert.Regexp(t, `Dead letters: 0 healthy, 2 poison. Calls to the dead service: \d\d\.`, with)
	assert.Regexp(t, `4-6 +DOWN +\d +0 +0 +0\n`, with)
}
