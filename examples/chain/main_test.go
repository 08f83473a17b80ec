//go:build go1.27

package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/testutil"
)

func TestEachOrderIsStoredOnce(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var out strings.Builder
		require.NoError(t, run(h.Context(), &out))
		assert.ElementsMatch(t, []string{
			"stored [{1 100} {2 200} {3 300}], worth 600 cents, at attempt 2",
			"stored [{4 400} {5 500} {6 600}], worth 1500 cents, at attempt 2",
			"stored [{7 700}], worth 700 cents, at attempt 2",
		}, strings.Split(strings.TrimSpace(out.String()), "\n"))
	})
}
