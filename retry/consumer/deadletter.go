package consumer

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"

	"github.com/rebound-go/rebound/retry"
)

const (
	letterPrefix = "Rebound-"
	// shortText is what a dead letter keeps of its error when room is short.
	shortText = 100
)

// letterKeys are a dead letter's headers, in the order in which they are given up
// for room.
var letterKeys = []string{
	"Rebound-Error", "Rebound-Origin-Time", "Rebound-Origin-Group", "Rebound-Attempts",
	"Rebound-Origin-Offset", "Rebound-Origin-Partition", "Rebound-Format", "Rebound-Origin",
}

// DeadLetter is what is stored beside a message that gave up. Its headers are
// format 1 of dead letters, which docs/brokers.md describes.
type DeadLetter struct {
	Origin   Origin
	Attempts int
	Error    string
	// Replays is how often the message had been replayed when it gave up. The message
	// carries that among its own headers, so it is not one of Headers.
	Replays int
}

// NewDeadLetter describes a failure. Pass it the context and the error that
// EachOptions.DeadLetter was given.
func NewDeadLetter(ctx context.Context, from Origin, failure error) DeadLetter {
	attempt := retry.AttemptFrom(ctx)
	if limit, ok := errors.AsType[*retry.Error](failure); ok && attempt.LastErr == nil {
		attempt.Number = limit.Attempts
	}
	return DeadLetter{Origin: from, Attempts: attempt.Number, Error: retry.ErrorText(failure)}
}

// Headers returns the headers to add to the message, once those that
// [IsDeadLetterHeader] accepts have been removed from it.
func (l DeadLetter) Headers() []Header {
	return withValues(slices.Concat(
		[]Header{{"Rebound-Format", "1"}},
		l.Origin.headers(letterPrefix),
		[]Header{{"Rebound-Attempts", strconv.Itoa(l.Attempts)}, {"Rebound-Error", oneLine(l.Error, maxText)}},
	))
}

// Shrinking yields Headers, and then ever smaller sets, for a message that is close
// to the broker's size limit: store it with the first that fits. Rebound-Error is
// shortened first, and Rebound-Origin is dropped last, so the last set is empty.
func (l DeadLetter) Shrinking() iter.Seq[[]Header] {
	return func(yield func([]Header) bool) {
		if len(oneLine(l.Error, maxText)) > shortText && !yield(l.Headers()) {
			return
		}
		headers := DeadLetter{Origin: l.Origin, Attempts: l.Attempts, Error: oneLine(l.Error, shortText)}.Headers()
		for _, key := range letterKeys {
			i := slices.IndexFunc(headers, func(h Header) bool { return h.Key == key })
			if i < 0 {
				continue
			}
			if !yield(headers) {
				return
			}
			headers = slices.Concat(headers[:i], headers[i+1:])
		}
		yield(nil)
	}
}

// IsDeadLetterHeader reports whether key is one that [DeadLetter.Headers] may add.
// A replay leaves these out, and keeps all others.
func IsDeadLetterHeader(key string) bool { return slices.Contains(letterKeys, key) }

// ReadDeadLetter reads the headers of a dead letter. header returns the value for a
// key, or "" if there is none. A header that is missing leaves its field zero, but a
// letter with no origin is an error, as is one that is damaged or of a later format.
// Even then, the result has all that could be read.
func ReadDeadLetter(header func(key string) string) (DeadLetter, error) {
	r := headerReader{get: header, prefix: letterPrefix}
	r.refuseOtherFormats()
	r.require("Origin")
	l := DeadLetter{Origin: r.origin(), Attempts: int(r.number("Attempts")), Error: r.text("Error"), Replays: readReplays(header)}
	if r.err != nil {
		return l, fmt.Errorf("the dead letter cannot be read: %w", r.err)
	}
	return l, nil
}
