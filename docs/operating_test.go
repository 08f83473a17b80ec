package docs_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/consumer/consumertest"
	"github.com/rebound-go/rebound/testutil"
)

func health(monitor *retry.Monitor) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		switch s := monitor.Snapshot(); {
		case s.SourceErr != nil:
			http.Error(w, retry.ErrorText(s.SourceErr), http.StatusServiceUnavailable)
		case s.Oldest > 15*time.Minute:
			http.Error(w, fmt.Sprint("a message has been pending for ", s.Oldest), http.StatusServiceUnavailable)
		}
	}
}

func TestHealthCheck(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		type message = consumertest.Message[string]
		broker, monitor := consumertest.NewQueue[string](consumertest.QueueOptions{}), new(retry.Monitor)
		testutil.Record(h, consumer.Consume(broker.Source(), retry.Forever(), retry.EachOptions[message]{Monitor: monitor},
			func(context.Context, message) (int, error) { return 0, errors.New("burnt") }))
		checkAfter := func(d time.Duration) string {
			h.Advance(d)
			reply := httptest.NewRecorder()
			health(monitor)(reply, nil)
			return fmt.Sprint(reply.Code, " ", reply.Body)
		}
		assert.Equal(t, "200 ", checkAfter(time.Hour))
		broker.SetDown(true)
		assert.Equal(t, "503 consumertest: the broker is down\n", checkAfter(time.Second))
		broker.SetDown(false)
		assert.Equal(t, "200 ", checkAfter(time.Minute))
		broker.Publish("", "poison")
		assert.Equal(t, "200 ", checkAfter(time.Minute))
		assert.Equal(t, "503 a message has been pending for 16m0s\n", checkAfter(15*time.Minute))
	})
}

func TestFindingAStall(t *testing.T) {
	type (
		message = consumertest.Message[int]
		Receipt = retry.Result[message, int]
	)
	audit := func(_ context.Context, r Receipt) (Receipt, error) { return r, nil }
	store := func(ctx context.Context, r Receipt) (Receipt, error) {
		if r.Input.Offset >= 100 {
			<-ctx.Done()
		}
		return r, nil
	}
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		ctx, broker, monitor := h.Context(), consumertest.NewQueue[int](consumertest.QueueOptions{}), new(retry.Monitor)
		broker.Publish("", make([]int, 200)...)
		results := consumer.Consume(broker.Source(), retry.Forever(), retry.EachOptions[message]{Monitor: monitor, MaxPending: 10},
			func(context.Context, message) (int, error) { return 0, nil })

		handled := operators.Named(results, "handled")
		audited := operators.Named(operators.MapConcurrent(handled, 4, audit), "audited")
		stored := operators.Named(operators.MapConcurrent(audited, 4, store), "stored")
		sub := stored.Subscribe(ctx, func(Receipt) {})

		h.Advance(time.Minute)
		assert.Contains(t, files(t, "operating.md")["docs/operating.md"], "```text\n"+sub.Describe()+"```")
		assert.Equal(t, retry.Snapshot{Succeeded: 118}, monitor.Snapshot())
		assert.Len(t, broker.Unfinished(), 82)
	})
}

func TestBufferMendsAPipelineThatStallsItself(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		s := operators.Share(observable.Range(0, 1000))
		differences, err := operators.Zip(operators.Buffer(s, 200), operators.Flatten(operators.Batch(s, 200, 0)), func(a, b int) int { return a - b }).ToSlice(h.Context())
		require.NoError(t, err)
		assert.Equal(t, make([]int, 1000), differences)
	})
}
