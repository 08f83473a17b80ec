package kafkaretry_test

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/flow"
	"github.com/rebound-go/rebound/retry/kafkaretry"
	"github.com/rebound-go/rebound/test/brokertest"
)

type flowOptions = flow.Options[*kgo.Record]

func TestFlowsKeyIsTheRecordsOwn(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	for n, key := range []string{"a", "b", "a", "", "", "b"} {
		c.send(&kgo.Record{Topic: c.in, Key: []byte(key), Value: []byte(strconv.Itoa(n))})
	}
	var j journal
	first := flow.Each(kafkaretry.Flow(c.options(), flowOptions{}), hourly, flow.Stage[*kgo.Record]{}, func(_ context.Context, r *kgo.Record) (*kgo.Record, error) {
		return r, nil
	})
	leave := runFlow(t, flow.Each(first, hourly, flow.Stage[*kgo.Record]{}, j.except(func(r *kgo.Record) bool {
		return number(r) == 1 || number(r) == 3
	})))
	brokertest.Await(t, "the records that are not behind a failure", func() bool { return j.Distinct() >= 3 })
	c.awaitCommit(0, 1)
	leave()
	assert.ElementsMatch(t, []int{0, 2, 4}, j.All(), "5 waits for 1, and 4 does not wait for 3")
	assert.EqualValues(t, 1, c.committed(0), "1 has passed only the first stage")
}

func TestFlowParksInItsFirstStageAndDeadLettersFromItsLast(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.produce(0, 20)
	parking, p := c.parking(), every(100*time.Millisecond, 1)
	records := kafkaretry.Flow(c.options(), flowOptions{Parking: parking.Parking, ParkAfter: parking.ParkAfter, DeadLetter: parking.DeadLetter, Monitor: parking.Monitor})
	var asked, stored journal
	rows := flow.FlatMap(flow.Each(records, p, flow.Stage[*kgo.Record]{}, asked.flaky), func(n int) []int { return []int{n, 100 + n} })
	runFlow(t, flow.Each(rows, p, flow.Stage[int]{Workers: 4}, func(_ context.Context, row int) (int, error) {
		if slices.Contains([]int{7, 107, 110}, row) {
			return 0, retry.Permanent(errFlaky)
		}
		stored.Note(row)
		return row, nil
	}))
	c.awaitAll(&asked)
	c.poll("the last row and letter", func() bool { return stored.Distinct() == 37 && parking.Monitor.Snapshot().GaveUp == 2 })

	assert.ElementsMatch(t, []int{0, 7, 14}, numbers(c.read(c.tier("1s"))))
	letters := c.read(c.dead)
	assert.ElementsMatch(t, []int{7, 10}, numbers(letters), "one letter for a record, even if both its rows fail")
	for _, letter := range letters {
		read, err := kafkaretry.ReadDeadLetter(letter)
		require.NoError(t, err)
		assert.Equal(t, []string{c.in, string(letter.Value)}, []string{read.Origin.Address, read.Origin.Offset})
		assert.Regexp(t, `^stage 3 \(Each\): .*flaky`, read.Error)
	}
}

// runFlow runs a flow until the test ends, or leave is called. It must not end before that.
func runFlow[T any](t *testing.T, f flow.Flow[T]) (leave func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var member sync.WaitGroup
	member.Go(func() { assert.ErrorIs(t, f.Run(ctx), context.Canceled) })
	t.Cleanup(member.Wait)
	return func() { cancel(); member.Wait() }
}
