// Package pipenet is a network in memory, on which tests run real clients and
// servers in virtual time.
package pipenet

import (
	"context"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
)

// Listener is one server's address. Every dial leads to it.
type Listener struct {
	incoming chan net.Conn
	closed   chan struct{}
	closing  sync.Once
	dials    atomic.Int32
	silenced atomic.Int32 // the connections up to this number carry nothing
}

// Listen returns a Listener with no connections.
func Listen() *Listener {
	return &Listener{incoming: make(chan net.Conn), closed: make(chan struct{})}
}

// Serve connects client to handler until the test ends, by the client's Protocols.
func Serve(t *testing.T, client *http.Transport, handler http.HandlerFunc) *Listener {
	l := Listen()
	server := &http.Server{Handler: handler, Protocols: client.Protocols}
	go func() { _ = server.Serve(l) }()
	t.Cleanup(func() {
		client.CloseIdleConnections()
		_ = server.Close()
	})
	client.Proxy = nil
	client.DialContext = func(ctx context.Context, _, address string) (net.Conn, error) { return l.Dial(ctx, address) }
	return l
}

// ServeHTTP2 is Serve for HTTP/2 without TLS.
func ServeHTTP2(t *testing.T, client *http.Transport, handler http.HandlerFunc) *Listener {
	client.Protocols = new(http.Protocols)
	client.Protocols.SetUnencryptedHTTP2(true)
	return Serve(t, client, handler)
}

// Dial connects to l, whatever the address.
func (l *Listener) Dial(ctx context.Context, _ string) (net.Conn, error) {
	client, server := net.Pipe()
	number := l.dials.Add(1)
	select {
	case l.incoming <- conn{server, l, number}:
		return conn{client, l, number}, nil
	case <-l.closed:
		return nil, net.ErrClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Dials counts the calls of Dial.
func (l *Listener) Dials() int { return int(l.dials.Load()) }

// Silence makes the connections that exist now lose all that is written, as a
// firewall does once it has forgotten them.
func (l *Listener) Silence() { l.silenced.Store(l.dials.Load()) }

// Accept implements net.Listener.
func (l *Listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.incoming:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// Close implements net.Listener.
func (l *Listener) Close() error {
	l.closing.Do(func() { close(l.closed) })
	return nil
}

// Addr implements net.Listener.
func (*Listener) Addr() net.Addr { return &net.UnixAddr{Net: "pipe"} }

type conn struct {
	net.Conn
	listener *Listener
	number   int32
}

func (c conn) Write(p []byte) (int, error) {
	if c.number <= c.listener.silenced.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}
