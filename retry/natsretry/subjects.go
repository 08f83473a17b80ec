package natsretry

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// matches reports whether a filter, with its wildcards, takes in subject.
func matches(filter, subject string) bool {
	wanted, tokens := strings.Split(filter, "."), strings.Split(subject, ".")
	if last := len(wanted) - 1; wanted[last] == ">" && len(tokens) > last {
		wanted, tokens = wanted[:last], tokens[:last]
	}
	return slices.EqualFunc(wanted, tokens, func(want, token string) bool { return want == "*" || want == token })
}

func filtersOf(config *jetstream.ConsumerConfig) []string {
	if len(config.FilterSubjects) > 0 {
		return config.FilterSubjects
	}
	return []string{cmp.Or(config.FilterSubject, ">")}
}

// reads reports whether a consumer's filters take in subject.
func reads(config *jetstream.ConsumerConfig, subject string) bool {
	return slices.ContainsFunc(filtersOf(config), func(filter string) bool { return matches(filter, subject) })
}

// transformed returns the subject that a stream's transform, which may be nil, makes
// of subject. That is not known if the destination has a function in it.
func transformed(transform *jetstream.SubjectTransformConfig, subject string) (_ string, known bool) {
	if transform == nil || transform.Destination == "" || !matches(cmp.Or(transform.Source, ">"), subject) {
		return subject, true
	}
	if strings.ContainsAny(transform.Destination, "${") {
		return "", false
	}
	if start, open := strings.CutSuffix(transform.Destination, ">"); open {
		tokens := strings.Split(subject, ".")
		return start + strings.Join(tokens[strings.Count(transform.Source, "."):], "."), true
	}
	return transform.Destination, true
}

// keeps reports whether a transform is known to leave subject as it is.
func keeps(transform *jetstream.SubjectTransformConfig, subject string) bool {
	result, known := transformed(transform, subject)
	return known && result == subject
}

// renamesAway reports whether a stream renames what it stores, so that one of its
// subjects is no sign that it takes that subject from the stream called upstream.
func renamesAway(config *jetstream.StreamConfig, upstream, subject string) bool {
	renames, sources := config.SubjectTransform != nil, config.Sources
	if config.Mirror != nil {
		sources = []*jetstream.StreamSource{config.Mirror}
	}
	for _, source := range sources {
		passes := len(source.SubjectTransforms) == 0
		for _, transform := range source.SubjectTransforms {
			passes = passes || matches(cmp.Or(transform.Source, ">"), subject) && keeps(&transform, subject)
			renames = renames || transform.Destination != "" && transform.Destination != transform.Source
		}
		if passes && source.Name == upstream {
			return !keeps(config.SubjectTransform, subject)
		}
	}
	return renames
}
