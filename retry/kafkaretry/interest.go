package kafkaretry

import (
	"context"
	"regexp"
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/retry/kafkaretry/internal/replays"
)

// interest is what a consumer's options ask to read, and as which group.
type interest struct {
	group                string
	names                []string // none if there are patterns
	patterns, exceptions []*regexp.Regexp
}

func interestOf(client *kgo.Client) interest {
	group, topics := option[string](client, kgo.ConsumerGroup), option[[]string](client, kgo.ConsumeTopics)
	if !option[bool](client, kgo.ConsumeRegex) {
		return interest{group: group, names: topics}
	}
	return interest{group: group, patterns: compileAll(topics), exceptions: compileAll(option[[]string](client, kgo.ConsumeExcludeTopics))}
}

// compileAll takes patterns that the client has accepted.
func compileAll(patterns []string) (compiled []*regexp.Regexp) {
	for _, pattern := range patterns {
		compiled = append(compiled, regexp.MustCompile(pattern))
	}
	return compiled
}

func (in *interest) byPattern() bool { return len(in.patterns) > 0 }

func (in *interest) has(topic string) bool {
	matches := func(pattern *regexp.Regexp) bool { return pattern.MatchString(topic) }
	return slices.Contains(in.names, topic) || slices.ContainsFunc(in.patterns, matches) && !slices.ContainsFunc(in.exceptions, matches)
}

// passesOver reports whether only a pattern has led to r, and r is a parked record of any
// group, the record of a replay, or the dead letter of a record that the pattern gets anyway.
// Their copies would be copied in turn, for ever.
func (in *interest) passesOver(r *kgo.Record) bool {
	if !in.byPattern() {
		return false
	}
	header := lookup(r.Headers)
	origin := header("Rebound-Origin")
	return origin != "" && origin != r.Topic && in.has(origin) || isInParkingTopic(r) || header(replays.FormatHeader) != ""
}

// knownInterest passes a consumer's interest to a dead letter or to parking, in a context.
type knownInterest struct{ atomic.Pointer[interest] }

type interestKey struct{}

func (k *knownInterest) in(ctx context.Context) context.Context {
	return context.WithValue(ctx, interestKey{}, k.Load())
}

// interestFrom returns an empty interest for a context from outside a consumer.
func interestFrom(ctx context.Context) *interest {
	if in, ok := ctx.Value(interestKey{}).(*interest); ok {
		return in
	}
	return new(interest)
}
