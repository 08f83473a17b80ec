//go:build go1.27

package main

import (
	"context"
	"time"

	"github.com/rebound-go/rebound"
)

func run(ctx context.Context) error {
	return rebound.From(feed).Timeout(time.Minute).Retry(policy).TryMap(decode).Filter(valid).Distinct(10_000, id).Map(toRow).
		Batch(100, time.Second).Each(policy, opts, store).ForEach(ctx, report)
}
