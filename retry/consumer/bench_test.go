package consumer_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/flow"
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
	log := func(b *testing.B) consumer.Source[*record] {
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
		return l.source()
	}
	b.Run("Log", func(b *testing.B) { run(b, consumer.Consume(log(b), hourly, recordOptions{}, handle)) })

	// With a key of the user's, a flow of one stage does the same work as Consume.
	keys, turn := numbers(256), 0
	key := func(*record) string { turn++; return keys[turn%len(keys)] }
	until := func(b *testing.B, cancel func()) func(context.Context, *record) (int, error) {
		b.ReportAllocs()
		var handled atomic.Int64
		return func(context.Context, *record) (int, error) {
			if handled.Add(1) == int64(b.N) {
				cancel()
			}
			return 0, nil
		}
	}
	b.Run("Keyed", func(b *testing.B) {
		ctx, cancel := context.WithCancel(b.Context())
		results := consumer.Consume(log(b), hourly, recordOptions{Workers: 8, Key: key}, until(b, cancel))
		require.ErrorIs(b, end(results.Subscribe(ctx, func(retry.Result[*record, int]) {})), context.Canceled)
	})
	b.Run("Flow", func(b *testing.B) {
		ctx, cancel := context.WithCancel(b.Context())
		records := flow.From(log(b), flow.Options[*record]{Key: key})
		require.ErrorIs(b, flow.Each(records, hourly, flow.Stage[*record]{Workers: 8}, until(b, cancel)).Run(ctx), context.Canceled)
	})
}
