package main

import (
	"io"
	"net/http"
	"strings"

	"github.com/failsafe-go/failsafe-go/failsafehttp"

	"github.com/rebound-go/rebound/retry/httpretry"
)

const pageText = "hello"

var httpWorkloads = []workload{
	httpWorkload("http", "A plain GET through an in-memory transport, success at once", http.Header{}),
	httpWorkload("http-headers", "The same with two headers, which only Rebound copies", http.Header{"Accept": {"text/plain"}, "User-Agent": {"bench"}}),
}

func httpWorkload(id, title string, header http.Header) workload {
	peer := failsafehttp.NewRetryPolicyBuilder().WithMaxRetries(3).Build() //nolint:bodyclose // This is a policy, not a reply.
	return workload{id: id, title: title, want: func(n int) int { return n * len(pageText) }, contenders: []contender{
		{"Rebound", gets(httpretry.NewTransport(memoryTransport{}, policy), header)},
		{"failsafe", gets(failsafehttp.NewRoundTripper(memoryTransport{}, peer), header)},
	}}
}

type memoryTransport struct{}

func (memoryTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Request: req, Body: io.NopCloser(strings.NewReader(pageText))}, nil
}

// gets counts the bytes of the replies.
func gets(rt http.RoundTripper, header http.Header) func(int) int {
	return func(n int) (size int) {
		req := must(http.NewRequestWithContext(background, http.MethodGet, "https://127.0.0.1/page", nil))
		req.Header = header
		for range n {
			resp, err := rt.RoundTrip(req)
			ok(err)
			size += int(must(io.Copy(io.Discard, resp.Body)))
			ok(resp.Body.Close())
		}
		return size
	}
}
