package retry

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/fault"
	"github.com/rebound-go/rebound/internal/subject"
	"github.com/rebound-go/rebound/retry/internal/series"
)

// WithLogger logs each retry as a warning, and giving up as an error. The attributes
// are those of [Event.LogValue]. A consumer adds the message's position, and the HTTP
// transport adds the request's method and host.
//
// It also says when a breaker opens and closes, when a consumer's broker goes away and
// comes back, and when parking fails and works again: each once, not for every item.
func (p Policy) WithLogger(logger *slog.Logger) Policy {
	check.NotNil("Policy.WithLogger", "logger", logger != nil)
	log := func(level slog.Level, message string) func(context.Context, Event) {
		return func(ctx context.Context, e Event) {
			attrs := e.LogValue().Group()
			if work, ok := ctx.Value(subject.Key{}).(subject.Subject); ok {
				attrs = append(attrs, work.LogAttrs()...)
			}
			logger.LogAttrs(ctx, level, message, attrs...)
		}
	}
	p = p.with(func(r *series.Rules) { r.SetLogger(logger) })
	return p.OnRetry(log(slog.LevelWarn, "retrying")).OnGiveUp(log(slog.LevelError, "giving up"))
}

// ErrorText returns err's text as the library writes it to logs, spans and dead letters.
// The address in a [net/url.Error] is cut to its scheme and host, since the rest may hold
// a secret.
func ErrorText(err error) string { return fault.Text(err) }

// LogValue logs the event as attempt, error, delay and elapsed.
func (e Event) LogValue() slog.Value {
	return slog.GroupValue(
		slog.Int("attempt", e.Attempt),
		slog.String("error", ErrorText(e.Err)),
		slog.Duration("delay", e.Delay),
		slog.Duration("elapsed", e.Elapsed),
	)
}

// LogValue logs the error as reason, attempts, elapsed and last.
func (e *Error) LogValue() slog.Value {
	return slog.GroupValue(
		slog.String("reason", fmt.Sprint(e.Reason)),
		slog.Int("attempts", e.Attempts),
		slog.Duration("elapsed", e.Elapsed),
		slog.String("last", ErrorText(e.Last)),
	)
}
