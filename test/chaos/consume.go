package chaos

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"time"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
)

// ConsumeBatch is a broker's ConsumeBatch, with its first argument filled in.
type ConsumeBatch[M any] func(p retry.Policy, opts retry.EachOptions[M], size int, maxWait time.Duration,
	handle func(context.Context, []M) error) observable.Observable[retry.Result[M, struct{}]]

// Consume is a member's work: it sends batches to the service, with a breaker, until
// the member is stopped. The broker's side sets Parking and DeadLetter in opts.
func Consume[M any](ctx context.Context, m *Member, consume ConsumeBatch[M], opts retry.EachOptions[M], payload func(M) []byte) error {
	breaker := retry.NewBreaker(retry.BreakerOptions{
		IsOutage: func(err error) bool { return errors.Is(err, errDown) },
		Cooldown: backoff.Exponential(100*time.Millisecond, time.Second),
	})
	// The first wait is in the process, and the later ones are parked.
	p := retry.MaxRetries(4).WithBackoff(backoff.Exponential(100*time.Millisecond, time.Second)).WithBreaker(breaker).WithLogger(slog.Default())
	opts.Workers, opts.MaxPending, opts.ParkAfter, opts.Stop = 4, 256, 200*time.Millisecond, m.Stop

	results := consume(p, opts, 10, 20*time.Millisecond, func(ctx context.Context, batch []M) error {
		rows := make([]row, len(batch))
		for i, message := range batch {
			n, err := strconv.Atoi(string(payload(message)))
			if err != nil {
				return err
			}
			due := opts.Parking.Progress(message).Due
			rows[i] = row{Number: n, Parked: !due.IsZero(), Early: time.Now().Before(due)}
		}
		failed, err := m.call(ctx, rows)
		if len(failed) == 0 {
			return err
		}
		named := retry.BatchError{}
		for _, i := range failed {
			named[i] = errRefused
		}
		return named
	})
	return results.ForEach(ctx, func(retry.Result[M, struct{}]) error { return nil })
}
