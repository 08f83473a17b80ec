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
	assert.Contains(t, out.String(), "flaky scones, attempt 2: served")
	assert.Contains(t, out.String(), "poison, attempt 3: dead letter")
}
