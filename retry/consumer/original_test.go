package consumer_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/consumer/consumertest"
	"github.com/rebound-go/rebound/testutil"
)

type parcel struct {
	Body   []byte
	Labels map[string][]string
	Extra  any
	Self   *parcel
	Pair   [1]*int
}

func newParcel() *parcel {
	p := &parcel{Body: []byte("body"), Labels: map[string][]string{"a": {"b"}}, Extra: []int{1}, Pair: [1]*int{new(1)}}
	p.Self = p
	return p
}

func TestWhatAHandlerChangesReachesNobodyElse(t *testing.T) {
	type message = consumertest.Message[*parcel]
	for name, b := range map[string]*consumertest.Broker[*parcel]{
		"queue": consumertest.NewQueue[*parcel](consumertest.QueueOptions{}),
		"log":   consumertest.NewLog[*parcel](consumertest.LogOptions{}),
	} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			b.Publish("", newParcel())
			attempts := 0
			results := consumer.Consume(b.Source(), hourly.WithMaxRetries(1), retry.EachOptions[message]{DeadLetter: b.DeadLetter},
				func(_ context.Context, m message) (int, error) {
					attempts++
					assert.Equal(t, newParcel(), m.Value, name)
					p := m.Value.Self
					p.Body[0], p.Labels["a"][0], p.Extra.([]int)[0], *p.Pair[0] = 'B', "B", 2, 2
					return 0, errService
				})
			first, _ := subscribe(h.Context(), results)
			h.Advance(time.Minute)
			first.Cancel()
			subscribe(h.Context(), results)
			h.Advance(2 * time.Hour)
			assert.Equal(t, 3, attempts, name)
			require.Len(t, b.DeadLetters(), 1, name)
			assert.Equal(t, newParcel(), b.DeadLetters()[0].Value, name)
		})
	}
}

func TestBatchHandlerMayMoveItsMessages(t *testing.T) {
	for name, change := range map[string]func([]message){
		"reversed": slices.Reverse[[]message],
		"beyond recognition": func(batch []message) {
			slices.Reverse(batch)
			for i, m := range batch {
				batch[i] = message{Value: m.Value + "!"}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBothKinds(t, func(t *testing.T, h *testutil.Harness, b *broker) {
				b.Publish("", numbers(4)...)
				subscribe(h.Context(), consumer.ConsumeBatch(b.Source(), retry.Policy{}, options{DeadLetter: b.DeadLetter}, 4, time.Second,
					func(_ context.Context, batch []message) error {
						change(batch)
						if i := slices.IndexFunc(batch, func(m message) bool { return m.Value[0] == '1' }); i >= 0 {
							return retry.BatchError{i: errService}
						}
						return nil
					}))
				h.Advance(time.Minute)
				require.Len(t, b.DeadLetters(), 1)
				assert.Equal(t, "1", b.DeadLetters()[0].Value)
				assert.Empty(t, b.Unfinished())
			})
		})
	}
}

func TestEmptyBatchErrorFinishesNothing(t *testing.T) {
	onBothKinds(t, func(t *testing.T, h *testutil.Harness, b *broker) {
		b.Publish("", numbers(100)...)
		results, err := consumer.ConsumeBatch(b.Source(), hourly, options{DeadLetter: b.DeadLetter}, 100, time.Second,
			func(context.Context, []message) error { return retry.BatchError{} }).ToSlice(h.Context())
		assert.ErrorContains(t, err, "empty BatchError")
		assert.Empty(t, results)
		assert.Len(t, b.Unfinished(), 100)
	})
}
