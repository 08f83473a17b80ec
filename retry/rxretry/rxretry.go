// Package rxretry is the retry operator for RxGo's own observables.
package rxretry

import (
	"context"

	"github.com/reactivex/rxgo/v2"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/observable/rxbridge"
	"github.com/rebound-go/rebound/retry"
)

// Retry returns an observable that builds and observes a chain, and does so
// again, as p says, when the chain sends an error. It is [retry.Stream] between
// [rxbridge.From] and [rxbridge.To], whose comments say why it takes a factory
// and how it stops.
func Retry(ctx context.Context, p retry.Policy, build func(context.Context) rxgo.Observable) rxgo.Observable {
	check.NotNil("rxretry.Retry", "ctx", ctx != nil)
	check.NotNil("rxretry.Retry", "build", build != nil)
	return rxbridge.To(ctx, retry.Stream(rxbridge.From[any](build), p))
}
