package consumer

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/rebound-go/rebound/retry"
)

// maxErrorText is the most bytes of an error's text that a dead letter keeps.
const maxErrorText = 1024

// Origin is where a message came from.
type Origin struct {
	Address   string // the subject or the topic
	Partition string // the JetStream stream, or the Kafka partition
	Offset    string // the stream sequence, or the offset
}

// Header is one header of a dead letter.
type Header struct{ Key, Value string }

// Headers returns the headers of format 1, which docs/brokers.md describes. Users
// have stored these: a change needs a new format number.
func Headers(ctx context.Context, from Origin, failure error) []Header {
	return []Header{
		{"Rebound-Format", "1"},
		{"Rebound-Origin", from.Address},
		{"Rebound-Origin-Partition", from.Partition},
		{"Rebound-Origin-Offset", from.Offset},
		{"Rebound-Attempts", strconv.Itoa(attempts(ctx, failure))},
		{"Rebound-Error", oneLine(fmt.Sprint(failure))},
	}
}

// attempts asks the context that Each gives to a dead letter, or else the error.
func attempts(ctx context.Context, failure error) int {
	attempt := retry.AttemptFrom(ctx)
	if limit, ok := errors.AsType[*retry.Error](failure); ok && attempt.LastErr == nil {
		return limit.Attempts
	}
	return attempt.Number
}

// oneLine makes text safe in a header: valid UTF-8, no control characters, and short.
func oneLine(text string) string {
	text = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
	if len(text) > maxErrorText {
		text = strings.ToValidUTF8(text[:maxErrorText-len("…")], "") + "…"
	}
	return strings.TrimSpace(text)
}
