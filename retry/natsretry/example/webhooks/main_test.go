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
	assert.Regexp(t, `acme shipped: delivered at attempt 1`, before)
	assert.NotContains(t, before, "globex")
	assert.Regexp(t, `globex created: delivered at attempt [2-9]`, after)
	assert.Regexp(t, `initech paid: dead letter: retries exhausted after 5 attempts`, out.String())
	assert.Equal(t, 8, strings.Count(out.String(), "delivered"))
}
