package consumer

import (
	"slices"

	"github.com/rebound-go/rebound/internal/fifo"
)

// These arrange the backlog for a suspect. The caller holds the queue's lock.

// chooseFront moves a condemned message to the front, so that no crash comes before its
// dead letter. Otherwise parked messages and the others take turns, by the count of
// deliveries: two that always come together would else always die together.
func (q *queue[M]) chooseFront() {
	waiting := q.backlogged()
	first := slices.IndexFunc(waiting, func(d *delivery[M]) bool { return d.lease.suspect && d.unfit != nil })
	if first < 0 {
		first = slices.IndexFunc(waiting, func(d *delivery[M]) bool { return !d.lease.from.parked })
		if first >= 0 && waiting[first].lease.spare%2 == 0 {
			first = slices.IndexFunc(waiting, func(d *delivery[M]) bool { return d.lease.from.parked })
		}
	}
	if first > 0 {
		q.setBacklog(slices.Concat(waiting[first:first+1], waiting[:first], waiting[first+1:]))
	}
}

// surplus returns what can be handed back of the backlog. The first of the parked messages
// and the first of the others stay, since they would only come again at once.
func (q *queue[M]) surplus() (surplus []*delivery[M]) {
	if q.HandBack == nil {
		return nil
	}
	seen := map[*receiver[M]]bool{}
	for _, d := range q.backlogged() {
		if seen[d.lease.from] && d.lease.spare >= fewSpares && !d.finished.Load() {
			surplus = append(surplus, d)
		}
		seen[d.lease.from] = true
	}
	return surplus
}

func (q *queue[M]) backlogged() []*delivery[M] {
	all := make([]*delivery[M], q.backlog.Len())
	for i := range all {
		all[i] = q.backlog.Pop()
		q.backlog.Push(all[i])
	}
	return all
}

func (q *queue[M]) setBacklog(all []*delivery[M]) {
	q.backlog = fifo.Ring[*delivery[M]]{}
	for _, d := range all {
		q.backlog.Push(d)
	}
}
