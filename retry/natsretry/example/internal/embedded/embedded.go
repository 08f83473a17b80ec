// Package embedded runs a NATS server inside an example's own process.
package embedded

import (
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Run runs a server on the data in dir, for as long as use runs.
func Run(dir string, use func(jetstream.JetStream) error) error {
	s, err := server.NewServer(&server.Options{DontListen: true, JetStream: true, StoreDir: dir, NoSigs: true})
	if err != nil {
		return err
	}
	s.Start()
	defer s.WaitForShutdown()
	defer s.Shutdown()
	s.ReadyForConnections(10 * time.Second) // If it is not, connecting says so.
	return Connect("", use, nats.InProcessServer(s))
}

// Connect stays connected to a server for as long as use runs.
func Connect(url string, use func(jetstream.JetStream) error, opts ...nats.Option) error {
	conn, err := nats.Connect(url, append(opts, nats.MaxReconnects(-1))...)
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
