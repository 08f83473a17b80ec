package docs_test

import (
	"testing"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/testutil"
)

func everyOther[T any](src observable.Observable[T]) observable.Observable[T] {
	return observable.Observable[T](engine.New(func(s *engine.Scope, out engine.Sink[T]) {
		keep := false // one for each subscription, and no lock
		engine.Source[T](src).Into(s, engine.Sink[T]{End: out.End, Next: func(v T) {
			if keep = !keep; keep {
				out.Next(v)
			}
		}})
	}))
}

func TestEveryOther(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		testutil.Record(h, everyOther(testutil.Marbles(h, "abc|").Observable())).Expect("a-c|")
	})
}
