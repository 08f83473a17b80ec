package kafkaretry

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/retry"
)

const (
	// A pause throws away what the client has fetched ahead. So the next poll waits
	// for full partitions, as long as each graceStep brings them a tenth of the way.
	graceStep = 20 * time.Millisecond
	// markInterval spares each record the cost of telling the client.
	markInterval = 50 * time.Millisecond
	// stepTimeout limits the wait for a revoked partition's handlers, and for its commit.
	stepTimeout = 5 * time.Second
	// leaveTimeout outlasts a rebalance, which holds up the last commit.
	leaveTimeout = 75 * time.Second
)

// member is one subscription's membership of the group.
type member struct {
	options    []kgo.Opt
	partitions *partitions
	client     *kgo.Client
	kill       context.CancelFunc // abandons the client's requests
}

// poll joins the group, and takes records until ctx ends or something cannot heal.
func (m *member) poll(ctx context.Context) (struct{}, error) {
	ctx, fail := context.WithCancelCause(ctx)
	var marking sync.WaitGroup
	defer marking.Wait()
	defer fail(nil)
	if err := m.connect(ctx, fail); err != nil {
		return struct{}{}, err
	}
	marking.Go(func() { m.keepMarking(ctx) })
	for ctx.Err() == nil {
		fetches := m.client.PollFetches(ctx)
		m.partitions.add(m.client, fetches)
		m.client.AllowRebalance()
		for _, e := range fetches.Errors() {
			if !mayHeal(e.Err) {
				fail(describe(e))
			}
		}
		m.pauseFull(ctx)
	}
	return struct{}{}, context.Cause(ctx)
}

func (m *member) pauseFull(ctx context.Context) {
	excess := m.partitions.excess()
	steps := time.Tick(graceStep)
	for goal, stride := excess, excess/10+1; excess > 0; excess = m.partitions.excess() {
		if excess > goal {
			m.partitions.pauseFull()
			return
		}
		select {
		case <-m.partitions.drained:
		case <-steps:
			goal -= stride
		case <-ctx.Done():
			return
		}
	}
}

func (m *member) keepMarking(ctx context.Context) {
	for ticks := time.Tick(markInterval); ; {
		select {
		case <-ticks:
			m.partitions.mark(m.client)
		case <-ctx.Done():
			return
		}
	}
}

func (m *member) onRevoked(ctx context.Context, client *kgo.Client, set map[string][]int32) {
	m.partitions.mark(client, m.giveUp(ctx, set)...)
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	_ = client.CommitMarkedOffsets(ctx) // If it fails, the next owner repeats some records.
}

// onLost commits nothing: the partitions may have a new owner already.
func (m *member) onLost(ctx context.Context, _ *kgo.Client, set map[string][]int32) {
	m.giveUp(ctx, set)
}

func (m *member) giveUp(ctx context.Context, set map[string][]int32) []*assignment {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	return m.partitions.revoke(ctx, set)
}

// leave is the teardown.
func (m *member) leave(ctx context.Context) error {
	if m.client == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	var watching sync.WaitGroup
	watching.Go(func() {
		m.whileReachable(ctx)
		cancel()
		m.kill()
	})
	defer watching.Wait()
	defer cancel()
	defer m.client.Close()

	m.partitions.mark(m.client)
	duringRebalance := retry.Forever().WithBackoff(backoff.Constant(250 * time.Millisecond)).If(func(err error) bool {
		return errors.Is(err, kerr.RebalanceInProgress) || errors.Is(err, kerr.IllegalGeneration)
	})
	if err := retry.Run(ctx, duringRebalance, m.client.CommitMarkedOffsets); err != nil {
		return fmt.Errorf("kafkaretry: the last commit failed, so finished records will come again: %w", err)
	}
	return nil
}

// whileReachable returns when ctx ends, or when no broker answers.
func (m *member) whileReachable(ctx context.Context) {
	for reachable := true; reachable; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(stepTimeout / 2):
		}
		ping, cancel := context.WithTimeout(ctx, stepTimeout/2)
		reachable = m.client.Ping(ping) == nil
		cancel()
	}
}
