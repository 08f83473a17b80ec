package docs_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer/consumertest"
	"github.com/rebound-go/rebound/retry/flow"
	"github.com/rebound-go/rebound/testutil"
)

var countSeeds = flag.Uint64("count-seeds", 20, "how many seeds the test of counts by event time plays")

type Click struct {
	ID   int
	Page string
	At   time.Time
}

// countStore has a count for each page and minute, and the ids that it has counted.
type countStore struct {
	mu       sync.Mutex
	counted  map[int]bool
	counts   map[string]int
	repeated int
}

func pageAndMinute(page string, at time.Time) string { return fmt.Sprint(page, " ", at.Unix()/60) }

// AddNew counts each group in the cell of its first click, so a mixed group would be miscounted.
func (db *countStore) AddNew(_ context.Context, groups [][]Click) error {
	time.Sleep(200 * time.Millisecond)
	db.mu.Lock()
	defer db.mu.Unlock()
	for _, group := range groups {
		for _, c := range group {
			if db.counted[c.ID] {
				db.repeated++
				continue
			}
			db.counted[c.ID] = true
			db.counts[pageAndMinute(group[0].Page, group[0].At)]++
		}
	}
	return nil
}

func countClicks(ctx context.Context, clicks flow.Flow[Click], policy retry.Policy, db *countStore) error {
	cell := func(c Click) string { return fmt.Sprint(c.Page, "@", c.At.Unix()/60) }
	groups := flow.Gather(clicks, cell, 1000, 5*time.Second)
	return flow.EachBatch(groups, policy, flow.Stage[[]Click]{}, 100, time.Second, db.AddNew).Run(ctx)
}

func TestCountsByEventTimeAreExactThroughLateEventsKillsAndRebalances(t *testing.T) {
	for kind, open := range brokersOf[Click]() {
		repeated := 0
		for seed := range *countSeeds {
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
				repeated += playClicks(t, h, open(), rand.New(rand.NewPCG(seed, 0)))
			})
			require.False(t, t.Failed(), "seed %d, on a %s", seed, kind)
		}
		assert.Positive(t, repeated, "on a %s, the faults made no click reach the store again", kind)
	}
}

// playClicks has two members count five minutes of clicks, under faults. It returns how many
// clicks reached the store again.
func playClicks(t *testing.T, h *testutil.Harness, broker *consumertest.Broker[Click], random *rand.Rand) int {
	db := &countStore{counted: map[int]bool{}, counts: map[string]int{}}
	maxPending := 5 + random.IntN(200)
	join := func() (crash func()) {
		ctx, crash := consumertest.WithCrash(h.Context())
		clicks := valuesOf(broker, flow.Options[consumertest.Message[Click]]{MaxPending: maxPending})
		go func() {
			err := countClicks(ctx, clicks, retry.Policy{}, db)
			assert.Error(t, ctx.Err(), "the member ended by itself: %v", err)
		}()
		h.Advance(0)
		return crash
	}
	members := []func(){join(), join()}

	want := map[string]int{}
	for id := range 1000 {
		c := Click{ID: id, Page: fmt.Sprint("page-", random.IntN(5)), At: time.Now()}
		if random.IntN(5) == 0 {
			c.At = c.At.Add(-time.Duration(random.Int64N(int64(10 * time.Minute))))
		}
		want[pageAndMinute(c.Page, c.At)]++
		broker.Publish(fmt.Sprint("visitor-", random.IntN(50)), c)
		h.Advance(300 * time.Millisecond)
		switch fault := random.IntN(100); {
		case fault < len(members):
			members[fault]()
			members[fault] = join()
		case fault == len(members):
			broker.Rebalance()
		}
	}
	h.Advance(10 * time.Minute)

	require.Empty(t, broker.Unfinished())
	db.mu.Lock()
	defer db.mu.Unlock()
	assert.Equal(t, want, db.counts)
	return db.repeated
}
