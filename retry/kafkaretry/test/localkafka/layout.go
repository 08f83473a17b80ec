// Package localkafka runs Apache Kafka on loopback, for the tests and the chaos
// command. Its script, kafka.sh, needs Maven and Java.
package localkafka

import (
	"context"
	_ "embed"
	"fmt"
	"math/rand/v2"
	"net"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

//go:embed kafka.sh
var script string

const portsPerBroker = 3

// Layout says where a cluster's brokers listen and keep their data.
type Layout struct {
	dir         string
	count, port int
	settings    []string
}

// NewLayout fetches Kafka if it is not in the cache, and finds ports for count brokers.
// Each of settings is a further line of the brokers' properties.
func NewLayout(dir string, count int, settings ...string) (Layout, error) {
	out, err := shell("fetch").CombinedOutput()
	if err != nil {
		return Layout{}, fmt.Errorf("fetching Kafka: %w\n%s", err, out)
	}
	port, err := freePorts(count * portsPerBroker)
	return Layout{dir, count, port, settings}, err
}

func shell(args ...string) *exec.Cmd {
	return exec.Command("bash", append([]string{"-c", script, "kafka.sh"}, args...)...)
}

// freePorts finds a run of ports below those that the system gives to clients, so
// that none is taken while its broker is down.
func freePorts(n int) (first int, err error) {
	for range 20 {
		first, err = 20000+rand.IntN(10000), nil
		for port := first; port < first+n && err == nil; port++ {
			var l net.Listener
			l, err = net.Listen("tcp", address(port))
			if err == nil {
				err = l.Close()
			}
		}
		if err == nil {
			break
		}
	}
	return first, err
}

func address(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

// Command returns what runs a broker in the foreground.
func (l Layout) Command(id int) *exec.Cmd {
	args := []string{"node", filepath.Join(l.dir, strconv.Itoa(id)), strconv.Itoa(id), strconv.Itoa(l.count), strconv.Itoa(l.port)}
	return shell(append(args, l.settings...)...)
}

// Addrs returns the brokers' addresses, by id.
func (l Layout) Addrs() []string {
	addrs := make([]string, l.count)
	for id := range addrs {
		addrs[id] = address(l.port + id*portsPerBroker)
	}
	return addrs
}

// SASLAddr returns an address that wants the login that kafka.sh describes.
func (l Layout) SASLAddr() string { return address(l.port + 2) }

// Whole returns nil if every broker says that all are serving, and that every
// replica has caught up.
func (l Layout) Whole(ctx context.Context) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(l.Addrs()...))
	if err != nil {
		return err
	}
	defer client.Close()
	for _, broker := range client.SeedBrokers() {
		metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, broker)
		if err != nil {
			return err
		}
		if len(metadata.Brokers) < l.count {
			return fmt.Errorf("%d of %d brokers are serving", len(metadata.Brokers), l.count)
		}
		for _, topic := range metadata.Topics {
			for _, p := range topic.Partitions {
				if p.Leader < 0 || len(p.ISR) < len(p.Replicas) {
					return fmt.Errorf("%s/%d has not caught up", *topic.Topic, p.Partition)
				}
			}
		}
	}
	return nil
}
