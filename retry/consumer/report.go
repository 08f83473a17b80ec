package consumer

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rebound-go/rebound/retry"
)

// Report says that one of an adapter's activities, such as "fetch" or "commit",
// cannot reach the broker, or with a nil error that it can again. The broker counts
// as away while any activity fails. That shows in the Monitor, and the policy's
// logger hears once that it went away, and once that it is back.
//
// ctx must come from one that the consumer gave to the adapter, to DeadLetter or to
// Park. With any other, Report does nothing. It is cheap to call after every request.
func Report(ctx context.Context, activity string, err error) {
	if t, ok := ctx.Value(troublesKey{}).(*troubles); ok {
		t.report(activity, err)
	}
}

// ReportLoss logs, as an error, that messages are gone without having been finished, as
// when a log's retention has removed them. err says which. The line goes to the policy's
// logger, or else to [slog.Default]. ctx is as for [Report].
func ReportLoss(ctx context.Context, err error) {
	logger := slog.Default()
	if t, ok := ctx.Value(troublesKey{}).(*troubles); ok {
		logger = cmp.Or(t.logger, logger)
	}
	logger.ErrorContext(ctx, "messages are lost", slog.String("error", retry.ErrorText(err)))
}

type troublesKey struct{}

// troubles are the activities that fail just now. It is safe for concurrent use.
type troubles struct {
	changed func()
	logger  *slog.Logger // the policy's, or nil
	failing atomic.Bool

	mu   sync.Mutex
	list []trouble // the oldest first
}

type trouble struct {
	activity string
	err      error
}

func (t *troubles) in(ctx context.Context) context.Context {
	return context.WithValue(ctx, troublesKey{}, t)
}

func (t *troubles) report(activity string, err error) {
	if err == nil && !t.failing.Load() {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch i := slices.IndexFunc(t.list, func(old trouble) bool { return old.activity == activity }); {
	case i < 0 && err == nil:
		return
	case i < 0:
		t.list = append(t.list, trouble{activity, err})
	case err == nil:
		t.list = slices.Delete(t.list, i, i+1)
	default:
		t.list[i].err = err
	}
	t.failing.Store(len(t.list) > 0)
	t.changed()
}

// oldest returns the last error of the activity that has failed for longest, or nil.
func (t *troubles) oldest() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.list) == 0 {
		return nil
	}
	return t.list[0].err
}
