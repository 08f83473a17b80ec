package httpretry_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/httpretry"
)

func ExampleNewTransport() {
	var calls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if calls.Add(1) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()

	client := &http.Client{Transport: httpretry.NewTransport(nil, retry.MaxRetries(3))}
	resp, err := client.Get(server.URL)
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(resp.Status, resp.Body.Close())
	// Output: 200 OK <nil>
}
