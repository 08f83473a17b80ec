package rxretry_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/reactivex/rxgo/v2"
	"github.com/stretchr/testify/assert"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/observable/rxbridge"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/rxretry"
	"github.com/rebound-go/rebound/testutil"
)

var (
	errFlaky = errors.New("flaky")
	twice    = retry.MaxRetries(2).WithBackoff(backoff.Constant(time.Second))
)

func ExampleRetry() {
	policy := retry.MaxRetries(3).WithBackoff(backoff.Constant(0))
	chain := rxretry.Retry(context.Background(), policy, func(ctx context.Context) rxgo.Observable {
		if retry.AttemptFrom(ctx).Number == 1 {
			return rxgo.Thrown(errFlaky)
		}
		return rxgo.Just(1, 2, 3)()
	})
	fmt.Println(chain.Skip(1).ToSlice(0))
	// Output: [2 3] <nil>
}

type chain = rxgo.Observable

func failing(ctx context.Context, next chan<- rxgo.Item) { rxgo.Error(errFlaky).SendContext(ctx, next) }

func deferred() chain { return rxgo.Defer([]rxgo.Producer{failing}) }

func thenFail(c chain, in rxgo.Option) chain { return rxgo.Concat([]chain{c, deferred()}, in) }

func refuse(context.Context, any) (any, error) { return nil, errFlaky }

func same(_ context.Context, v any) (any, error) { return v, nil }

// Each of these fails. A second Observe of the first kind starts afresh, of the
// second looks like success, and of the third kills the process.
var chains = map[string]func(in rxgo.Option) chain{
	"Defer": func(rxgo.Option) chain { return deferred() },
	"Just":  func(rxgo.Option) chain { return rxgo.Just(1, errFlaky)() },
	"Range": func(rxgo.Option) chain { return rxgo.Range(0, 9).Filter(func(any) bool { return true }).Map(refuse) },
	"Take":  func(rxgo.Option) chain { return deferred().Take(3) },
	"Scan": func(rxgo.Option) chain {
		return deferred().Scan(func(_ context.Context, _, v any) (any, error) { return v, nil })
	},

	"Create":      func(in rxgo.Option) chain { return rxgo.Create([]rxgo.Producer{failing}, in) },
	"Create, Map": func(in rxgo.Option) chain { return rxgo.Create([]rxgo.Producer{failing}, in).Map(same) },
	"Start": func(in rxgo.Option) chain {
		return rxgo.Start([]rxgo.Supplier{func(context.Context) rxgo.Item { return rxgo.Error(errFlaky) }}, in)
	},
	"Merge":  func(in rxgo.Option) chain { return rxgo.Merge([]chain{deferred(), rxgo.Empty()}, in) },
	"Concat": func(in rxgo.Option) chain { return thenFail(rxgo.Just(1)(), in) },
	"Amb":    func(in rxgo.Option) chain { return rxgo.Amb([]chain{deferred()}, in) },
	"CombineLatest": func(in rxgo.Option) chain {
		return rxgo.CombineLatest(func(...any) any { return 0 }, []chain{deferred()}, in)
	},
	"Thrown":    func(rxgo.Option) chain { return rxgo.Thrown(errFlaky) },
	"Timer":     func(in rxgo.Option) chain { return thenFail(rxgo.Timer(rxgo.WithDuration(time.Second), in), in) },
	"StartWith": func(in rxgo.Option) chain { return deferred().StartWith(rxgo.Just(1)(), in) },
	"Retry":     func(in rxgo.Option) chain { return deferred().Retry(1, func(error) bool { return true }, in) },

	"FlatMap": func(in rxgo.Option) chain {
		return rxgo.Just(1)().FlatMap(func(rxgo.Item) chain { return deferred() }, in)
	},
	"Debounce":       func(in rxgo.Option) chain { return deferred().Debounce(rxgo.WithDuration(time.Second), in) },
	"BufferWithTime": func(in rxgo.Option) chain { return deferred().BufferWithTime(rxgo.WithDuration(time.Second), in) },
	"WindowWithTime": func(in rxgo.Option) chain {
		return deferred().WindowWithTime(rxgo.WithDuration(time.Second), in).FlatMap(func(i rxgo.Item) chain { return i.V.(chain) }, in)
	},
	"Count": func(in rxgo.Option) chain { return rxgo.FromChannel(rxgo.Just(1)().Count(in).Observe()).Map(refuse) },
}

func lastError(c chain) (err error) {
	for item := range c.Observe() {
		err = item.E
	}
	return err
}

func TestEveryKindOfChainIsRetried(t *testing.T) {
	for name, build := range chains {
		t.Run(name, func(t *testing.T) {
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
				built := 0
				err := lastError(rxretry.Retry(h.Context(), twice, func(ctx context.Context) chain {
					built++
					return build(rxgo.WithContext(ctx))
				}))
				assert.ErrorIs(t, err, retry.ErrExhausted)
				assert.ErrorIs(t, err, errFlaky)
				assert.Equal(t, 3, built)
			})
		})
	}
}

func TestReusedChainIsAnErrorThatNothingRetries(t *testing.T) {
	for name, build := range chains {
		t.Run(name, func(t *testing.T) {
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
				once, outerAttempts := build(rxgo.WithContext(h.Context())), 0
				err := retry.Run(h.Context(), twice, func(ctx context.Context) error {
					outerAttempts++
					return lastError(rxretry.Retry(ctx, retry.Forever(), func(context.Context) chain { return once }))
				})
				assert.ErrorIs(t, err, rxbridge.ErrReused)
				assert.ErrorIs(t, err, errFlaky)
				assert.Equal(t, 1, outerAttempts)
			})
		})
	}
}

func TestCancellationInAWaitIsTheLastItem(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		ctx, cancel := context.WithCancel(h.Context())
		time.AfterFunc(time.Second/2, cancel)
		err := lastError(rxretry.Retry(ctx, twice, func(context.Context) chain { return deferred() }).Map(same))
		assert.ErrorIs(t, err, context.Canceled)
		assert.ErrorIs(t, err, errFlaky)
	})
}
