// Letters groups the dead letters of a Kafka topic by cause, and replays those that match.
//
//	letters -brokers host:port -topic dead
//	letters -brokers host:port -topic dead -replay 'no such customer' -parking parked
package main

import (
	"context"
	"errors"
	"flag"
	"io"
	"log"
	"os"
	"os/signal"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/examples/triage"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/kafkaretry"
)

func main() {
	if err := run(context.Background(), os.Args[1:], os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, args []string, out io.Writer) error {
	var opts triage.Options
	flags := flag.NewFlagSet("letters", flag.ExitOnError)
	brokers, topic := flags.String("brokers", "", "`host:port,…` of the cluster"), flags.String("topic", "", "the `topic` of the dead letters")
	opts.Flags(flags)
	if err := flags.Parse(args); err != nil || *brokers == "" || *topic == "" || flags.NArg() > 0 {
		return errors.New("give -brokers and -topic, and only flags; -help lists them")
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(*brokers, ",")...))
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	if err := client.Ping(ctx); err != nil { // A listing would wait for the cluster.
		return err
	}
	read := func(l kafkaretry.Letter) (consumer.DeadLetter, error) { return l.DeadLetter.DeadLetter, l.Damage }
	return triage.Run(ctx, opts, kafkaretry.ListDeadLetters(ctx, client, *topic), read, out)
}
