package retry_test

import (
	"bytes"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

func TestLogging(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var out bytes.Buffer
		logger := slog.New(slog.NewTextHandler(&out, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return a
		}}))
		_, err := retry.Do(h.Context(), every(s, 1).WithLogger(logger), fail(errFlaky))
		logger.Info("done", "err", err)
		assert.Equal(t, `level=WARN msg=retrying attempt=1 error=flaky delay=1s elapsed=0s
level=ERROR msg="giving up" attempt=2 error="retries exhausted after 2 attempts: flaky" delay=0s elapsed=1s
level=INFO msg=done err.reason="retries exhausted" err.attempts=2 err.elapsed=1s err.last=flaky
`, out.String())
	})
}
