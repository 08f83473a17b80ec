package consumer_test

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
)

// BenchmarkMessage compares what a message costs in the core, on a log that costs
// nothing, with what it costs in Each alone.
func BenchmarkMessage(b *testing.B) {
	handle := func(context.Context, *record) (int, error) { return 0, nil }
	run := func(b *testing.B, results observable.Observable[retry.Result[*record, int]]) {
		b.ReportAllocs()
		require.NoError(b, end(operators.Take(results, b.N).Subscribe(b.Context(), func(retry.Result[*record, int]) {})))
	}
	one := &record{value: "payload"}

	b.Run("Each", func(b *testing.B) {
		records := operators.Map(observable.Range(0, b.N), func(int) *record { return one })
		run(b, retry.Each(records, hourly, recordOptions{MaxPending: 256, Key: func(*record) string { return "in/0" }}, handle))
	})
	b.Run("Log", func(b *testing.B) {
		l := newScriptedLog(nil)
		l.Run = func(ctx context.Context, m *consumer.Member[*record]) error {
			partitions := []*consumer.Partition[*record]{m.Assign("in/0", func(bool) {}), m.Assign("in/1", func(bool) {})}
			for added := 0; added < b.N; added += 10_000 {
				for _, p := range partitions {
					p.Add(slices.Repeat([]*record{one}, 5000), consumer.Position{})
				}
				m.AwaitRoom(ctx)
			}
			<-ctx.Done()
			return nil
		}
		run(b, consumer.Consume(l.source(), hourly, recordOptions{}, handle))
	})
}
