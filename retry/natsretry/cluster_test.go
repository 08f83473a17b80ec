package natsretry_test

import (
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
)

// slow runs the test beside the others, and skips it under -short, because it waits
// for seconds on a server's timers.
func slow(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("it waits for a real server's timers")
	}
	t.Parallel()
}

func listen(t *testing.T) net.Listener {
	l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	return l
}

// cluster is three nodes, by name.
type cluster struct {
	t       *testing.T
	urls    string
	options map[string]*server.Options
	nodes   map[string]*server.Server
}

func startCluster(t *testing.T) *cluster {
	var routes []string
	reserved := []net.Listener{listen(t), listen(t), listen(t)}
	for _, l := range reserved {
		routes = append(routes, "nats://"+l.Addr().String())
	}
	c := &cluster{t: t, options: map[string]*server.Options{}, nodes: map[string]*server.Server{}}
	for i, l := range reserved {
		name := fmt.Sprint("n", i)
		c.options[name] = &server.Options{
			ServerName: name, StoreDir: t.TempDir(), Routes: server.RoutesFromStr(strings.Join(routes, ",")),
			Cluster: server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: portOf(l.Addr())},
		}
		require.NoError(t, l.Close())
		c.start(name)
		c.urls += c.nodes[name].ClientURL() + ","
	}
	return c
}

func (c *cluster) start(name string) { c.nodes[name] = startServer(c.t, c.options[name].Clone()) }

func (c *cluster) stop(name string) {
	c.nodes[name].Shutdown()
	c.nodes[name].WaitForShutdown()
}

// rigAllowed is a rig whose consumer and js have only the given permissions.
func rigAllowed(t *testing.T, config jetstream.ConsumerConfig, permissions *server.Permissions) (r *rig, admin jetstream.JetStream) {
	s := startServer(t, &server.Options{Users: []*server.User{{Username: "admin"}, {Username: "user", Permissions: permissions}}})
	admin = connect(t, s.ClientURL(), nats.UserInfo("admin", ""))
	r = rigOn(t, admin, 1, config)
	r.js = connect(t, s.ClientURL(), nats.UserInfo("user", ""))
	var err error
	r.consumer, err = r.js.Consumer(t.Context(), "IN", "c")
	require.NoError(t, err)
	return r, admin
}

func rigDenied(t *testing.T, config jetstream.ConsumerConfig, subjects ...string) *rig {
	r, _ := rigAllowed(t, config, &server.Permissions{Publish: &server.SubjectPermission{Deny: subjects}})
	return r
}

// proxy stands between a client and a server.
type proxy struct {
	url     string
	hangUps atomic.Int32

	mu        sync.Mutex
	hangingUp bool
	open      []net.Conn
}

// startProxy passes on at most rate bytes a second from the server.
func startProxy(t *testing.T, to net.Addr, rate int) *proxy {
	l := listen(t)
	p := &proxy{url: "nats://" + l.Addr().String()}
	t.Cleanup(func() {
		require.NoError(t, l.Close())
		p.setHangingUp(true)
	})
	go func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			go p.serve(t, client, to, rate)
		}
	}()
	return p
}

func (p *proxy) serve(t *testing.T, client net.Conn, to net.Addr, rate int) {
	defer func() { _ = client.Close() }()
	upstream, err := new(net.Dialer).DialContext(t.Context(), "tcp", to.String())
	if err != nil {
		return
	}
	defer func() { _ = upstream.Close() }()
	go func() {
		for pace := time.Tick(10 * time.Millisecond); ; <-pace {
			if _, err := io.CopyN(client, upstream, int64(rate/100)); err != nil {
				return
			}
		}
	}()
	p.mu.Lock()
	hangingUp := p.hangingUp
	p.open = append(p.open, client)
	p.mu.Unlock()
	if hangingUp {
		_, _ = io.CopyN(upstream, client, 1)
		p.hangUps.Add(1)
		return
	}
	_, _ = io.Copy(upstream, client)
}

// setHangingUp drops every connection. While on is true, the proxy drops each new
// one too, as soon as the client answers the server's greeting.
func (p *proxy) setHangingUp(on bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.open {
		_ = conn.Close()
	}
	p.hangingUp, p.open = on, nil
}
