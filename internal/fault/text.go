package fault

import (
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// flattenedURL is what a *url.Error leaves in the text of an error that has it only by %v.
var flattenedURL = regexp.MustCompile(`"[a-zA-Z][a-zA-Z0-9+.-]*://(?:[^"\\]|\\.)*": `)

// badRedirect is how net/http quotes an address that it cannot follow.
var badRedirect = regexp.MustCompile(`failed to parse Location header ("(?:[^"\\]|\\.)*")`)

// Text is retry.ErrorText, which is documented there.
func Text(err error) string {
	text := fmt.Sprint(err)
	for part := range Tree(err) {
		if e, ok := part.(*url.Error); ok && e != nil { //nolint:errorlint // Tree does the unwrapping.
			text = strings.ReplaceAll(text, strconv.Quote(e.URL), strconv.Quote(origin(e.URL)))
		}
	}
	for _, match := range badRedirect.FindAllStringSubmatch(text, -1) {
		text = strings.ReplaceAll(text, match[1], `"…"`)
	}
	return flattenedURL.ReplaceAllStringFunc(text, func(match string) string {
		return strconv.Quote(origin(strings.TrimSuffix(match[1:], `": `))) + ": "
	})
}

// LogChange says that some trouble has begun, because of cause, or with a nil cause that
// it is over. logger may be nil.
func LogChange(logger *slog.Logger, cause error, begins, ends string) {
	switch {
	case logger == nil:
	case cause != nil:
		logger.Error(begins, slog.String("error", Text(cause)))
	default:
		logger.Info(ends)
	}
}

// LogPanic writes a panic in err, which has no caller to go to, to the default logger.
func LogPanic(message string, err error) {
	if p, ok := errors.AsType[*PanicError](err); ok {
		slog.Error(message, "panic", strings.TrimPrefix(Text(p), "panic: "), "stack", string(p.Stack))
	}
}

// origin returns an address's scheme and host, and nothing of one that is malformed.
func origin(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return "…"
	}
	return (&url.URL{Scheme: u.Scheme, Host: u.Host}).String()
}

// Tree yields err and all that it wraps, the outer ones first.
func Tree(err error) iter.Seq[error] {
	return func(yield func(error) bool) { walk(err, yield) }
}

func walk(err error, yield func(error) bool) bool {
	if err == nil {
		return true
	}
	if !yield(err) {
		return false
	}
	for _, part := range parts(err) {
		if !walk(part, yield) {
			return false
		}
	}
	return true
}

// parts returns what err wraps. A nil pointer, whose Unwrap may panic, wraps nothing.
func parts(err error) []error {
	defer func() { _ = recover() }()
	switch e := err.(type) { //nolint:errorlint // This is the unwrapping.
	case interface{ Unwrap() error }:
		return []error{e.Unwrap()}
	case interface{ Unwrap() []error }:
		return e.Unwrap()
	}
	return nil
}
