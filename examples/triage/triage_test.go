package triage_test

import (
	"context"
	"errors"
	"flag"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/examples/triage"
	"github.com/rebound-go/rebound/retry/consumer"
)

type letter struct {
	consumer.DeadLetter
	damage, refusal, listing error
	sentTo                   string
}

func (l *letter) ReplayToGroup(_ context.Context, parkedIn string) error {
	l.sentTo += parkedIn
	return l.refusal
}

func (l *letter) ReplayToAll(ctx context.Context) error { return l.ReplayToGroup(ctx, "all") }

func failed(text string, replays int) *letter {
	return &letter{DeadLetter: consumer.DeadLetter{Origin: consumer.Origin{Group: "billing"}, Error: text, Replays: replays}}
}

func run(t *testing.T, letters []*letter, args ...string) (string, error) {
	var o triage.Options
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	o.Flags(flags)
	if err := flags.Parse(args); err != nil {
		return "", err
	}
	var out strings.Builder
	err := triage.Run(t.Context(), o, func(yield func(*letter, error) bool) {
		for i := 0; i < len(letters) && yield(letters[i], letters[i].listing); i++ {
			require.NoError(t, letters[i].listing)
		}
	}, func(l *letter) (consumer.DeadLetter, error) { return l.DeadLetter, l.damage }, &out)
	return out.String(), err
}

func TestLettersAreGroupedAndThoseThatMatchAreReplayed(t *testing.T) {
	letters := []*letter{failed("status 503\x1b[2J\t", 0), failed("no order 1001", 2), {damage: errors.New("no origin")}, failed("no order 1002", 0)}
	out, err := run(t, letters, "-replay", "^no order", "-parking", "parked")
	require.NoError(t, err)
	assert.Equal(t, `letters  replayed now  earlier replays  group      cause
2        2             2                "billing"  "no order N"
1        0             0                ""         "no origin"
1        0             0                "billing"  "status 503\x1b[2J\t"
`, out)
	for i, want := range []string{"", "parked", "", "parked"} {
		assert.Equal(t, want, letters[i].sentTo)
	}
}

func TestNothingIsReplayedWithoutAPatternAndOneAudience(t *testing.T) {
	for want, args := range map[string][]string{
		"needs either":      {"-replay", "."},
		"or -all-groups":    {"-replay", ".", "-parking", "parked", "-all-groups"},
		"it is empty":       {"-replay", "", "-all-groups"},
		"missing closing )": {"-replay", "(", "-all-groups"},
	} {
		l := failed("x", 0)
		_, err := run(t, []*letter{l}, args...)
		require.ErrorContains(t, err, want)
		assert.Empty(t, l.sentTo)
	}
}

func TestRefusalStopsNoOtherReplay(t *testing.T) {
	letters := []*letter{failed("x", 0), failed("x", 0)}
	letters[0].refusal = errors.New("no\nparking")
	out, err := run(t, letters, "-replay", ".", "-all-groups")
	require.ErrorContains(t, err, "not replayed")
	assert.Contains(t, out, `kept: "no\nparking"`)
	assert.Regexp(t, `\n2 +1 `, out)
}

func TestListingThatFailsStillReportsItsReplays(t *testing.T) {
	out, err := run(t, []*letter{failed("x", 0), {listing: io.ErrUnexpectedEOF}}, "-replay", ".", "-all-groups")
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	assert.Regexp(t, `\n1 +1 `, out)
}
