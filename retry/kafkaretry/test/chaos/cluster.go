package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/retry/kafkaretry"
	"github.com/rebound-go/rebound/retry/kafkaretry/test/localkafka"
	"github.com/rebound-go/rebound/test/chaos"
)

type cluster struct {
	localkafka.Layout
	localkafka.Admin
}

func open(_ context.Context, dir string) (chaos.Cluster, error) {
	layout, err := localkafka.NewLayout(dir, chaos.Nodes)
	if err != nil {
		return nil, err
	}
	client, err := kgo.NewClient(append(reach(layout.Addrs()), kgo.ProducerLinger(0))...)
	return cluster{layout, localkafka.Admin{Client: client}}, err
}

func (c cluster) Prepare(ctx context.Context) (string, error) {
	if err := c.Whole(ctx); err != nil {
		return "", err
	}
	return strings.Join(c.Addrs(), ","), errors.Join(c.CreateTopic(ctx, topic, 6, nil), c.CreateTopic(ctx, deadTopic, 1, nil))
}

func (c cluster) Publish(ctx context.Context, key string, payload []byte) error {
	return c.ProduceSync(ctx, &kgo.Record{Topic: topic, Key: []byte(key), Value: payload}).FirstErr()
}

// Settled looks at the shortest tier alone, which the members' waits all fit.
func (c cluster) Settled(ctx context.Context) error {
	const parked = parkingPrefix + "." + group
	return errors.Join(c.CaughtUp(ctx, group, topic), c.CaughtUp(ctx, parked, parked+".1s"))
}

func (c cluster) DeadLetters(ctx context.Context) ([][]byte, error) {
	letters, err := c.ReadAll(ctx, deadTopic)
	if err != nil {
		return nil, err
	}
	originals, err := c.ReadAll(ctx, topic)
	if err != nil {
		return nil, err
	}
	values := map[[3]string][]byte{}
	for _, r := range originals {
		values[[3]string{r.Topic, fmt.Sprint(r.Partition), fmt.Sprint(r.Offset)}] = r.Value
	}
	payloads := make([][]byte, len(letters))
	for i, letter := range letters {
		read, err := kafkaretry.ReadDeadLetter(letter)
		if err != nil {
			return nil, err
		}
		from := read.Origin
		if !bytes.Equal(values[[3]string{from.Address, from.Partition, from.Offset}], letter.Value) {
			return nil, fmt.Errorf("the dead letter of %s names %+v, which is not its origin", letter.Value, from)
		}
		payloads[i] = letter.Value
	}
	return payloads, nil
}
