package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
)

// flakyEndpoint listens on loopback. It turns every fourth event away once, and
// every twelfth twice.
func flakyEndpoint() *httptest.Server {
	var mu sync.Mutex
	refusalsLeft := map[string]int{}
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		key := r.Header.Get("Idempotency-Key")
		if _, seen := refusalsLeft[key]; !seen {
			refusalsLeft[key] = [12]int{2, 4: 1, 8: 1}[len(refusalsLeft)%12]
		}
		if refusalsLeft[key] > 0 {
			refusalsLeft[key]--
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
}

func sampleEvents() io.Reader {
	var events bytes.Buffer
	for i := range 24 {
		status := [...]string{"placed", "paid", "shipped"}[i%3]
		fmt.Fprintf(&events, `{"order":%d,"status":%q}`+"\n", 1001+i/3, status)
	}
	return &events
}
