package consumertest

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rebound-go/rebound/retry/consumer"
)

const (
	commitInterval = time.Second
	// A fetch takes this much from a partition at most.
	fetchMessages = 100
	fetchBytes    = 1 << 20
)

// member is one subscription to a log. Its methods run under the broker's lock, and
// give it up around each call of the core, which may call setPaused under its own.
type member[T any] struct {
	log        *log[T]
	clone      func(Message[T]) Message[T] // nil if there is nothing to copy
	core       *consumer.Member[Message[T]]
	owned      []*assignment[T]
	nextCommit time.Time // zero when all that was fetched is committed
	expires    time.Time // set once it has gone without a word
}

type assignment[T any] struct {
	number     int
	rebalances int // of the log, when it was assigned
	core       *consumer.Partition[Message[T]]
	fetched    int64
	paused     bool
}

func (m *member[T]) unlocked(f func()) {
	m.log.broker.mu.Unlock()
	defer m.log.broker.mu.Lock()
	f()
}

func (m *member[T]) run(ctx context.Context, core *consumer.Member[Message[T]]) error {
	l, b := m.log, m.log.broker
	b.mu.Lock()
	defer b.mu.Unlock()
	m.core = core
	for ctx.Err() == nil {
		err := b.reach(ctx)
		consumer.Report(ctx, "fetch", err)
		if err != nil {
			b.wait(ctx, time.Time{})
			continue
		}
		if !slices.Contains(l.members, m) {
			l.members = append(l.members, m)
			b.wakeAll()
		}
		expulsion := l.expel()
		if !m.revoke(ctx) && !m.assign() && !m.fetch(ctx) && !m.commitIfDue(ctx) {
			b.wait(ctx, sooner(expulsion, m.nextCommit))
		}
	}
	return nil
}

// revoke, assign, fetch and commitIfDue each report whether they had anything to do.
func (m *member[T]) revoke(ctx context.Context) bool {
	l := m.log
	var gone []*assignment[T]
	var partitions []*consumer.Partition[Message[T]]
	for _, a := range m.owned {
		if l.heir(a.number) != m || a.rebalances != l.rebalances {
			gone, partitions = append(gone, a), append(partitions, a.core)
		}
	}
	if len(gone) == 0 {
		return false
	}
	var err error
	m.unlocked(func() { err = m.core.Revoke(ctx, partitions...) })
	if err != nil || m.commit(ctx, gone) != nil && hasCrashed(ctx) {
		return true // The member is ending, and leave deals with its partitions.
	}
	for _, a := range gone {
		l.partitions[a.number].owner = nil
	}
	m.owned = slices.DeleteFunc(m.owned, func(a *assignment[T]) bool { return slices.Contains(gone, a) })
	l.broker.wakeAll()
	return true
}

func (m *member[T]) assign() (assigned bool) {
	l := m.log
	for number, p := range l.partitions {
		if p.owner != nil || l.heir(number) != m {
			continue
		}
		a := &assignment[T]{number: number, rebalances: l.rebalances, fetched: p.committed.Offset}
		p.owner, m.owned, assigned = m, append(m.owned, a), true
		committed := p.committed
		m.unlocked(func() {
			a.core = m.core.Assign(fmt.Sprint("partition ", number), func(paused bool) {
				l.broker.change(func() { a.paused = paused })
			})
			a.core.Resume(committed)
		})
	}
	return assigned
}

func (m *member[T]) fetch(ctx context.Context) (fetched bool) {
	for _, a := range m.owned {
		ahead, n := m.log.partitions[a.number].messages[a.fetched:], 0
		for bytes := 0; n < min(len(ahead), fetchMessages) && bytes < fetchBytes; n++ {
			bytes += ahead[n].size()
		}
		if n == 0 || a.paused {
			continue
		}
		messages := slices.Clone(ahead[:n])
		for i := 0; i < n && m.clone != nil; i++ {
			messages[i] = m.clone(messages[i])
		}
		a.fetched += int64(n)
		fetched = true
		m.unlocked(func() { a.core.Add(messages, consumer.Position{Offset: a.fetched}) })
	}
	if fetched {
		m.nextCommit = sooner(m.nextCommit, time.Now().Add(commitInterval))
		m.unlocked(func() { m.core.AwaitRoom(ctx) })
		m.commitIfDue(ctx)
	}
	return fetched
}

func (m *member[T]) commitIfDue(ctx context.Context) bool {
	if m.nextCommit.IsZero() || m.nextCommit.After(time.Now()) {
		return false
	}
	_ = m.commit(ctx, m.owned) // If it fails, something is left to commit.
	m.nextCommit = time.Time{}
	if slices.ContainsFunc(m.owned, m.isBehind) {
		m.nextCommit = time.Now().Add(commitInterval)
	}
	return true
}

func (m *member[T]) isBehind(a *assignment[T]) bool {
	return m.log.partitions[a.number].committed.Offset < a.fetched
}

func (m *member[T]) commit(ctx context.Context, assignments []*assignment[T]) error {
	for _, a := range assignments {
		var at consumer.Checkpoint
		var ok bool
		m.unlocked(func() { at, ok = a.core.Checkpoint() })
		p := m.log.partitions[a.number]
		if !ok || at.Offset == p.committed.Offset && slices.Equal(at.Beyond, p.committed.Beyond) {
			continue
		}
		if err := m.log.broker.reach(ctx); err != nil {
			return err
		}
		p.committed = at
	}
	return nil
}

func (m *member[T]) leave(ctx context.Context) error {
	b := m.log.broker
	b.mu.Lock()
	defer b.mu.Unlock()
	err := m.commit(ctx, m.owned)
	if b.reach(ctx) == nil {
		m.log.remove(m)
	} else {
		m.expires = time.Now().Add(m.log.Timeout)
		b.wakeAll()
	}
	if err != nil {
		return fmt.Errorf("the last commit failed, so finished messages will come again: %w", err)
	}
	return nil
}
