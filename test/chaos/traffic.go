package chaos

import (
	"context"
	"slices"
	"sync"
	"time"
)

// traffic says which partitions get the messages, in turn. It is safe for concurrent use.
type traffic struct {
	mu   sync.Mutex
	busy []int
}

// partitionFor returns 0 while no partition is busy, as on a broker that has none.
func (t *traffic) partitionFor(n int) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.busy) == 0 {
		return 0
	}
	return t.busy[n%len(t.busy)]
}

// wake brings partitions into the traffic one by one, over a time. So some get their
// first message while a member is finding its place in them.
func (t *traffic) wake(partitions []int, over time.Duration) {
	for _, p := range partitions {
		time.Sleep(over / time.Duration(len(partitions)))
		t.mu.Lock()
		t.busy = append(t.busy, p)
		t.mu.Unlock()
	}
}

// rest takes every other busy partition out of the traffic, and returns those.
func (t *traffic) rest() (resting []int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := 1; i < len(t.busy); i += 2 {
		resting = append(resting, t.busy[i])
	}
	t.busy = slices.DeleteFunc(t.busy, func(p int) bool { return slices.Contains(resting, p) })
	return resting
}

// extend has add make partitions, and then wakes them.
func (r *run) extend(ctx context.Context, over time.Duration, add func(context.Context) ([]int, error)) error {
	var added []int
	err := r.await(ctx, "adding partitions", func(ctx context.Context) (err error) {
		added, err = add(ctx)
		return err
	})
	r.traffic.wake(added, over)
	return err
}
