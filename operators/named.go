package operators

import (
	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/observable"
)

// Named passes src on, and gives this place in the pipeline a name. A stream has no
// goroutine, so a stalled one does not show in a goroutine dump; instead,
// [observable.Subscription.Describe] says what is happening at each name. A timeout's
// error and the test harness's report of a stall use the names too.
func Named[T any](src observable.Observable[T], name string) observable.Observable[T] {
	check.That(name != "", "operators.Named", "name is empty")
	return observable.Observable[T](engine.Named(source("operators.Named", "src", src), name))
}
