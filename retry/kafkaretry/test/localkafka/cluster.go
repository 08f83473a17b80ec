// Package localkafka runs Apache Kafka on loopback, for the tests and the chaos
// command. Its script, kafka.sh, needs Maven and Java.
package localkafka

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

//go:embed kafka.sh
var script string

const (
	portsPerBroker = 3
	startTimeout   = 3 * time.Minute
)

// Cluster is a set of brokers, each a process. It is not safe for concurrent use,
// except for the methods that give addresses.
type Cluster struct {
	dir     string
	port    int
	brokers []*process
}

type process struct {
	*os.Process
	exited chan struct{}
}

// Start returns once count brokers are serving.
func Start(ctx context.Context, count int) (*Cluster, error) {
	out, err := shell("fetch").CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("fetching Kafka: %w\n%s", err, out)
	}
	port, err := freePorts(count * portsPerBroker)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "kafka")
	if err != nil {
		return nil, err
	}
	c := &Cluster{dir: dir, port: port, brokers: make([]*process, count)}
	err = c.Revive(ctx)
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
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

// Addrs returns the brokers' addresses, by id.
func (c *Cluster) Addrs() []string {
	addrs := make([]string, len(c.brokers))
	for id := range addrs {
		addrs[id] = address(c.port + id*portsPerBroker)
	}
	return addrs
}

// SASLAddr returns an address that wants the login that kafka.sh describes.
func (c *Cluster) SASLAddr() string { return address(c.port + 2) }

// Kill ends a broker at once, as kill -9 does.
func (c *Cluster) Kill(id int) { c.end(id, syscall.SIGKILL) }

// Stop lets a broker hand over its partitions and exit.
func (c *Cluster) Stop(id int) { c.end(id, syscall.SIGTERM) }

func (c *Cluster) end(id int, signal os.Signal) {
	if p := c.brokers[id]; p != nil {
		_ = p.Signal(signal) // It fails only if the process has exited.
		<-p.exited
		c.brokers[id] = nil
	}
}

// Close kills the brokers and removes their data.
func (c *Cluster) Close() {
	for id := range c.brokers {
		c.Kill(id)
	}
	_ = os.RemoveAll(c.dir)
}

// Revive starts the brokers that are not running. It returns once all are serving,
// and every replica has caught up.
func (c *Cluster) Revive(ctx context.Context) error {
	for id, p := range c.brokers {
		if p != nil {
			continue
		}
		if err := c.launch(id); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for id := range c.brokers {
		if err := c.await(ctx, id); err != nil {
			log, _ := os.ReadFile(c.logPath(id))
			return fmt.Errorf("broker %d did not start: %w\n%s", id, err, log[max(0, len(log)-4000):])
		}
	}
	return nil
}

func (c *Cluster) logPath(id int) string { return filepath.Join(c.dir, strconv.Itoa(id)+".log") }

func (c *Cluster) launch(id int) error {
	log, err := os.Create(c.logPath(id))
	if err != nil {
		return err
	}
	defer log.Close() //nolint:errcheck // Only the child writes to it.
	cmd := shell("node", filepath.Join(c.dir, strconv.Itoa(id)), strconv.Itoa(id), strconv.Itoa(len(c.brokers)), strconv.Itoa(c.port))
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, diesWithParent()
	if err := cmd.Start(); err != nil {
		return err
	}
	p := &process{cmd.Process, make(chan struct{})}
	c.brokers[id] = p
	go func() {
		_ = cmd.Wait()
		close(p.exited)
	}()
	return nil
}

func (c *Cluster) await(ctx context.Context, id int) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(c.Addrs()[id]))
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		err := c.whole(ctx, client.SeedBrokers()[0])
		if err == nil {
			return nil
		}
		select {
		case <-c.brokers[id].exited:
			return errors.New("it exited")
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		case <-time.After(200 * time.Millisecond):
		}
	}
}

// whole says what the cluster lacks, as one broker sees it.
func (c *Cluster) whole(ctx context.Context, broker *kgo.Broker) error {
	metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, broker)
	if err != nil {
		return err
	}
	if len(metadata.Brokers) < len(c.brokers) {
		return fmt.Errorf("it knows of %d brokers", len(metadata.Brokers))
	}
	for _, topic := range metadata.Topics {
		for _, p := range topic.Partitions {
			if p.Leader < 0 || len(p.ISR) < len(p.Replicas) {
				return fmt.Errorf("%s/%d has not caught up", *topic.Topic, p.Partition)
			}
		}
	}
	return nil
}
