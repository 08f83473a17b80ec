package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
)

// endpoints are the tenants' servers.
type endpoints struct {
	*httptest.Server
	globexIsUp atomic.Bool
}

func startEndpoints() *endpoints {
	e := &endpoints{}
	e.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		event, _ := io.ReadAll(r.Body)
		switch {
		case r.URL.Path == "/globex" && !e.globexIsUp.Load():
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.URL.Path == "/initech" && string(event) == "paid":
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	return e
}
