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

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/consumer/consumertest"
	"github.com/rebound-go/rebound/testutil"
)

func health(monitor *retry.Monitor) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		switch s := monitor.Snapshot(); {
		case s.SourceErr != nil:
			http.Error(w, s.SourceErr.Error(), http.StatusServiceUnavailable)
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
