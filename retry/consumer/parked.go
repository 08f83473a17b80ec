package consumer

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rebound-go/rebound/retry"
)

const parkedPrefix = "Rebound-Parked-"

// Parked is what is stored beside a parked message. Its headers are format 1 of
// parked messages, which docs/brokers.md describes.
type Parked struct {
	Origin   Origin
	Progress retry.Progress
}

// Headers returns the headers to add to the message, once those that
// [IsParkedHeader] accepts have been removed from it.
func (p Parked) Headers() []Header {
	return withValues(slices.Concat(
		[]Header{{parkedPrefix + "Format", "1"}},
		p.Origin.headers(parkedPrefix),
		[]Header{
			{parkedPrefix + "Attempts", strconv.Itoa(p.Progress.Attempts)},
			{parkedPrefix + "Since", formatTime(p.Progress.Since)},
			{parkedPrefix + "Due", p.Progress.Due.UTC().Format(time.RFC3339Nano)},
			{parkedPrefix + "Previous", strconv.FormatInt(int64(max(p.Progress.Previous, 0)), 10)},
		},
	))
}

// IsParkedHeader reports whether key belongs to parking: it does if it begins with
// Rebound-Parked-. The handler sees a parked message without these.
func IsParkedHeader(key string) bool { return strings.HasPrefix(key, parkedPrefix) }

// ReadParked reads the headers of a parked message. header returns the value for a
// key, or "" if there is none. Call it only for a message that came from where
// messages are parked, so that headers on a fresh one cannot pose as progress.
//
// It fails for a message that is damaged or of a later format: return that error
// from the adapter's Check. The result then has no Progress, and as much of the
// Origin as could be read.
func ReadParked(header func(key string) string) (Parked, error) {
	r := headerReader{get: header, prefix: parkedPrefix}
	r.refuseOtherFormats()
	r.require("Format", "Origin", "Attempts", "Due", "Previous")
	p := Parked{Origin: r.origin(), Progress: retry.Progress{
		Attempts: int(r.number("Attempts")), Since: r.time("Since"), Due: r.time("Due"), Previous: time.Duration(r.number("Previous")),
	}}
	if r.err != nil {
		return Parked{Origin: p.Origin}, fmt.Errorf("the parked message cannot be read: %w", r.err)
	}
	return p, nil
}
