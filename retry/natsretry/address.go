package natsretry

import (
	"fmt"
	"hash/crc32"
	"iter"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// address is where a parking stream keeps one consumer's messages. The names here are
// part of the stored format, which docs/jetstream.md describes.
type address struct {
	prefix string // of its subjects
	reader string // the consumer of what is due
}

// rootOf is how a parking stream's subjects begin in a domain, which may be "".
func rootOf(stream, domain string) string {
	return "rebound.parked." + stream + "." + domainToken(domain)
}

// domainToken has a slash, so that it is no stream's name.
func domainToken(domain string) string {
	if domain == "" {
		return ""
	}
	return "domain/" + domain + "."
}

// addressOf puts the domain in both names, since publishes and acks cross leaf nodes.
func addressOf(stream, domain string, owner *jetstream.ConsumerInfo) address {
	path := owner.Stream + "." + owner.Name
	// The checksum tells apart owners whose names join or shorten to the same text.
	sum := crc32.ChecksumIEEE([]byte(domainToken(domain) + path))
	return address{prefix: rootOf(stream, domain) + path + ".", reader: fmt.Sprintf("%.30s_%.30s_%08x", owner.Stream, owner.Name, sum)}
}

func (a address) dueSubject() string { return a.prefix + "due" }

// periods are the tokens by which a subject says when its message is due.
var periods = []struct {
	length time.Duration
	layout string
}{{24 * time.Hour, "20060102"}, {time.Hour, "20060102.15"}, {time.Minute, "20060102.15.04"}, {time.Second, dueLayout}}

const dueLayout = "20060102.15.04.05"

func (a address) waitSubject(due time.Time, id string) string {
	return a.prefix + "wait." + due.UTC().Format(dueLayout) + "." + id
}

// undatedFilter matches the subjects of earlier releases, which have an id and no time.
func (a address) undatedFilter() string { return a.prefix + "wait.*.*" }

// dueBetween yields the fewest filters that match what is due from one whole second
// until another, each with the time at which it begins.
func (a address) dueBetween(from, until time.Time) iter.Seq2[time.Time, string] {
	return func(yield func(time.Time, string) bool) {
		for from.Before(until) {
			i := 0
			for ; i < len(periods)-1; i++ {
				if length := periods[i].length; from.Truncate(length).Equal(from) && !from.Add(length).After(until) {
					break
				}
			}
			if !yield(from, a.prefix+"wait."+from.UTC().Format(periods[i].layout)+".>") {
				return
			}
			from = from.Add(periods[i].length)
		}
	}
}
