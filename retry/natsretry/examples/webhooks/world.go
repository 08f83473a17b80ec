package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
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

// withServer runs a NATS server on the data in dir for as long as use runs.
func withServer(dir string, use func(jetstream.JetStream) error) error {
	s, err := server.NewServer(&server.Options{DontListen: true, JetStream: true, StoreDir: dir, NoSigs: true})
	if err != nil {
		return err
	}
	s.Start()
	defer s.WaitForShutdown()
	defer s.Shutdown()
	s.ReadyForConnections(10 * time.Second) // If it is not, connecting says so.
	conn, err := nats.Connect("", nats.InProcessServer(s))
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	return use(js)
}
