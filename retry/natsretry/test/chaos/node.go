package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/rebound-go/rebound/test/chaos"
)

// nodeVariable has a node in JSON, and makes this program that node.
const nodeVariable = "REBOUND_CHAOS_NODE"

const host = "127.0.0.1"

// node is the settings of one server.
type node struct {
	Name, Dir, Routes                  string
	ClientPort, RoutePort, MonitorPort int
}

// planNodes gives each node free ports, and a directory under dir.
func planNodes(ctx context.Context, dir string) ([]node, error) {
	nodes := make([]node, chaos.Nodes)
	var routes []string
	for i := range nodes {
		n := &nodes[i]
		n.Name = fmt.Sprint("node-", i)
		n.Dir = filepath.Join(dir, n.Name)
		for _, port := range []*int{&n.ClientPort, &n.RoutePort, &n.MonitorPort} {
			l, err := new(net.ListenConfig).Listen(ctx, "tcp", host+":0")
			if err != nil {
				return nil, err
			}
			defer func() { _ = l.Close() }() // Only at the end, so that no port comes twice.
			*port = l.Addr().(*net.TCPAddr).Port
		}
		routes = append(routes, fmt.Sprintf("nats://%s:%d", host, n.RoutePort))
	}
	for i := range nodes {
		nodes[i].Routes = strings.Join(routes, ",")
	}
	return nodes, nil
}

func (n node) command(self string) *exec.Cmd {
	config, _ := json.Marshal(n) // Strings and numbers cannot fail.
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), nodeVariable+"="+string(config))
	return cmd
}

// runNode serves until SIGTERM.
func runNode(config string) error {
	var n node
	if err := json.Unmarshal([]byte(config), &n); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	s, err := server.NewServer(&server.Options{
		ServerName: n.Name, Host: host, Port: n.ClientPort, HTTPHost: host, HTTPPort: n.MonitorPort,
		Cluster: server.ClusterOpts{Name: "chaos", Host: host, Port: n.RoutePort}, Routes: server.RoutesFromStr(n.Routes),
		JetStream: true, StoreDir: n.Dir, NoSigs: true, Logtime: true,
	})
	if err != nil {
		return err
	}
	s.ConfigureLogger()
	s.Start()
	<-ctx.Done()
	s.Shutdown()
	s.WaitForShutdown()
	return nil
}
