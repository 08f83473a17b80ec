package consumer

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/internal/monitor"
)

// Report says that one of an adapter's activities, such as "fetch" or "commit",
// cannot reach the broker, or with a nil error that it can again. The broker counts
// as away while any activity fails. That shows in the Monitor, and the policy's
// logger hears once that it went away, and once that it is back.
//
// ctx must come from one that the consumer gave to the adapter, to DeadLetter or to
// Park. With any other, Report does nothing. It is cheap to call after every request.
func Report(ctx context.Context, activity string, err error) {
	if t := monitor.TroublesOf(ctx); t != nil {
		t.Report(activity, err)
	}
}

// ReportLoss logs, as an error, that messages are gone without having been finished, as
// when a log's retention has removed them. err says which. The line goes to the policy's
// logger, or else to [slog.Default]. ctx is as for [Report].
func ReportLoss(ctx context.Context, err error) {
	logger := slog.Default()
	if t := monitor.TroublesOf(ctx); t != nil {
		logger = cmp.Or(t.Logger, logger)
	}
	logger.ErrorContext(ctx, "messages are lost", slog.String("error", retry.ErrorText(err)))
}
