package retry_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
)

func flakyCall(ctx context.Context) (string, error) {
	if retry.AttemptFrom(ctx).Number < 3 {
		return "", io.ErrUnexpectedEOF
	}
	return "answer", nil
}

func ExampleDo() {
	policy := retry.MaxRetries(1).WithBackoff(backoff.Constant(0))
	_, err := retry.Do(context.Background(), policy, flakyCall)
	fmt.Println(err)
	fmt.Println(errors.Is(err, retry.ErrExhausted), errors.Is(err, io.ErrUnexpectedEOF))
	// Output:
	// retries exhausted after 2 attempts: unexpected EOF
	// true true
}

func ExampleAsync() {
	policy := retry.MaxRetries(2).WithBackoff(backoff.Constant(0))
	future := retry.Async(context.Background(), policy, flakyCall)
	fmt.Println(future.Wait(context.Background()))
	// Output: answer <nil>
}

func ExampleStream() {
	policy := retry.Forever().WithBackoff(backoff.Constant(0)).
		OnRetry(func(_ context.Context, e retry.Event) { fmt.Println("attempt", e.Attempt, "failed:", e.Err) })
	fmt.Println(retry.Stream(observable.FromFunc(flakyCall), policy).ToSlice(context.Background()))
	// Output:
	// attempt 1 failed: unexpected EOF
	// attempt 2 failed: unexpected EOF
	// [answer] <nil>
}

func ExampleResume() {
	// Each connection breaks after two values.
	feed := retry.Resume(retry.Forever().WithBackoff(backoff.Constant(0)), func(last int, _ bool) observable.Observable[int] {
		return operators.Concat(observable.Range(last+1, 2), observable.Fail[int](io.ErrUnexpectedEOF))
	})
	fmt.Println(operators.Take(feed, 5).ToSlice(context.Background()))
	// Output: [1 2 3 4 5] <nil>
}

func ExampleEach() {
	parse := func(_ context.Context, text string) (int, error) {
		n, err := strconv.Atoi(text)
		return n, retry.Permanent(err)
	}
	results := retry.Each(observable.Just("1", "two", "3"), retry.MaxRetries(3), retry.EachOptions[string]{}, parse)
	for r, err := range results.All(context.Background()) {
		fmt.Println(r.Input, r.Value, r.Err != nil, err)
	}
	// Output:
	// 1 1 false <nil>
	// two 0 true <nil>
	// 3 3 false <nil>
}

func ExampleBudget() {
	budget := retry.NewBudget(retry.BudgetOptions{Burst: 1, PerSecond: 0.001})
	_, err := retry.Do(context.Background(), retry.Forever().WithBackoff(backoff.Constant(0)).WithBudget(budget), flakyCall)
	fmt.Println(err)
	// Output: retry budget is empty after 2 attempts: unexpected EOF
}
