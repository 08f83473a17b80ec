// Relay posts each line of a JSON Lines file to an HTTP endpoint, with retries.
//
//	relay [-to URL] [-workers N] [-retries N] [-patience D] [-key FIELD] [FILE]
//
// Lines that were read and not delivered go to standard output, so that they can
// be fed in again. With no arguments, it shows itself on a flaky endpoint of its
// own. The pipeline is in relay.go.
//
// # Retries
//
// The relay retries network errors, an attempt that takes 10 s, and the statuses that
// httpretry.Check does, such as 429 and 503. Any other status that is not 2xx is a
// rejection, a redirect too. Retries draw on a budget of 500 tokens, which earns 0.2 for
// each line and 100 a second.
//
// A line's Idempotency-Key stays the same across its retries, and differs between lines and
// between runs. A 409 to a retry is retried too, since the earlier try may still be under
// way. An HTTP/2 connection that is silent for 15 s, and answers no ping, is replaced. The
// URL is never printed, because it may hold a secret.
//
// # When the endpoint is down
//
// The breaker has no health check, since all that the relay may do with its URL is to post
// a line. Once 10 lines in a row have failed, the others wait. With the default -patience,
// the relay tries one of them after 1 s, and then at gaps that double up to 5 s. When one
// gets through, the others follow, a few at first.
//
// A line gives up only if it still fails after another line has got through, or after many
// have if it gets a 429, a 503 or no connection. Otherwise the failing lines give up when
// every line has been tried, and -patience has passed since the last line's first try. So a
// long input waits a long time for a dead endpoint, unless it is interrupted.
//
// When no line has finished for 2 s, the relay says what it is waiting for. It repeats that
// every 10 s, unless it is only waiting for input.
//
// # Input
//
//   - Reading pauses while 1,024 lines or 64 MiB are pending. An open breaker may read up to
//     twice as far, to find a line that has not been tried.
//   - A BOM, CRLF, blank lines and a missing last newline change nothing.
//   - A value that is spread over several lines counts as one line. It is sent whole, or
//     written out whole.
//   - A line that is not JSON, or not UTF-8, is not sent. If it leaves a bracket open, the
//     following lines that could belong to it are not sent either.
//   - UTF-16 with a BOM is converted to UTF-8. A broken character becomes U+FFFD, so a
//     converted line that holds U+FFFD is written out and not sent.
//   - A line over 16 MiB or a read error stops the reading. The lines before it are finished.
//
// # Lines that are not delivered
//
//   - SIGINT, SIGTERM, SIGHUP and SIGQUIT end the relay at once, and it says after which
//     line reading stopped. A line that was cut off in flight may have arrived too. Further
//     signals do not interrupt the writing.
//   - If reading stops in the middle of a line, the start of that line comes last, with no
//     newline. The output followed by the unread input is then all that is left to deliver.
//   - If a write to standard output fails, the relay ends. It writes the lines to standard
//     error and to a file named relay-*.jsonl in the temporary directory. A standard error
//     that is closed does not stop it.
//   - A standard output that is closed from the start, as by >&-, discards the lines: Go
//     opens the null device in its place.
//   - On systems other than Linux, a read that is blocked cannot be interrupted. It gets a
//     quarter of a second more, and what it takes between then and the exit is lost.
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
