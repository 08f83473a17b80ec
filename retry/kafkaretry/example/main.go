// Example consumes orders from Kafka: some succeed at once, some after a retry,
// and one becomes a dead letter. It runs franz-go's in-process broker, unless
// -brokers names a cluster, which must have the two topics.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/kafkaretry"
)

const (
	topic     = "rebound-example"
	deadTopic = "rebound-example-dead"
)

var orders = []string{"tea", "flaky scones", "poison", "jam"}

func main() {
	brokers := flag.String("brokers", "", "`host:port,…` of a cluster with the topics "+topic+" and "+deadTopic)
	flag.Parse()
	if err := run(context.Background(), *brokers, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, brokers string, out io.Writer) error {
	if brokers == "" {
		cluster, err := kfake.NewCluster(kfake.SeedTopics(2, topic, deadTopic))
		if err != nil {
			return err
		}
		defer cluster.Close()
		brokers = strings.Join(cluster.ListenAddrs(), ",")
	}
	seeds := kgo.SeedBrokers(strings.Split(brokers, ",")...)
	producer, err := kgo.NewClient(seeds)
	if err != nil {
		return err
	}
	defer producer.Close()
	if err := producer.Ping(ctx); err != nil {
		return err
	}
	for _, order := range orders {
		if err := producer.ProduceSync(ctx, &kgo.Record{Topic: topic, Key: []byte(order), Value: []byte(order)}).FirstErr(); err != nil {
			return err
		}
	}

	group := []kgo.Opt{seeds, kgo.ConsumerGroup("rebound-example"), kgo.ConsumeTopics(topic)}
	// The breaker holds the orders back while the kitchen is down, so that only poison is set aside.
	policy := retry.MaxRetries(2).WithBreaker(retry.NewBreaker(retry.BreakerOptions{Check: ping}))
	results := kafkaretry.Consume(group, policy, retry.EachOptions[*kgo.Record]{
		Workers:    4,
		DeadLetter: kafkaretry.DeadLetterTo(producer, deadTopic),
	}, cook)
	return operators.Take(results, len(orders)).ForEach(ctx, func(r retry.Result[*kgo.Record, string]) error {
		outcome := r.Value
		if r.Err != nil {
			outcome = fmt.Sprint("dead letter: ", r.Err)
		}
		_, err := fmt.Fprintf(out, "%s, attempt %d: %s\n", r.Input.Value, r.Attempts, outcome)
		return err
	})
}

// ping is the health check. A real one would ask the service that cook calls, as db.PingContext does.
func ping(context.Context) error { return nil }

func cook(ctx context.Context, record *kgo.Record) (string, error) {
	switch order := string(record.Value); {
	case order == "poison":
		return "", errors.New("burnt")
	case order == "flaky scones" && retry.AttemptFrom(ctx).Number == 1:
		return "", errors.New("the oven is cold")
	}
	return "served", nil
}
