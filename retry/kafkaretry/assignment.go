package kafkaretry

import (
	"fmt"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/fifo"
)

type partitionID struct {
	topic  string
	number int32
}

func (id partitionID) asSet() map[string][]int32 { return map[string][]int32{id.topic: {id.number}} }

// assignment is one spell of owning a partition. If the partition comes back it
// gets a new one, so that nothing from the old spell can move its offset.
type assignment struct {
	id  partitionID
	key string

	// Touched only on the queue.
	lane     *engine.Scope
	released int // how many of the pending records wait to be counted out

	backlog backlog // polled, and not yet given to Each
	// pending has the records given to Each and not yet counted out.
	// Nothing is remembered of the others, however many finish behind a stuck one.
	pending      fifo.List[*delivery]
	pendingCount int
	end          kgo.EpochOffset // just past the last record given to Each
	paused       bool
	turn         fifo.Link[*assignment]
}

func (a *assignment) held() int { return a.backlog.size + a.pendingCount }

// take moves the next record from the backlog to the pending ones, as d.
func (a *assignment) take(d *delivery) *delivery {
	p := a.backlog.pop()
	d.record, d.from, d.before, d.place.Value = p.record, a, a.end, d
	a.pending.Push(&d.place)
	a.pendingCount++
	a.end = kgo.EpochOffset{Epoch: p.at.Epoch, Offset: p.at.Offset + 1}
	return d
}

// finishedPrefix returns the offset to commit. It goes by the order of arrival,
// since offsets have gaps. If nothing has finished it is the first record's, which
// keeps the next owner of a group that starts at the end from skipping it.
func (a *assignment) finishedPrefix() kgo.EpochOffset {
	for d := range a.pending.All() {
		if !d.finished.Load() {
			return d.before
		}
	}
	return a.end
}

// delivery is a record on its way through Each.
type delivery struct {
	record   *kgo.Record
	from     *assignment
	before   kgo.EpochOffset // just past the record before it
	finished atomic.Bool
	place    fifo.Link[*delivery]
}

func (d *delivery) Message() *kgo.Record { return d.record }

func (d *delivery) Finish() { d.finished.Store(true) }

func (d *delivery) String() string {
	return fmt.Sprintf("offset %d of %s", d.record.Offset, d.from.key)
}
