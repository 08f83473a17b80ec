package main

import (
	"context"
	"time"

	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
)

func run(ctx context.Context) error {
	messages := operators.TryMap(retry.Stream(operators.Timeout(feed, time.Minute), policy), decode)
	rows := operators.Map(operators.Distinct(operators.Filter(messages, valid), 10_000, id), toRow)
	return retry.Each(operators.Batch(rows, 100, time.Second), policy, opts, store).ForEach(ctx, report)
}
