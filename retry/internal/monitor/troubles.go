package monitor

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
)

// Troubles are the activities of an adapter that fail just now. It is safe for concurrent use.
type Troubles struct {
	Changed func()
	Logger  *slog.Logger // the policy's, or nil

	failing atomic.Bool
	mu      sync.Mutex
	list    []trouble // the oldest first
}

type trouble struct {
	activity string
	err      error
}

type troublesKey struct{}

// In returns a context from which TroublesOf gets t.
func (t *Troubles) In(ctx context.Context) context.Context {
	return context.WithValue(ctx, troublesKey{}, t)
}

// TroublesOf returns those in ctx, or nil.
func TroublesOf(ctx context.Context) *Troubles {
	t, _ := ctx.Value(troublesKey{}).(*Troubles)
	return t
}

// Report says how an activity has just gone.
func (t *Troubles) Report(activity string, err error) {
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
	t.Changed()
}

// Oldest returns the last error of the activity that has failed for longest, or nil.
func (t *Troubles) Oldest() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.list) == 0 {
		return nil
	}
	return t.list[0].err
}
