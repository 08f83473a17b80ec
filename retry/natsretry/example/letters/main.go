// Letters groups the dead letters on a JetStream subject by cause, and replays those that match.
//
//	letters -server URL -subject dead
//	letters -server URL -subject dead -replay 'no such customer' -parking PARKED
package main

import (
	"context"
	"errors"
	"flag"
	"io"
	"log"
	"os"
	"os/signal"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/rebound-go/rebound/examples/triage"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/natsretry"
	"github.com/rebound-go/rebound/retry/natsretry/example/internal/embedded"
)

func main() {
	if err := run(context.Background(), os.Args[1:], os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, args []string, out io.Writer) error {
	var opts triage.Options
	flags := flag.NewFlagSet("letters", flag.ExitOnError)
	url, subject := flags.String("server", "", "the `URL` of the NATS server"), flags.String("subject", "", "the `subject` of the dead letters")
	opts.Flags(flags)
	if err := flags.Parse(args); err != nil || *url == "" || *subject == "" || flags.NArg() > 0 {
		return errors.New("give -server and -subject, and only flags; -help lists them")
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	read := func(l natsretry.Letter) (consumer.DeadLetter, error) { return l.DeadLetter.DeadLetter, l.Damage }
	return embedded.Connect(*url, func(js jetstream.JetStream) error {
		return triage.Run(ctx, opts, natsretry.ListDeadLetters(ctx, js, *subject), read, out)
	})
}
