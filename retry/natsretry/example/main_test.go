package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestExample(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), "", &out))
	assert.Contains(t, out.String(), `flaky scones: "served" after 2 attempt(s)`)
	assert.Contains(t, out.String(), "dead letter poison: retries exhausted after 3 attempts: burnt")
}
