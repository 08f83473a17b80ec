package operators_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rebound-go/rebound/observable"
	op "github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

func ExampleNamed() {
	sub := op.Named(op.Skip(op.Named(observable.Empty[int](), "read"), 1), "parsed").Subscribe(context.Background(), func(int) {})
	<-sub.Done()
	fmt.Print(sub.Describe())
	// Output:
	// read: 0 values; ended
	// parsed: 0 values; ended
}

func describeAfter(h *testutil.Harness, d time.Duration, src numbers) []string {
	sub := src.Subscribe(h.Context(), func(int) {})
	h.Advance(d)
	return strings.Split(strings.TrimSuffix(sub.Describe(), "\n"), "\n")
}

func TestDescribeShowsTheStageThatIsStuck(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		src := observable.Interval(time.Second)
		for stage := 1; stage <= 8; stage++ {
			src = op.Named(op.MapConcurrent(src, 1, func(ctx context.Context, v int) (int, error) {
				if stage == 6 && v == 2 {
					<-ctx.Done()
				}
				return v, nil
			}), "stage "+strconv.Itoa(stage))
		}
		assert.Equal(t, []string{
			"stage 1: 7 values, the last 53s ago; paused for 53s",
			"stage 2: 6 values, the last 54s ago; paused for 54s",
			"stage 3: 5 values, the last 55s ago; paused for 55s",
			"stage 4: 4 values, the last 56s ago; paused for 56s",
			"stage 5: 3 values, the last 57s ago; paused for 57s",
			"stage 6: 2 values, the last 58s ago; ready for more",
			"stage 7: 2 values, the last 58s ago; ready for more",
			"stage 8: 2 values, the last 58s ago; ready for more",
		}, describeAfter(h, time.Minute, src))
	})
}

func TestDescribeLooksThroughAShare(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		s := op.Share(op.Named(observable.Range(0, 1000), "source"))
		batched := op.Named(op.Flatten(op.Batch(op.Named(s, "into Batch"), 200, 0)), "batched")
		assert.Equal(t, []string{
			"source: 128 values, the last 1s ago; paused for 1s",
			"plain: 64 values, the last 1s ago; paused for 1s",
			"into Batch: 128 values, the last 1s ago; ready for more",
			"batched: 0 values; ready for more",
		}, describeAfter(h, time.Second, op.Zip(op.Named(s, "plain"), batched, add)))
	})
}

func TestDescribeWorksWhileACallbackBlocksTheQueue(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		stuck := op.Tap(op.Named(observable.Just(1), "in\nput"), func(int) { <-h.Context().Done() })
		assert.Equal(t, []string{
			`"in\nput": 1 value, 1s ago; paused for 1s, until a callback after it returns`,
			"output: 0 values; ready for more",
		}, describeAfter(h, time.Second, op.Named(stuck, "output")))
	})
}

func TestNamesOfInnerStreamsAreSummedAndBounded(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		each := func(name func(int) string) numbers {
			return op.Named(op.ConcatMap(op.Named(observable.Range(0, 1000), "outer"), func(v int) numbers {
				return op.Named(observable.Just(v), name(v))
			}), "all")
		}
		assert.Equal(t, []string{
			"outer: 1000 values, the last 0s ago; ended",
			"inner: 1000 values, the last 0s ago; ended",
			"all: 1000 values, the last 0s ago; ended",
		}, describeAfter(h, 0, each(func(int) string { return "inner" })))
		assert.Len(t, describeAfter(h, 0, each(strconv.Itoa)), 65)
	})
}

func TestTimeoutsUseTheNames(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		silent := op.Named(observable.Never[int](), "feed")
		_, err := op.Named(op.Timeout(silent, time.Second), "store").ToSlice(h.Context())
		assert.EqualError(t, err, `operators: timeout: no value within 1s before "store" [feed: 0 values; ready for more]`)
		_, err = retry.Stream(silent, retry.Policy{}.WithAttemptTimeout(time.Second)).ToSlice(h.Context())
		assert.ErrorContains(t, err, "no value within 1s [feed: 0 values; ready for more]")
	})
}

func TestDescribeShowsAWaitForAGoroutine(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		unblock := make(chan struct{})
		deaf := observable.Create(func(context.Context, func(int) error) error { <-unblock; return nil })
		connection := observable.Using(func(context.Context) (int, error) { return 0, nil }, func(int) numbers { return deaf }, func(int) {})
		var subs []*observable.Subscription
		for _, src := range []numbers{connection, deaf} {
			retried := retry.Stream(op.Timeout(op.Named(src, "feed"), 5*time.Second), retry.Forever())
			subs = append(subs, op.Named(retried, "retried").Subscribe(h.Context(), func(int) {}))
		}
		h.Advance(time.Minute)
		for _, sub := range subs {
			assert.Equal(t, "feed: 0 values; waits for a goroutine that was told to stop 55s ago\n"+
				"retried: 0 values; waits for a goroutine that was told to stop 55s ago\n", sub.Describe())
		}
		close(unblock)
		h.Advance(time.Minute)
		for _, sub := range subs {
			assert.Equal(t, "feed: 0 values; ended\nretried: 0 values; ended\n", sub.Describe())
		}
	})
}
