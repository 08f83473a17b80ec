package consumer

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// Header is one header of a stored message. It replaces any of the same Key.
type Header struct{ Key, Value string }

// Origin is where a message first came from.
type Origin struct {
	Address   string    // the subject or the topic
	Partition string    // the JetStream stream, or the Kafka partition
	Offset    string    // the stream sequence, or the offset
	Group     string    // the durable consumer or the group that read it; optional
	Time      time.Time // the message's own; optional
}

// headers returns the origin's headers, whose keys begin with prefix.
func (o Origin) headers(prefix string) []Header {
	return []Header{
		{prefix + "Origin", o.Address},
		{prefix + "Origin-Partition", o.Partition},
		{prefix + "Origin-Offset", o.Offset},
		{prefix + "Origin-Group", oneLine(o.Group, maxText)},
		{prefix + "Origin-Time", formatTime(o.Time)},
	}
}

func withValues(headers []Header) []Header {
	return slices.DeleteFunc(headers, func(h Header) bool { return h.Value == "" })
}

func formatTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}

// maxText is the most bytes of free text that a header keeps.
const maxText = 1024

// oneLine makes text safe in a header: valid UTF-8, no control characters, and short.
func oneLine(text string, limit int) string {
	text = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
	if len(text) > limit {
		text = strings.ToValidUTF8(text[:limit-len("…")], "") + "…"
	}
	return strings.TrimSpace(text)
}

// headerReader reads the headers with one prefix, and keeps the first fault.
type headerReader struct {
	get    func(key string) string
	prefix string
	err    error
}

func (r *headerReader) text(name string) string { return r.get(r.prefix + name) }

func (r *headerReader) fail(name, problem string) {
	if r.err == nil {
		r.err = errors.New(r.prefix + name + " " + problem)
	}
}

func (r *headerReader) require(names ...string) {
	for _, name := range names {
		if r.text(name) == "" {
			r.fail(name, "is missing")
		}
	}
}

// refuseOtherFormats allows format 1, and a message that does not name its format.
func (r *headerReader) refuseOtherFormats() {
	if format := r.text("Format"); format != "" && format != "1" {
		r.fail("Format", fmt.Sprintf("is %.40q, and this release reads only format 1", format))
	}
}

func (r *headerReader) number(name string) int64 {
	text := r.text(name)
	n, err := strconv.ParseInt(text, 10, 64)
	if text != "" && (err != nil || n < 0) {
		r.fail(name, fmt.Sprintf("is %.40q, which is not a whole number", text))
		return 0
	}
	return n
}

func (r *headerReader) time(name string) time.Time {
	text := r.text(name)
	t, err := time.Parse(time.RFC3339Nano, text)
	if text != "" && err != nil {
		r.fail(name, fmt.Sprintf("is %.40q, which is not an RFC 3339 time", text))
	}
	return t
}

func (r *headerReader) origin() Origin {
	return Origin{
		Address: r.text("Origin"), Partition: r.text("Origin-Partition"), Offset: r.text("Origin-Offset"),
		Group: r.text("Origin-Group"), Time: r.time("Origin-Time"),
	}
}
