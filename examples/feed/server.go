package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"time"
)

// droppingServer serves numbered events on loopback, one every pace. In turn, its
// connections end cleanly, break in the middle of an event, and are refused.
func droppingServer(pace time.Duration) *httptest.Server {
	var connections atomic.Int64
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		turn := connections.Add(1) % 3
		if turn == 0 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		last, _ := strconv.Atoi(r.Header.Get("Last-Event-ID"))
		w.Header().Set("Content-Type", "text/event-stream")
		send := func(text string) {
			_, _ = fmt.Fprint(w, text)
			_ = http.NewResponseController(w).Flush()
		}
		const perConnection = 13
		for id := last + 1; id <= last+perConnection; id++ {
			select {
			case <-time.After(pace):
				send(fmt.Sprintf("id: %d\ndata: reading %d\n\n", id, id))
			case <-r.Context().Done():
				return
			}
		}
		if turn == 2 {
			send(fmt.Sprintf("id: %d\ndata: rea", last+perConnection+1))
			panic(http.ErrAbortHandler)
		}
	}))
}
