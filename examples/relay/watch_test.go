package main

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

// listener is a standard error that calls heard when the breaker opens.
type listener struct {
	strings.Builder
	heard func()
}

func (l *listener) Write(message []byte) (int, error) {
	if strings.Contains(string(message), "seems to be down") {
		l.heard()
	}
	return l.Builder.Write(message)
}

func alwaysDown(string, int, http.ResponseWriter, *http.Request) int {
	return http.StatusInternalServerError
}

func TestOutageFailsNoLine(t *testing.T) {
	t.Parallel()
	var up atomic.Bool
	s := newSink(t, func(string, int, http.ResponseWriter, *http.Request) int {
		if up.Load() {
			return http.StatusOK
		}
		return http.StatusServiceUnavailable
	})
	var stdout strings.Builder
	stderr := &listener{heard: func() { up.Store(true) }}
	code := run(t.Context(), []string{"-to", s.URL, "-retries", "0", "-patience", "6s"}, strings.NewReader(strings.Repeat("1\n", 50)), &stdout, stderr)
	assert.Equal(t, exitDelivered, code)
	assert.Empty(t, stdout.String())
	assert.Regexp(t, `(?s)seems to be down \(HTTP 503.*the endpoint is back\n.*50 delivered, 0 failed`, stderr.String())
}

func TestEveryLineIsWrittenOutWhenPatienceEnds(t *testing.T) {
	t.Parallel()
	input := strings.Repeat("1\n", 30)
	for _, status := range []int{http.StatusInternalServerError, http.StatusServiceUnavailable, http.StatusTooManyRequests} {
		s := newSink(t, func(string, int, http.ResponseWriter, *http.Request) int { return status })
		code, stdout, stderr := relayText(t, input, "-to", s.URL, "-patience", "20ms")
		assert.Equal(t, exitFailed, code)
		assert.Equal(t, input, stdout)
		assert.Contains(t, stderr, "0 delivered, 30 failed")
	}
}

func TestLineThatIsNotSentSaysNothingOfTheEndpoint(t *testing.T) {
	t.Parallel()
	_, _, stderr := relayText(t, strings.Repeat("1\n", 30)+"nope\n", "-to", newSink(t, alwaysDown).URL, "-workers", "1", "-patience", "20ms")
	assert.Contains(t, stderr, "line 31: not JSON")
	assert.Contains(t, stderr, "seems to be down")
	assert.NotContains(t, stderr, "the endpoint is back")
}

func TestStopInAnOutageWritesOutEveryLine(t *testing.T) {
	t.Parallel()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	text := strings.Repeat("1\n22\n333\n", 2000)
	input := strings.NewReader(text)
	var stdout strings.Builder
	assert.Equal(t, exitInterrupted, run(ctx, []string{"-to", newSink(t, alwaysDown).URL}, input, &stdout, &listener{heard: interrupt}))
	assert.Equal(t, text[:len(text)-input.Len()], stdout.String())
}

func TestEveryLullIsExplained(t *testing.T) {
	refuse := func(context.Context, int) (int, error) { return 0, errors.New("HTTP 500") }
	for want, c := range map[string]struct {
		lines, times int
		post         func(context.Context, int) (int, error)
	}{
		"waiting for input": {0, 1, refuse},
		"waiting to retry (HTTP 500); lines that have failed: 3.": {3, 3, refuse},
		"waiting for the endpoint (HTTP 500); lines held: 50,":    {50, 3, refuse},
		"waiting for replies, 10s at most; requests in flight: 1": {1, 3, func(ctx context.Context, _ int) (int, error) {
			<-ctx.Done()
			return 0, ctx.Err()
		}},
	} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			var stderr strings.Builder
			w := newWatch(newLedger(nil, &stderr), 30*time.Second)
			w.failed(errors.New("HTTP 500"))
			src := operators.Concat(observable.Range(0, c.lines), observable.Never[int]())
			testutil.Record(h, retry.Each(src, retry.MaxRetries(1).WithBreaker(w.breaker), retry.EachOptions[int]{Monitor: &w.monitor}, c.post))
			defer w.start(h.Context())()
			h.Advance(2 * time.Second)
			assert.Contains(t, stderr.String(), want)
			h.Advance(20 * time.Second)
			assert.Equal(t, c.times, strings.Count(stderr.String(), want))
		})
	}
}
