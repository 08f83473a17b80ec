package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWebhooks(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for a real server's timers")
	}
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	before, after, restarted := strings.Cut(out.String(), "restart")
	require.True(t, restarted)
	assert.Contains(t, before, "acme shipped: delivered")
	assert.NotContains(t, before, "globex")
	assert.Contains(t, after, "globex created: delivered")
	// The count goes on across the restart. An attempt that no passed check came before is made again.
	assert.Regexp(t, `initech paid: dead letter: retries exhausted after [56] attempts`, after)
	assert.Equal(t, 8, strings.Count(out.String(), "delivered"))
}
