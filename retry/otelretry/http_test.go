package otelretry_test

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/httpretry"
)

// requests sends one request through otelhttp, and returns for each attempt the spans of
// the requests under it.
func (s *sdk) requests(p retry.Policy, serve http.HandlerFunc) (underEach [][]trace.SpanID) {
	server := httptest.NewServer(serve)
	defer server.Close()
	base := otelhttp.NewTransport(server.Client().Transport, otelhttp.WithTracerProvider(s.tracers), otelhttp.WithPropagators(propagation.TraceContext{}))
	ctx, caller := s.tracers.Tracer("test").Start(s.t.Context(), "caller")
	require.NoError(s.t, get(ctx, httpretry.NewTransport(base, s.instrument(p)), server.URL))
	caller.End()
	for _, attempt := range s.ended() {
		assert.Equal(s.t, caller.SpanContext(), attempt.Parent())
		var under []trace.SpanID
		for _, span := range s.spans.Ended() {
			if span.Parent().Equal(attempt.SpanContext()) {
				under = append(under, span.SpanContext().SpanID())
			}
		}
		underEach = append(underEach, under)
	}
	return underEach
}

func TestOtelhttpNestsUnderEachAttempt(t *testing.T) {
	quickly := retry.MaxRetries(1).WithBackoff(backoff.Constant(0))
	for name, p := range map[string]retry.Policy{"plain": quickly, "with a timeout": quickly.WithAttemptTimeout(time.Hour)} {
		t.Run(name, func(t *testing.T) {
			s, received := newSDK(t), make(chan trace.SpanID, 2)
			underEach := s.requests(p, func(w http.ResponseWriter, r *http.Request) {
				sender := propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))
				received <- trace.SpanContextFromContext(sender).SpanID()
				if len(received) == 1 {
					http.Error(w, "later", http.StatusServiceUnavailable)
				}
			})
			assert.Equal(t, [][]trace.SpanID{{<-received}, {<-received}}, underEach)
			assert.Equal(t, []string{"error.type=503,attempt=1,outcome=failed", "attempt=2,outcome=succeeded"}, s.attempts())
		})
	}
}

func TestHedgedRequestsNestUnderOneAttempt(t *testing.T) {
	var requests atomic.Int32
	underEach := newSDK(t).requests(retry.MaxRetries(0).WithHedge(time.Millisecond, 1), func(_ http.ResponseWriter, r *http.Request) {
		if requests.Add(1) == 1 {
			<-r.Context().Done()
		}
	})
	require.Len(t, underEach, 1)
	assert.Len(t, underEach[0], 2)
}

func TestRequestThatCannotBeRepeatedIsAFailure(t *testing.T) {
	s := newSDK(t)
	base := roundTripper(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusBadGateway}, nil
	})
	client := http.Client{Transport: httpretry.NewTransport(base, s.instrument(everySecond(3)))}
	reply, err := client.Post("http://service.test/", "", nil)
	require.NoError(t, err)
	require.NoError(t, reply.Body.Close())
	assert.Equal(t, []string{"error.type=502,attempt=1,outcome=failed"}, s.attempts())
	assert.Equal(t, series{"outcome=permanent,retried=false": 1}, s.metric("rebound.outcomes"))
}
