package consumer_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/consumer/consumertest"
)

func ExampleConsume() {
	type Order = consumertest.Message[int]
	broker := consumertest.NewLog[int](consumertest.LogOptions{Partitions: 4})
	broker.Publish("alice", 30, -5, 12)
	charge := func(_ context.Context, o Order) (string, error) {
		if o.Value < 0 {
			return "", retry.Permanent(errors.New("negative amount"))
		}
		return "charged", nil
	}
	ping := func(context.Context) error { return nil }
	source, shutdown := broker.Source(), make(chan struct{})

	policy := retry.MaxRetries(2).WithBreaker(retry.NewBreaker(retry.BreakerOptions{Check: ping}))
	results := consumer.Consume(source, policy, retry.EachOptions[Order]{
		Workers:    8,
		DeadLetter: broker.DeadLetter,
		Stop:       shutdown,
	}, charge)

	err := operators.Take(results, 3).ForEach(context.Background(), func(r retry.Result[Order, string]) error {
		fmt.Printf("%d: %q, %v\n", r.Input.Value, r.Value, r.Err)
		return nil
	})
	fmt.Println(err, len(broker.DeadLetters()), len(broker.Unfinished()))
	// Output:
	// 30: "charged", <nil>
	// -5: "", negative amount
	// 12: "charged", <nil>
	// <nil> 1 0
}
