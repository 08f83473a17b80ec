package natsretry

import (
	"maps"
	"net/url"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/rebound-go/rebound/retry/consumer"
)

const (
	// serverPrefix begins the headers that instruct the server.
	serverPrefix = "Nats-"
	// originalPrefix is put before a header that would be misread on a stored copy.
	originalPrefix = "Rebound-Original-"
	// escapedPrefix is put before the URL encoding of a name that the client cannot send.
	escapedPrefix = originalPrefix + "Escaped-"
)

// storedName is what a copy calls a user's header. misread reports the names that
// mean something on that kind of copy.
func storedName(key string, misread func(key string) bool) string {
	if isSendable(key) && (strings.HasPrefix(key, serverPrefix) || strings.HasPrefix(key, originalPrefix) || misread(key)) {
		return originalPrefix + key
	}
	return sendableName(key)
}

// ownName undoes storedName.
func ownName(key string) string {
	if escaped, ok := strings.CutPrefix(key, escapedPrefix); ok {
		if name, err := url.QueryUnescape(escaped); err == nil {
			return name
		}
	}
	return strings.TrimPrefix(key, originalPrefix)
}

func sendableName(key string) string {
	if isSendable(key) {
		return key
	}
	return escapedPrefix + url.QueryEscape(key)
}

// isSendable reports whether nats.go publishes a header of that name. It reads many
// more, which other clients send.
func isSendable(key string) bool {
	return !strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r) })
}

// renamed returns a copy of header, with the keys that name gives. It leaves out those
// for which that is "".
func renamed(header nats.Header, name func(key string) string) nats.Header {
	result := nats.Header{}
	for key, values := range header {
		if key = name(key); key != "" {
			result[key] = append(result[key], values...)
		}
	}
	return result
}

// with returns a copy of header that also has added.
func with(header nats.Header, added []consumer.Header) nats.Header {
	header = maps.Clone(header)
	for _, h := range added {
		header.Set(h.Key, h.Value)
	}
	return header
}
