package fault

import (
	"context"
	"time"

	"github.com/rebound-go/rebound/retry/consumer"
)

// Persist repeats step until it is done, or its error is final. The core hears of the others.
func Persist(ctx context.Context, activity string, step func() (done bool, err error)) error {
	defer consumer.Report(ctx, activity, nil)
	var d Doubt
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		done, err := step()
		if done || d.IsFinal(err) {
			return err
		}
		consumer.Report(ctx, activity, err)
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
}
