package retry

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/rebound-go/rebound/internal/check"
)

// WithLogger adds hooks that log each retry as a warning, and giving up as an
// error. The record's attributes are those of [Event.LogValue].
func (p Policy) WithLogger(logger *slog.Logger) Policy {
	check.NotNil("Policy.WithLogger", "logger", logger != nil)
	log := func(level slog.Level, message string) hook {
		return func(ctx context.Context, e Event) { logger.LogAttrs(ctx, level, message, e.LogValue().Group()...) }
	}
	return p.OnRetry(log(slog.LevelWarn, "retrying")).OnGiveUp(log(slog.LevelError, "giving up"))
}

// LogValue logs the event as attempt, error, delay and elapsed.
func (e Event) LogValue() slog.Value {
	return slog.GroupValue(
		slog.Int("attempt", e.Attempt),
		slog.String("error", fmt.Sprint(e.Err)),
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
		slog.String("last", fmt.Sprint(e.Last)),
	)
}
