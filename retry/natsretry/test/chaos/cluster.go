package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/test/chaos"
)

// cluster implements chaos.Cluster.
type cluster struct {
	self  string // this program
	nodes []node
	urls  string
	js    jetstream.JetStream
}

func openCluster(ctx context.Context, dir string) (chaos.Cluster, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	nodes, err := planNodes(ctx, dir)
	if err != nil {
		return nil, err
	}
	var urls []string
	for _, n := range nodes {
		urls = append(urls, fmt.Sprintf("nats://%s:%d", host, n.ClientPort))
	}
	c := &cluster{self: self, nodes: nodes, urls: strings.Join(urls, ",")}
	c.js, err = connect(c.urls)
	return c, err
}

func (c *cluster) Close() { c.js.Conn().Close() }

func (c *cluster) Command(node int) *exec.Cmd { return c.nodes[node].command(c.self) }

// Prepare leaves the parking stream to the members.
func (c *cluster) Prepare(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	for name, subject := range map[string]string{inStream: "in.*", deadStream: "dead"} {
		_, err := c.js.CreateOrUpdateStream(ctx, jetstream.StreamConfig{Name: name, Subjects: []string{subject}, Replicas: chaos.Nodes})
		if err != nil {
			return "", err
		}
	}
	_, err := c.js.CreateOrUpdateConsumer(ctx, inStream, jetstream.ConsumerConfig{Durable: durable, AckWait: 3 * time.Second})
	return c.urls, err
}

func (c *cluster) Whole(ctx context.Context) error {
	for _, n := range c.nodes {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("http://%s:%d/healthz", host, n.MonitorPort), nil)
		if err != nil {
			return err
		}
		reply, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		_ = reply.Body.Close()
		if reply.StatusCode != http.StatusOK {
			return fmt.Errorf("%s is not healthy: %s", n.Name, reply.Status)
		}
	}
	return nil
}

func (c *cluster) Publish(ctx context.Context, _ int, key string, payload []byte) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, err := c.js.Publish(ctx, "in."+key, payload, jetstream.WithMsgID(string(payload)))
	return err
}

func (c *cluster) Settled(ctx context.Context) error {
	in, err := c.js.Consumer(ctx, inStream, durable)
	if err != nil {
		return err
	}
	parked, err := c.js.Stream(ctx, parkedStream)
	if err != nil {
		return err
	}
	if info, waiting := in.CachedInfo(), parked.CachedInfo().State.Msgs; info.NumPending > 0 || info.NumAckPending > 0 || waiting > 0 {
		return fmt.Errorf("%d messages are undelivered, %d unacknowledged and %d parked", info.NumPending, info.NumAckPending, waiting)
	}
	return nil
}

func (c *cluster) DeadLetters(ctx context.Context) (payloads [][]byte, _ error) {
	in, err1 := c.js.Stream(ctx, inStream)
	dead, err2 := c.js.Stream(ctx, deadStream)
	if err := errors.Join(err1, err2); err != nil {
		return nil, err
	}
	for sequence := range dead.CachedInfo().State.LastSeq {
		letter, err := dead.GetMsg(ctx, sequence+1)
		if err != nil {
			return nil, err
		}
		if err := checkOrigin(ctx, in, letter); err != nil {
			return nil, fmt.Errorf("dead letter %d: %w", letter.Sequence, err)
		}
		payloads = append(payloads, letter.Data)
	}
	return payloads, nil
}

// checkOrigin compares a dead letter with the message that it names.
func checkOrigin(ctx context.Context, in jetstream.Stream, letter *jetstream.RawStreamMsg) error {
	read, err := consumer.ReadDeadLetter(letter.Header.Get)
	if err != nil {
		return err
	}
	sequence, err := strconv.ParseUint(read.Origin.Offset, 10, 64)
	if err != nil {
		return err
	}
	first, err := in.GetMsg(ctx, sequence)
	if err != nil {
		return err
	}
	if from := read.Origin; from.Partition != inStream || from.Address != first.Subject || !from.Time.Equal(first.Time) || string(first.Data) != string(letter.Data) {
		return fmt.Errorf("it is not the message at its origin, %+v", from)
	}
	return nil
}
