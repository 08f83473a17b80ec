package kafkaretry

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/retry/consumer"
)

type partitionID struct {
	topic  string
	number int32
}

func (id partitionID) String() string { return fmt.Sprintf("%s/%d", id.topic, id.number) }

func (id partitionID) asSet() map[string][]int32 { return map[string][]int32{id.topic: {id.number}} }

// fetching names the activity for [health]. The client numbers a whole topic -1.
func (id partitionID) fetching() string {
	switch {
	case id.topic == "":
		return "fetching"
	case id.number < 0:
		return "topic " + id.topic
	}
	return fmt.Sprintf("topic %s, partition %d", id.topic, id.number)
}

var (
	noTopicID [16]byte
	noCommit  = consumer.Checkpoint{Position: consumer.Position{Offset: -1}}
)

func sameCommit(a, b consumer.Checkpoint) bool {
	return a.Offset == b.Offset && slices.Equal(a.Beyond, b.Beyond)
}

// assignment is one spell of owning a partition. If the partition comes back it
// gets a new one, so that nothing from the old spell can move its offset.
type assignment struct {
	id        partitionID
	partition *consumer.Partition[*kgo.Record]
	pause     pause
	unread    frontier
	arrivals  arrivals // of parked records

	mu        sync.Mutex
	topicID   [16]byte
	committed consumer.Checkpoint // its offset is -1 if it is not known
	next      consumer.Position   // where the log goes on after what the core was given
	rewound   *rewind
	held      *held // parked records that wait for their time
}

// rewind is a place where the log went back, as it does when a broker has lost its
// end. While records from before are unfinished, their offsets say nothing of the
// log as it is now, and the commit stays at or below to.
type rewind struct {
	from int64
	to   consumer.Position
}

func newAssignment(core *consumer.Member[*kgo.Record], client *kgo.Client, id partitionID) *assignment {
	a := &assignment{id: id, committed: noCommit, pause: pause{client: client, id: id}}
	a.partition = core.Assign(id.String(), a.pause.setFull)
	return a
}

// resume begins the assignment at the group's commit, unless it has begun.
func (a *assignment) resume(committed consumer.Checkpoint) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, begun := a.partition.Finished(); !begun {
		a.committed, a.next = committed, committed.Position
		a.unread.set(committed.Offset)
		a.partition.Resume(committed)
	}
}

// checkEnd forgets what the commit said of later offsets, if the log ends before they do.
func (a *assignment) checkEnd(end int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if n := len(a.committed.Beyond); n > 0 && a.committed.Beyond[n-1].To > end {
		a.partition.Resume(consumer.Checkpoint{Position: a.next})
	}
}

// isOf reports whether the partition is of the topic with that id, which is the first that it hears of.
func (a *assignment) isOf(topicID [16]byte) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.topicID = cmp.Or(a.topicID, topicID)
	return a.topicID == topicID
}

// expect notes where the next records come from, and reports whether the log went back.
func (a *assignment) expect(topicID [16]byte, at consumer.Position) (wentBack bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.topicID = cmp.Or(a.topicID, topicID)
	if at.Offset >= a.next.Offset {
		return false
	}
	a.arrivals.forget()
	if a.finishedLocked().Position != a.next && (a.rewound == nil || at.Offset < a.rewound.to.Offset) {
		a.rewound = &rewind{to: at}
	}
	if a.rewound != nil {
		a.rewound.from = max(a.rewound.from, a.next.Offset)
	}
	return true
}

func (a *assignment) add(records []*kgo.Record, next consumer.Position) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.next = next
	a.partition.Add(records, next)
}

// finished returns the position to commit, whose offset is -1 while there is none.
func (a *assignment) finished() (at consumer.Checkpoint, topicID [16]byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.finishedLocked(), a.topicID
}

// hasMoved reports whether the position to commit is news to the broker.
func (a *assignment) hasMoved() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	at := a.finishedLocked()
	return at.Offset >= 0 && !sameCommit(at, a.committed)
}

func (a *assignment) finishedLocked() consumer.Checkpoint {
	at, known := a.partition.Checkpoint()
	switch {
	case !known:
		return noCommit
	case a.rewound == nil:
	case at.Position == a.next || at.Offset >= a.rewound.from:
		a.rewound = nil
	case at.Offset > a.rewound.to.Offset:
		return consumer.Checkpoint{Position: a.rewound.to}
	}
	return at
}

func (a *assignment) setCommitted(c consumer.Checkpoint) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.committed = c
}

// doubtCommit notes a commit that may or may not have been kept.
func (a *assignment) doubtCommit(c consumer.Checkpoint) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !sameCommit(c, a.committed) {
		a.committed = noCommit
	}
}

// held is a goroutine that holds a fetch of parked records.
type held struct {
	cancel context.CancelFunc
	done   chan struct{}
}

// hold pauses the partition until wait returns, so it has one such call at a time.
func (a *assignment) hold(ctx context.Context, wait func(context.Context)) {
	ctx, cancel := context.WithCancel(ctx)
	h := &held{cancel, make(chan struct{})}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.held = h
	a.pause.setHolding(true)
	go func() {
		defer close(h.done)
		defer cancel()
		defer a.pause.setHolding(false)
		wait(ctx)
	}()
}

// dropHeld cancels the wait that hold began, and returns when it has ended.
func (a *assignment) dropHeld() {
	a.mu.Lock()
	h := a.held
	a.mu.Unlock()
	if h != nil {
		h.cancel()
		<-h.done
	}
}

// pause keeps a partition paused while there is a reason.
type pause struct {
	client *kgo.Client
	id     partitionID

	mu            sync.Mutex
	full, holding bool
}

func (p *pause) setFull(full bool)       { p.set(&p.full, full) }
func (p *pause) setHolding(holding bool) { p.set(&p.holding, holding) }

func (p *pause) set(reason *bool, value bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	*reason = value
	if p.full || p.holding {
		p.client.PauseFetchPartitions(p.id.asSet())
	} else {
		p.client.ResumeFetchPartitions(p.id.asSet())
	}
}

func (p *pause) isOn() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.full || p.holding
}
