package kafkaretry

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/internal/fifo"
)

// polled is a record with a copy of its position. A handler may change the
// record's own, as Produce does.
type polled struct {
	record *kgo.Record
	at     kgo.EpochOffset
}

// pin copies the positions. It is the costly part of a poll, since the records
// are out of the processor's cache, so it runs outside the lock and off the queue.
func pin(records []*kgo.Record) []polled {
	run := make([]polled, len(records))
	for i, r := range records {
		run[i] = polled{r, kgo.EpochOffset{Epoch: r.LeaderEpoch, Offset: r.Offset}}
	}
	return run
}

// backlog queues a partition's records, in the runs in which they were polled.
type backlog struct {
	current []polled
	later   fifo.Ring[[]polled]
	size    int
}

// push adds a run, which must not be empty.
func (b *backlog) push(run []polled) {
	b.later.Push(run)
	b.size += len(run)
}

func (b *backlog) pop() (p polled) {
	if len(b.current) == 0 {
		b.current = b.later.Pop()
	}
	p, b.current[0] = b.current[0], polled{}
	b.current = b.current[1:]
	b.size--
	return p
}
