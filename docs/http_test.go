package docs_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/internal/pipenet"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/httpretry"
)

// failsOnce returns the URL of a server that calls fail at first, and then says hello.
func failsOnce(t *testing.T, fail func(http.ResponseWriter)) string {
	var failed atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !failed.Swap(true) {
			fail(w)
			return
		}
		_, _ = io.WriteString(w, "hello")
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func assertClientRetries(t *testing.T, client *http.Client) {
	resp, err := client.Get(failsOnce(t, func(w http.ResponseWriter) { w.WriteHeader(http.StatusServiceUnavailable) }))
	require.NoError(t, err)
	assert.Equal(t, http.StatusOK, resp.StatusCode)
	assert.NoError(t, resp.Body.Close())
}

func TestRetryingClient(t *testing.T) {
	policy := retry.MaxRetries(3).WithAttemptTimeout(10 * time.Second)
	client := &http.Client{Transport: httpretry.NewTransport(nil, policy)}

	assertClientRetries(t, client)
}

func TestGuardedClient(t *testing.T) {
	policy := retry.MaxRetries(3).
		WithBreaker(retry.NewBreaker(retry.BreakerOptions{})).
		WithLimiter(retry.NewLimiter(retry.LimiterOptions{PerSecond: 50})).
		WithHedge(200*time.Millisecond, 1)
	client := &http.Client{Transport: httpretry.NewTransport(nil, policy)}

	assertClientRetries(t, client)
}

func TestClientWithItsOwnCheck(t *testing.T) {
	policy := retry.MaxRetries(1)

	check := func(resp *http.Response) error {
		if resp.Header.Get("X-Status") == "maintenance" {
			return retry.Outage(errors.New("the service is in maintenance"))
		}
		return httpretry.Check(resp)
	}
	client := &http.Client{Transport: httpretry.NewTransport(nil, policy, httpretry.WithCheck(check))}

	assertClientRetries(t, client)
	resp, err := client.Get(failsOnce(t, func(w http.ResponseWriter) { w.Header().Set("X-Status", "maintenance") }))
	require.NoError(t, err)
	assert.Empty(t, resp.Header.Get("X-Status"))
	assert.NoError(t, resp.Body.Close())
}

// getAfterSilence makes a request once the client's HTTP/2 connection has gone silent.
func getAfterSilence(t *testing.T, client *http.Client, base *http.Transport) (dials int, err error) {
	network := pipenet.ServeHTTP2(t, base, func(http.ResponseWriter, *http.Request) {})
	get := func() error {
		resp, err := client.Get("http://127.0.0.1")
		if err != nil {
			return err
		}
		return resp.Body.Close()
	}
	require.NoError(t, get())
	network.Silence()
	err = get()
	return network.Dials(), err
}

func TestPingReplacesASilentConnection(t *testing.T) {
	policy := retry.MaxRetries(3).WithAttemptTimeout(10 * time.Second)
	synctest.Test(t, func(t *testing.T) {
		base := http.DefaultTransport.(*http.Transport).Clone()
		dials, err := getAfterSilence(t, &http.Client{Transport: httpretry.NewTransport(base, policy)}, base)
		assert.ErrorIs(t, err, retry.ErrExhausted, "without the ping")
		assert.Equal(t, 1, dials)
	})
	synctest.Test(t, func(t *testing.T) {
		base := http.DefaultTransport.(*http.Transport).Clone()
		base.HTTP2 = &http.HTTP2Config{SendPingTimeout: 10 * time.Second, PingTimeout: 5 * time.Second}
		client := &http.Client{Transport: httpretry.NewTransport(base, policy)}

		start := time.Now()
		dials, err := getAfterSilence(t, client, base)
		assert.NoError(t, err)
		assert.Equal(t, 2, dials)
		assert.WithinRange(t, time.Now(), start.Add(15*time.Second), start.Add(16*time.Second))
	})
}

func fetchAll(ctx context.Context, p retry.Policy, url string) ([]byte, error) {
	return retry.Do(ctx, p, func(ctx context.Context) ([]byte, error) {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return nil, retry.Permanent(err)
		}
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			return nil, err
		}
		defer func() { _ = resp.Body.Close() }()
		if err := httpretry.Check(resp); err != nil {
			return nil, err
		}
		return io.ReadAll(resp.Body) // inside the attempt, so a broken body is retried too
	})
}

func TestFetchAllRetriesABrokenBody(t *testing.T) {
	url := failsOnce(t, func(w http.ResponseWriter) {
		w.Header().Set("Content-Length", "5")
		_, _ = io.WriteString(w, "he")
	})
	body, err := fetchAll(t.Context(), retry.MaxRetries(3), url)
	require.NoError(t, err)
	assert.Equal(t, "hello", string(body))
}
