package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rebound-go/rebound/testutil"
)

func TestOutput(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var out strings.Builder
		run(h.Context(), &out)
		assert.Equal(t, `0s attempt 1, trace ""
1s attempt 2, trace ""
2s attempt 3, trace ""
2s got the report
2s attempt 1, trace "7f3a"
4s attempt 2, trace "7f3a"
8s attempt 3, trace "7f3a"
8s got the report
`, out.String())
	})
}
