// Package triage groups dead letters by cause, and replays those that match. It is the
// part that the letters commands of natsretry and kafkaretry share.
package triage

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"iter"
	"maps"
	"regexp"
	"slices"
	"text/tabwriter"

	"github.com/rebound-go/rebound/retry/consumer"
)

// Letter is a listed letter of either broker.
type Letter interface {
	ReplayToGroup(ctx context.Context, parkedIn string) error
	ReplayToAll(ctx context.Context) error
}

// Options say which letters to replay, and to whom. The zero value replays none.
type Options struct {
	Match    *regexp.Regexp // of the causes
	ParkedIn string
	ToAll    bool
}

// Flags has the flags fill in o.
func (o *Options) Flags(flags *flag.FlagSet) {
	flags.Func("replay", "replay the letters whose cause matches this `regexp`", func(text string) (err error) {
		if text == "" {
			return errors.New("it is empty; use . for every letter")
		}
		o.Match, err = regexp.Compile(text)
		return err
	})
	flags.StringVar(&o.ParkedIn, "parking", "", "replay to the failed group alone, through the `name` that it gives to ParkIn")
	flags.BoolVar(&o.ToAll, "all-groups", false, "replay to the origin, where every group gets the message again")
}

// numbers would make a cause of its own out of each order or port that an error names.
var numbers = regexp.MustCompile(`\d{4,}`)

type cause struct{ group, text string }

type tally struct{ letters, replayed, mostReplays int }

// Run prints a line for each letter that it could not replay, and then one for each cause.
// read returns what a letter says, and its damage.
func Run[L Letter](ctx context.Context, o Options, letters iter.Seq2[L, error], read func(L) (consumer.DeadLetter, error), out io.Writer) error {
	if o.Match != nil && o.ToAll == (o.ParkedIn != "") {
		return errors.New("-replay needs either -parking or -all-groups")
	}
	causes := map[cause]tally{}
	var failure error
	for letter, err := range letters {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			failure = err
			break
		}
		facts, damage := read(letter)
		c := cause{facts.Origin.Group, numbers.ReplaceAllString(facts.Error, "N")}
		if damage != nil {
			c.text = cmp.Or(errors.Unwrap(damage), damage).Error() // The outer error only adds the letter's name.
		}
		t := causes[c]
		t.letters, t.mostReplays = t.letters+1, max(t.mostReplays, facts.Replays)
		if o.Match != nil && o.Match.MatchString(c.text) {
			if err := o.replay(ctx, letter); err != nil {
				failure = errors.New("some letters were not replayed")
				_, _ = fmt.Fprintf(out, "kept: %q\n", err) // If out is broken, report says so.
			} else {
				t.replayed++
			}
		}
		causes[c] = t
	}
	return errors.Join(failure, report(causes, out))
}

func (o Options) replay(ctx context.Context, letter Letter) error {
	if o.ToAll {
		return letter.ReplayToAll(ctx)
	}
	return letter.ReplayToGroup(ctx, o.ParkedIn)
}

// report quotes what came from a header, which could otherwise steer a terminal.
func report(causes map[cause]tally, out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, err := fmt.Fprintln(table, "letters\treplayed now\tearlier replays\tgroup\tcause")
	for _, c := range slices.SortedFunc(maps.Keys(causes), func(a, b cause) int {
		return cmp.Or(causes[b].letters-causes[a].letters, cmp.Compare(a.group, b.group), cmp.Compare(a.text, b.text))
	}) {
		t := causes[c]
		_, _ = fmt.Fprintf(table, "%d\t%d\t%d\t%q\t%q\n", t.letters, t.replayed, t.mostReplays, c.group, c.text) // It buffers until Flush.
	}
	return cmp.Or(err, table.Flush())
}
