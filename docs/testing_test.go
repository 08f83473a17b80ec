package docs_test

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

func TestCallWaitsAnHour(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		hourly := retry.MaxRetries(1).WithBackoff(backoff.Constant(time.Hour))
		err := retry.Run(h.Context(), hourly, func(context.Context) error { return io.EOF })

		assert.ErrorIs(t, err, io.EOF)
		assert.Equal(t, time.Hour, h.Elapsed())
	})
}

func TestRetryInMarbles(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		feed := testutil.Marbles(h, "a-#")
		once := retry.MaxRetries(1).WithBackoff(backoff.Constant(2 * time.Second))

		testutil.Record(h, retry.Stream(feed.Observable(), once)).Expect("a- 2s a-#")
		feed.ExpectSubscriptions("^-!", "-- 2s ^-!")
	})
}

func TestSlowConsumerGetsTheNewest(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		prices := testutil.Legend[float64]{Values: map[rune]float64{'a': 9.5, 'b': 9.75}}
		ticker := testutil.MarblesOf(h, "a-b|", prices)
		rec := testutil.Record(h, operators.KeepLatest(ticker.Observable(), 1, func(float64) {}))

		rec.Pause()
		h.Advance(time.Second)
		rec.Resume()
		rec.ExpectOf("1s (b|)", prices)
	})
}

func TestZipDoesNotCareWhoIsFirst(t *testing.T) {
	testutil.Explore(t, 100, func(_ *testing.T, h *testutil.Harness) {
		left, right := testutil.Marbles(h, "-a|"), testutil.Marbles(h, "-b|")
		pairs := operators.Zip(left.Observable(), right.Observable(), func(a, _ string) string { return a })
		testutil.Record(h, pairs).Expect("-a|")
	})
}
