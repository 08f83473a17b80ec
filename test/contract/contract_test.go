package contract

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/rebound-go/rebound/internal/audit"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/testutil"
)

var errFlaky = errors.New("flaky")

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler)) // The simulation plans many panics.
	m.Run()
}

func sleep(ctx context.Context, d time.Duration) { sched.Sleep(ctx, sched.From(ctx), d) }

func TestContract(t *testing.T) {
	for _, e := range catalogue {
		t.Run(e.name, func(t *testing.T) {
			audit.Known(t, testutil.Run, e.claims(), func(with audit.Tools, src audit.Stream) audit.Stream {
				other := func() stream { return stream(with.Other()) }
				return audit.Stream(e.apply(kit{tick: with.Tick, callback: with.Callback, block: with.Block, other: other, dropped: with.Dropped}, stream(src)))
			})
		})
	}
}

func (e entry) claims() audit.Claims {
	return audit.Claims{Holds: e.holds, Timed: e.timed, Shields: e.shields, Retries: e.retries}
}

// audited applies e to a source, and checks what the entry claims about it.
func audited(t *testing.T, e entry, k kit, a *audit.Activity, source plan) stream {
	below := func(a *audit.Activity) audit.Stream { return audit.Stream(source(a)) }
	return stream(audit.Audited(named{t, e.name}, a, e.claims(), below, func(src audit.Stream, dropped func()) audit.Stream {
		k := k
		k.dropped = dropped
		return audit.Stream(e.apply(k, stream(src)))
	}))
}

// named says which stage of a pipeline a breach is about.
type named struct {
	t    *testing.T
	name string
}

func (n named) Errorf(format string, args ...any) {
	n.t.Errorf("%s: %s", n.name, fmt.Sprintf(format, args...))
}
