package docs_test

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer/consumertest"
	"github.com/rebound-go/rebound/retry/flow"
	"github.com/rebound-go/rebound/testutil"
)

// brokersOf returns what makes a broker of each kind.
func brokersOf[T any]() map[string]func() *consumertest.Broker[T] {
	return map[string]func() *consumertest.Broker[T]{
		"queue": func() *consumertest.Broker[T] { return consumertest.NewQueue[T](consumertest.QueueOptions{}) },
		"log":   func() *consumertest.Broker[T] { return consumertest.NewLog[T](consumertest.LogOptions{Partitions: 3}) },
	}
}

func valuesOf[T any](broker *consumertest.Broker[T], opts flow.Options[consumertest.Message[T]]) flow.Flow[T] {
	return flow.Map(flow.From(broker.Source(), opts), func(m consumertest.Message[T]) T { return m.Value })
}

// runAndStop gives a flow a minute, and then closes its Stop.
func runAndStop(t *testing.T, h *testutil.Harness, stop chan struct{}, run func(context.Context) error) {
	ended := make(chan error, 1)
	go func() { ended <- run(h.Context()) }()
	h.Advance(time.Minute)
	close(stop)
	require.NoError(t, <-ended)
}

func TestFlowAsDocumented(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		type Message = consumertest.Message[string]
		broker := brokersOf[string]()["queue"]()
		broker.Publish("", `{"ID": "1"}`, "no order")
		decode := func(m Message) (o Order, _ error) { err := json.Unmarshal([]byte(m.Value), &o); return o, err }
		enrich := func(_ context.Context, o Order) (Order, error) { o.Customer = "Ada"; return o, nil }
		split := func(o Order) []Row { return []Row{Row(o.ID), Row(o.Customer)} }
		var stored [][]Row
		store := func(ctx context.Context, batch []Row) error { stored = append(stored, batch); return ctx.Err() }
		source, shutdown, enrichPolicy, storePolicy := broker.Source(), make(chan struct{}), retry.Policy{}, retry.Policy{}

		runAndStop(t, h, shutdown, func(ctx context.Context) error {
			messages := flow.From(source, flow.Options[Message]{DeadLetter: broker.DeadLetter, Stop: shutdown})
			orders := flow.TryMap(messages, decode)
			enriched := flow.Each(orders, enrichPolicy, flow.Stage[Order]{Workers: 8}, enrich)
			rows := flow.FlatMap(enriched, split)
			return flow.EachBatch(rows, storePolicy, flow.Stage[Row]{}, 500, time.Second, store).Run(ctx)
		})
		assert.Equal(t, [][]Row{{"1", "Ada"}}, stored)
		require.Len(t, broker.DeadLetters(), 1)
		assert.ErrorContains(t, broker.DeadLetters()[0].Err, "stage 1 (TryMap):")
		assert.Empty(t, broker.Unfinished())
	})
}

func TestOnlyEachKeysLatestUpdateIsStored(t *testing.T) {
	type Update struct {
		Product string
		Price   int
	}
	for kind, open := range brokersOf[Update]() {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			broker, policy, stop := open(), retry.Policy{}, make(chan struct{})
			for price := range 100 {
				broker.Publish("tea", Update{"tea", price})
				broker.Publish("jam", Update{"jam", 2 * price})
			}
			var stored []Update
			upsert := func(ctx context.Context, batch []Update) error { stored = append(stored, batch...); return ctx.Err() }
			updates := valuesOf(broker, flow.Options[consumertest.Message[Update]]{Stop: stop})

			runAndStop(t, h, stop, func(ctx context.Context) error {
				groups := flow.Gather(updates, func(u Update) string { return u.Product }, 1000, time.Second)
				latest := flow.Map(groups, func(group []Update) Update { return group[len(group)-1] })
				return flow.EachBatch(latest, policy, flow.Stage[Update]{}, 500, time.Second, upsert).Run(ctx)
			})
			assert.ElementsMatch(t, []Update{{"tea", 99}, {"jam", 198}}, stored, kind)
			assert.Empty(t, broker.Unfinished(), kind)
		})
	}
}
