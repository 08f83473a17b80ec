package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/retry/kafkaretry"
	"github.com/rebound-go/rebound/retry/kafkaretry/test/localkafka"
	"github.com/rebound-go/rebound/test/chaos"
)

// partitionsAtOnce is how many partitions a topic begins with, and grows by.
const partitionsAtOnce = 16

type partition struct {
	topic  string
	number int32
}

// cluster implements chaos.Log.
type cluster struct {
	localkafka.Layout
	localkafka.Admin

	mu         sync.Mutex
	topics     []string
	partitions []partition // by the driver's numbers
}

func open(_ context.Context, dir string) (chaos.Cluster, error) {
	layout, err := localkafka.NewLayout(dir, chaos.Nodes)
	if err != nil {
		return nil, err
	}
	client, err := kgo.NewClient(append(reach(layout.Addrs()), kgo.ProducerLinger(0), kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	return &cluster{Layout: layout, Admin: localkafka.Admin{Client: client}}, err
}

func (c *cluster) Prepare(ctx context.Context) (string, error) {
	if err := c.Whole(ctx); err != nil {
		return "", err
	}
	return strings.Join(c.Addrs(), ","), c.CreateTopic(ctx, deadTopic, 1, nil)
}

func (c *cluster) AddGroup(ctx context.Context) ([]int, error) {
	topic := fmt.Sprint(topicPrefix, len(c.topics))
	if err := c.CreateTopic(ctx, topic, partitionsAtOnce, nil); err != nil {
		return nil, err
	}
	c.topics = append(c.topics, topic)
	return c.number(topic, 0), nil
}

// AddPartitions grows the newest topic.
func (c *cluster) AddPartitions(ctx context.Context) ([]int, error) {
	last := c.partitions[len(c.partitions)-1]
	if err := c.GrowTopic(ctx, last.topic, last.number+1+partitionsAtOnce); err != nil {
		return nil, err
	}
	c.ForceMetadataRefresh()
	return c.number(last.topic, last.number+1), nil
}

// number gives the driver's numbers to a topic's new partitions.
func (c *cluster) number(topic string, first int32) (numbers []int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range int32(partitionsAtOnce) {
		numbers = append(numbers, len(c.partitions))
		c.partitions = append(c.partitions, partition{topic, first + i})
	}
	return numbers
}

func (c *cluster) Publish(ctx context.Context, partition int, key string, payload []byte) error {
	c.mu.Lock()
	to := c.partitions[partition]
	c.mu.Unlock()
	err := c.ProduceSync(ctx, &kgo.Record{Topic: to.topic, Partition: to.number, Key: []byte(key), Value: payload}).FirstErr()
	if err != nil {
		c.ForceMetadataRefresh() // The client may not know the partition yet.
	}
	return err
}

// Settled looks at the shortest tier alone, which the members' waits all fit.
func (c *cluster) Settled(ctx context.Context) (err error) {
	for _, topic := range c.topics {
		parked := parkingPrefix + "." + groupOf(topic)
		err = errors.Join(err, c.CaughtUp(ctx, groupOf(topic), topic), c.CaughtUp(ctx, parked, parked+".1s"))
	}
	return err
}

func (c *cluster) DeadLetters(ctx context.Context) ([][]byte, error) {
	letters, err := c.ReadAll(ctx, deadTopic)
	if err != nil {
		return nil, err
	}
	values := map[[3]string][]byte{}
	for _, topic := range c.topics {
		originals, err := c.ReadAll(ctx, topic)
		if err != nil {
			return nil, err
		}
		for _, r := range originals {
			values[[3]string{r.Topic, fmt.Sprint(r.Partition), fmt.Sprint(r.Offset)}] = r.Value
		}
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
