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
	"github.com/rebound-go/rebound/retry/flow"
)

// What the two kinds of member have in common.
const (
	workers, maxPending  = 4, 256
	batchSize, batchWait = 10, 20 * time.Millisecond
	parkAfter            = 200 * time.Millisecond
)

// Broker is a broker's side of a member.
type Broker[M any] struct {
	// ConsumeBatch and Flow are the broker's own, with their first argument filled in.
	ConsumeBatch func(p retry.Policy, opts retry.EachOptions[M], size int, maxWait time.Duration,
		handle func(context.Context, []M) error) observable.Observable[retry.Result[M, struct{}]]
	Flow func(flow.Options[M]) flow.Flow[M]

	Key        func(M) string // nil for the broker's default
	Parking    retry.Parking[M]
	DeadLetter func(context.Context, M, error) error
	Payload    func(M) []byte
}

// Consume is a member's work: it has the service store each message's rows, until the
// member is stopped.
func Consume[M any](ctx context.Context, m *Member, b Broker[M]) error {
	if m.isFlow {
		return b.runFlow(ctx, m)
	}
	return b.consumeBatches(ctx, m)
}

// consumeBatches sends whole messages, so that a message's rows are stored together.
func (b Broker[M]) consumeBatches(ctx context.Context, m *Member) error {
	opts := retry.EachOptions[M]{
		Workers: workers, MaxPending: maxPending, Stop: m.Stop,
		Key: b.Key, Parking: b.Parking, ParkAfter: parkAfter, DeadLetter: b.logAndStoreLetter,
	}
	results := b.ConsumeBatch(newPolicy(), opts, batchSize, batchWait, func(ctx context.Context, batch []M) (err error) {
		items := make([]item, len(batch))
		for i, message := range batch {
			if items[i], err = b.decode(message); err != nil {
				return err
			}
			items[i].Rows = allRows()
		}
		return m.call(ctx, items)
	})
	return results.ForEach(ctx, func(retry.Result[M, struct{}]) error { return nil })
}

// runFlow asks the service about each message, and then sends each of its rows separately.
// So a fault can come between the rows of one message.
func (b Broker[M]) runFlow(ctx context.Context, m *Member) error {
	messages := b.Flow(flow.Options[M]{
		MaxPending: maxPending, Stop: m.Stop,
		Key: b.Key, Parking: b.Parking, ParkAfter: parkAfter, DeadLetter: b.logAndStoreLetter,
	})
	asked := flow.Each(flow.TryMap(messages, b.decode), newPolicy(), flow.Stage[item]{Workers: workers},
		func(ctx context.Context, question item) (int, error) {
			err := m.call(ctx, []item{question})
			if named, ok := errors.AsType[retry.BatchError](err); ok {
				err = named[0]
			}
			return question.Number, err
		})
	rows := flow.FlatMap(asked, func(n int) (items []item) {
		for _, row := range allRows() {
			items = append(items, item{Number: n, Rows: []int{row}})
		}
		return items
	})
	return flow.EachBatch(rows, newPolicy(), flow.Stage[item]{Workers: workers}, batchSize, batchWait, m.call).Run(ctx)
}

// newPolicy returns a policy with a breaker of its own. Its first wait is in the process,
// and the later ones are long enough to be parked.
func newPolicy() retry.Policy {
	waits := backoff.Exponential(100*time.Millisecond, time.Second)
	breaker := retry.NewBreaker(retry.BreakerOptions{IsOutage: func(err error) bool { return errors.Is(err, errDown) }, Cooldown: waits})
	return retry.MaxRetries(4).WithBackoff(waits).WithBreaker(breaker).WithLogger(slog.Default())
}

// decode returns the message as an item with no rows.
func (b Broker[M]) decode(message M) (item, error) {
	n, err := strconv.Atoi(string(b.Payload(message)))
	due := b.Parking.Progress(message).Due
	return item{Number: n, Parked: !due.IsZero(), Early: time.Now().Before(due)}, err
}

// logAndStoreLetter puts the message's number in the log, which otherwise has only its position.
func (b Broker[M]) logAndStoreLetter(ctx context.Context, message M, failure error) error {
	slog.Info("dead letter", "number", string(b.Payload(message)), "error", failure)
	return b.DeadLetter(ctx, message, failure)
}
