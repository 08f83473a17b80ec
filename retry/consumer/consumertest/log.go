package consumertest

import (
	"cmp"
	"context"
	"hash/crc32"
	"slices"
	"time"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/deep"
	"github.com/rebound-go/rebound/retry/consumer"
)

// LogOptions configures [NewLog].
type LogOptions struct {
	// Partitions is the number of partitions; 0 means 1.
	Partitions int
	// Timeout is how long a member that has crashed keeps its partitions; 0 means 30 s.
	Timeout time.Duration
}

// NewLog returns a Broker that behaves as Kafka does. It shares its partitions out
// among the members, anew whenever one joins or leaves. A member commits every second,
// when a partition is revoked, and at its end. The next owner runs only what was not finished by then.
func NewLog[T any](opts LogOptions) *Broker[T] {
	check.AtLeast("consumertest.NewLog", "Partitions", opts.Partitions, 0)
	check.AtLeast("consumertest.NewLog", "Timeout", opts.Timeout, 0)
	opts.Partitions, opts.Timeout = cmp.Or(opts.Partitions, 1), cmp.Or(opts.Timeout, defaultTimeout)
	b := new(Broker[T])
	l := &log[T]{LogOptions: opts, broker: b}
	for range opts.Partitions {
		l.partitions = append(l.partitions, new(partition[T]))
	}
	b.store, b.source = l, consumer.FromLog(func(context.Context) (consumer.Log[Message[T]], error) { return l.join(), nil })
	return b
}

type log[T any] struct {
	LogOptions
	broker     *Broker[T]
	partitions []*partition[T] // those of parked messages follow the others
	members    []*member[T]
	rebalances int
	keyless    int // messages so far
}

type partition[T any] struct {
	messages  []Message[T]
	committed consumer.Checkpoint
	owner     *member[T]
}

func (l *log[T]) publish(m Message[T]) {
	m.Partition = int(crc32.ChecksumIEEE([]byte(m.Key)) % uint32(l.Partitions))
	if m.Key == "" {
		m.Partition = l.keyless % l.Partitions
		l.keyless++
	}
	m.Offset = int64(len(l.partitions[m.Partition].messages))
	l.add(m.Partition, m)
}

// park picks a partition in which nothing is due later, so that a long wait never
// holds up a short one.
func (l *log[T]) park(m Message[T]) {
	for i := l.Partitions; i < len(l.partitions); i++ {
		if p := l.partitions[i]; !p.messages[len(p.messages)-1].progress().Due.After(m.progress().Due) {
			l.add(i, m)
			return
		}
	}
	l.partitions = append(l.partitions, new(partition[T]))
	l.add(len(l.partitions)-1, m)
}

func (l *log[T]) add(number int, m Message[T]) {
	p := l.partitions[number]
	m.at = place{number, int64(len(p.messages))}
	p.messages = append(p.messages, m)
}

func (l *log[T]) unfinished() (messages []Message[T]) {
	for _, p := range l.partitions {
		from := p.committed.Offset
		for _, finished := range p.committed.Beyond {
			messages, from = append(messages, p.messages[from:finished.From]...), finished.To
		}
		messages = append(messages, p.messages[from:]...)
	}
	return messages
}

func (l *log[T]) rebalance() { l.rebalances++ }

// heir returns the member that should own a partition.
func (l *log[T]) heir(number int) *member[T] {
	return l.members[(number+l.rebalances)%len(l.members)]
}

// expel removes the members that have been silent for long enough, and returns when
// the next will have been.
func (l *log[T]) expel() (next time.Time) {
	for _, m := range slices.Clone(l.members) {
		switch {
		case m.expires.IsZero():
		case m.expires.After(time.Now()):
			next = sooner(next, m.expires)
		default:
			l.remove(m)
		}
	}
	return next
}

func (l *log[T]) remove(m *member[T]) {
	l.members = slices.DeleteFunc(l.members, func(other *member[T]) bool { return other == m })
	for _, p := range l.partitions {
		if p.owner == m {
			p.owner = nil
		}
	}
	l.broker.wakeAll()
}

func (l *log[T]) join() consumer.Log[Message[T]] {
	m := &member[T]{log: l, clone: deep.Wire[Message[T]]()}
	return consumer.Log[Message[T]]{
		Position: func(m Message[T]) consumer.Position { return consumer.Position{Offset: m.at.offset} },
		Name:     Message[T].String,
		Size:     Message[T].size,
		Key:      func(m Message[T]) string { return m.Key },
		Due:      func(m Message[T]) time.Time { return m.progress().Due },
		Clone:    m.clone,
		Run:      m.run,
		Close:    m.leave,
	}
}
