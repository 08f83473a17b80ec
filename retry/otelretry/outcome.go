package otelretry

import (
	"context"
	"errors"
	"reflect"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/httpretry"
)

// How an attempt ends.
var (
	succeeded = outcomeKey.String("succeeded")
	failed    = outcomeKey.String("failed")
	canceled  = outcomeKey.String("canceled")
)

// reason says why a policy gave up with err. ctx is that of its OnGiveUp hook.
func reason(ctx context.Context, err error) attribute.KeyValue {
	limit, limited := err.(*retry.Error) //nolint:errorlint // A wrapped one is not this policy's.
	if limited && !errors.Is(retry.AttemptFrom(ctx).LastErr, limit) {
		return outcomeKey.String(limitName(limit.Reason))
	}
	switch {
	case isPanic(err):
		return outcomeKey.String("panic")
	case ctx.Err() == nil || !errors.Is(err, ctx.Err()):
		return outcomeKey.String("permanent")
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return outcomeKey.String("deadline")
	}
	return canceled
}

func limitName(reason error) string {
	switch {
	case errors.Is(reason, retry.ErrOpen):
		return "breaker_open"
	case errors.Is(reason, retry.ErrBudget):
		return "budget_empty"
	case errors.Is(reason, context.DeadlineExceeded):
		return "deadline"
	}
	return "exhausted"
}

// echoesCancellation reports whether an attempt's err says only that it was cancelled.
func echoesCancellation(ctx context.Context, err error) bool {
	if err == context.Canceled { //nolint:errorlint // A stream that is left before its first value ends with this very error, and ctx goes on.
		return true
	}
	if !errors.Is(ctx.Err(), context.Canceled) || isPanic(err) {
		return false
	}
	return errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx))
}

func isPanic(err error) bool {
	_, panicked := errors.AsType[*observable.PanicError](err)
	return panicked
}

// errorType names the kind of an error, and never uses its text.
func errorType(err error) attribute.KeyValue {
	status, replied := errors.AsType[*httpretry.StatusError](err)
	switch {
	case isPanic(err):
		return semconv.ErrorTypeKey.String("panic")
	case errors.Is(err, context.DeadlineExceeded):
		return semconv.ErrorTypeKey.String("timeout")
	case replied && status != nil && status.Code >= 100 && status.Code <= 599:
		return semconv.ErrorTypeKey.String(strconv.Itoa(status.Code))
	}
	for isWrapper(err) {
		err = errors.Unwrap(err)
	}
	return semconv.ErrorType(err)
}

// isWrapper reports whether err only adds words or one of Rebound's marks to another error.
func isWrapper(err error) bool {
	t := reflect.TypeOf(err)
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	pkg := t.PkgPath()
	ours := strings.HasPrefix(pkg, "github.com/rebound-go/rebound/") && strings.Contains(pkg, "/internal/")
	return (ours || pkg == "fmt") && errors.Unwrap(err) != nil
}

// maxText is the most bytes of an error's text that a span keeps.
const maxText = 1024

// errorText is short and valid UTF-8, since an exporter refuses a whole batch of spans
// for one string that is not.
func errorText(err error) string {
	text := retry.ErrorText(err)
	return strings.ToValidUTF8(text[:min(len(text), maxText)], "?")
}
