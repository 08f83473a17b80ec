// Relay posts each line of a JSON Lines file to an HTTP endpoint, with retries.
//
//	relay [-to URL] [-workers N] [-retries N] [-patience D] [-key FIELD] [FILE]
//
// Lines that were read and not delivered go to standard output, so that they can
// be fed in again. With no arguments, it shows itself on a flaky endpoint of its
// own. The pipeline is in relay.go.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/signal"
	"syscall"
	"time"
)

const (
	exitDelivered   = 0
	exitFailed      = 1
	exitUsage       = 2
	exitInterrupted = 130
)

type options struct {
	to, key, file    string
	workers, retries int
	patience         time.Duration
	showRetries      bool
}

func main() {
	signal.Ignore(syscall.SIGPIPE) // A write to a closed pipe then fails, and does not kill.
	os.Exit(run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// stopSignals are the signals that end the relay, once it has written out what it holds.
func stopSignals() []os.Signal {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGQUIT}
	if signal.Ignored(syscall.SIGHUP) { // as under nohup
		return signals
	}
	return append(signals, syscall.SIGHUP)
}

func run(ctx context.Context, args []string, input io.Reader, stdout, stderr io.Writer) int {
	stdin, isFile := input.(*os.File)
	opts, err := parse(args, !isFile || !isDevice(stdin), stderr)
	if errors.Is(err, flag.ErrHelp) {
		return exitDelivered
	} else if err != nil {
		return exitUsage
	}
	books := newLedger(stdout, stderr)
	switch {
	case opts.to == "":
		endpoint := flakyEndpoint()
		defer endpoint.Close()
		opts.to, opts.showRetries, input = endpoint.URL, true, sampleEvents()
		books.say(fmt.Sprintf("no -to URL, so this is a demonstration: no input is read, and sample events go to %s", opts.to))
	case opts.file != "" && opts.file != "-":
		file, err := os.Open(opts.file)
		if err != nil {
			books.say(fmt.Sprintf("relay: %v", err))
			return exitFailed
		}
		defer func() { _ = file.Close() }()
		input = file
	}

	// Signals are caught from the first read to the last write, so a second one does no harm.
	ctx, stop := signal.NotifyContext(ctx, stopSignals()...)
	defer stop()
	allDelivered := books.close(relay(ctx, opts, input, books))
	switch {
	case allDelivered:
		return exitDelivered
	case ctx.Err() != nil:
		return exitInterrupted
	}
	return exitFailed
}

func parse(args []string, piped bool, stderr io.Writer) (options, error) {
	var opts options
	flags := flag.NewFlagSet("relay", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.StringVar(&opts.to, "to", "", "the `URL` to post each line to; without it, a demonstration runs")
	flags.IntVar(&opts.workers, "workers", 8, "requests in flight at once")
	flags.IntVar(&opts.retries, "retries", 5, "retries for each line")
	flags.DurationVar(&opts.patience, "patience", 30*time.Second, "how long failing lines wait for others to get through, once no line is untried")
	flags.StringVar(&opts.key, "key", "", "keep the order of lines that have the same value in this top-level `FIELD`")
	flags.Usage = func() {
		_, _ = fmt.Fprintln(stderr, "usage: relay [-to URL] [-workers N] [-retries N] [-patience D] [-key FIELD] [FILE]")
		flags.PrintDefaults()
	}
	if err := flags.Parse(args); err != nil {
		return opts, err
	}
	opts.file = flags.Arg(0)
	err := opts.validate(flags.NArg(), piped && len(args) > 0)
	flags.Visit(func(f *flag.Flag) {
		if f.Value.String() == "" { // an unset shell variable, most likely
			err = fmt.Errorf("-%s is empty", f.Name)
		}
	})
	if err != nil {
		_, _ = fmt.Fprintln(stderr, "relay:", err)
		flags.Usage()
	}
	return opts, err
}

func (o options) validate(files int, piped bool) error {
	// The URL is not echoed: it may hold a password.
	target, err := url.Parse(o.to)
	switch {
	case files > 1:
		return errors.New("give at most one FILE, after the flags")
	case o.workers < 1:
		return errors.New("-workers must be at least 1")
	case o.retries < 0:
		return errors.New("-retries must not be negative")
	case o.patience < time.Millisecond:
		return errors.New("-patience must be at least 1ms")
	case o.to == "" && (files > 0 || piped):
		return errors.New("input needs -to URL")
	case o.to != "" && (err != nil || target.Hostname() == "" || target.Scheme != "http" && target.Scheme != "https"):
		return errors.New("-to must be a URL such as https://example.com/events")
	}
	return nil
}

// isDevice reports whether a standard stream is a terminal or the null device.
func isDevice(stream *os.File) bool {
	info, err := stream.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}
