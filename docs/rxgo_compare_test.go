package docs_test

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/reactivex/rxgo/v2"
	"github.com/stretchr/testify/assert"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/testutil"
)

const milli = time.Millisecond

type (
	theirs = rxgo.Observable
	ints   = observable.Observable[int]
	script = []testutil.Event[int]

	stream[T any] = observable.Observable[T]
)

// scripts are the sources on which each row of the table is run.
var scripts = map[string]script{
	"empty":   {testutil.Complete[int](10 * milli)},
	"failing": {testutil.Next(10*milli, 1), testutil.Next(21*milli, 2), testutil.Error[int](37*milli, io.EOF)},
	"values": {
		testutil.Next(10*milli, 1), testutil.Next(21*milli, 2), testutil.Next(37*milli, 2),
		testutil.Next(93*milli, 4), testutil.Next(104*milli, 3), testutil.Complete[int](116 * milli),
	},
}

// row is an entry of the table, as code for both libraries.
type row struct {
	rxgo    func(theirs) rxgo.Iterable
	rebound func(ints) observable.Observable[string]
	differs map[string][2]string // by script: what RxGo gives, and what Rebound gives
}

func rowOf[I rxgo.Iterable, R any](rx func(theirs) I, rebound func(ints) observable.Observable[R]) row {
	return row{
		rxgo:    func(s theirs) rxgo.Iterable { return rx(s) },
		rebound: func(s ints) observable.Observable[string] { return printed(rebound(s)) },
		differs: map[string][2]string{},
	}
}

// callOf is rowOf for methods that block and return a result.
func callOf[A, B any](rx func(theirs) (A, error), rebound func(context.Context, ints) (B, error)) row {
	return rowOf(func(s theirs) theirs {
		return rxgo.Start([]rxgo.Supplier{func(context.Context) rxgo.Item {
			v, err := rx(s)
			return rxgo.Item{V: v, E: err}
		}})
	}, func(s ints) observable.Observable[B] {
		return observable.FromFunc(func(ctx context.Context) (B, error) { return rebound(ctx, s) })
	})
}

// but notes a difference that the page states. A trace has each event and its
// time in milliseconds, as in "7@10 |@20".
func (r row) but(script, rxgoTrace, reboundTrace string) row {
	r.differs[script] = [2]string{rxgoTrace, reboundTrace}
	return r
}

func TestTableAgreesWithRxGo(t *testing.T) {
	for names, r := range table() {
		for name, events := range scripts {
			t.Run(names+"/"+name, func(t *testing.T) {
				got := [2]string{traceRxGo(t, r, events), traceRebound(t, r, events)}
				want, differs := r.differs[name]
				if !differs {
					want = [2]string{got[0], got[0]}
				}
				assert.Equal(t, want, got)
			})
		}
	}
}

// watched is how long a stream is traced, unless it ends first.
const watched = 450 * milli

func traceRebound(t *testing.T, r row, events script) (text string) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		recorder := testutil.Record(h, r.rebound(testutil.Cold(h, events...).Observable()))
		h.Advance(watched)
		text = trace(recorder.Events())
	})
	return text
}

func traceRxGo(t *testing.T, r row, events script) (text string) {
	// Many of RxGo's operators leave goroutines behind, which synctest reports by a panic.
	defer func() {
		if value := recover(); value != nil {
			assert.Contains(t, fmt.Sprint(value), "blocked goroutines remain")
		}
	}()
	synctest.Test(t, func(*testing.T) {
		start, limit := time.Now(), time.After(watched)
		var seen []testutil.Event[string]
		defer func() { text = trace(seen) }()
		for items := r.rxgo(play(events)).Observe(); len(seen) == 0 || !seen[len(seen)-1].Done; {
			select {
			case item, open := <-items:
				seen = append(seen, testutil.Event[string]{At: time.Since(start), Value: fmt.Sprint(item.V), Err: item.E, Done: !open || item.Error()})
			case <-limit:
				return
			}
		}
	})
	return text
}

func play(events script) theirs {
	return rxgo.Defer([]rxgo.Producer{func(ctx context.Context, next chan<- rxgo.Item) {
		start := time.Now()
		for _, e := range events {
			time.Sleep(e.At - time.Since(start))
			if e.Err != nil {
				rxgo.Error(e.Err).SendContext(ctx, next)
			} else if !e.Done {
				rxgo.Of(e.Value).SendContext(ctx, next)
			}
		}
	}})
}

func trace(events []testutil.Event[string]) string {
	var words []string
	for _, e := range events {
		if e.Err != nil {
			e.Value = "#"
		} else if e.Done {
			e.Value = "|"
		}
		words = append(words, fmt.Sprint(e.Value, "@", e.At.Milliseconds()))
	}
	return strings.Join(words, " ")
}
