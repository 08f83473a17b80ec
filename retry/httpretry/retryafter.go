package httpretry

import (
	"math"
	"net/http"
	"regexp"
	"strings"
	"time"
)

// retryAfter returns the longest wait that the Retry-After lines ask for. A line
// that cannot be read, or a date that is past, asks for none.
func retryAfter(header http.Header) time.Duration {
	var longest time.Duration
	for _, line := range header.Values("Retry-After") {
		if date, ok := parseDate(line); ok {
			longest = max(longest, date.Sub(serverTime(header)))
			continue
		}
		for value := range strings.SplitSeq(line, ",") { // A proxy may have joined lines.
			longest = max(longest, parseSeconds(value))
		}
	}
	return longest
}

// serverTime is the time by the server's clock, which may be far from ours.
func serverTime(header http.Header) time.Time {
	if date, ok := parseDate(header.Get("Date")); ok {
		return date
	}
	return time.Now()
}

// dateLayouts are HTTP's three, and those that servers send in their place.
var dateLayouts = []string{
	"Mon, 2 Jan 2006 15:04:05 GMT", time.RFC850, time.ANSIC,
	"Mon, 2 Jan 2006 15:04:05 UTC", "Mon, 2 Jan 2006 15:04:05 -0700", time.RFC3339,
}

func parseDate(value string) (time.Time, bool) {
	for _, layout := range dateLayouts {
		if date, err := time.Parse(layout, strings.TrimSpace(value)); err == nil {
			return date, true
		}
	}
	return time.Time{}, false
}

var decimal = regexp.MustCompile(`^\d+(\.\d+)?$`)

func parseSeconds(value string) time.Duration {
	value = strings.TrimSpace(value)
	if !decimal.MatchString(value) {
		return 0
	}
	d, err := time.ParseDuration(value + "s")
	if err != nil { // It overflows.
		return math.MaxInt64
	}
	return d
}
