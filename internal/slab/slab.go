// Package slab allocates small records several at a time. It is for those that cannot be
// used again, because user code may keep them.
package slab

// most is also how many records one that is kept can hold on to.
const most = 32

// Of is a source of new records. The zero Of is ready, and costs one that needs few of them nothing.
type Of[T any] struct {
	free []T
	size int // of the latest allocation
}

// New returns a zero record.
func (s *Of[T]) New() (record *T) {
	if len(s.free) == 0 {
		s.size = min(s.size+1, most)
		s.free = make([]T, s.size)
	}
	record, s.free = &s.free[0], s.free[1:]
	return record
}
