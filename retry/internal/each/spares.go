package each

// Spares keeps some records for use again. A consumer of small records would
// otherwise spend more time in the garbage collector than on them.
type Spares[T any] []*T

// maxSpares is the default MaxPending of eight partitions. Items tend to come and go in such waves.
const maxSpares = 8 << 10

// Pop returns a record that was Put, or else nil.
func (s *Spares[T]) Pop() (record *T) {
	if n := len(*s); n > 0 {
		record, *s = (*s)[n-1], (*s)[:n-1]
	}
	return record
}

// Take returns a record that was Put, or else a new one.
func (s *Spares[T]) Take() *T {
	if record := s.Pop(); record != nil {
		return record
	}
	return new(T)
}

// Put keeps a record, if there is room.
func (s *Spares[T]) Put(record *T) {
	if len(*s) < maxSpares {
		*s = append(*s, record)
	}
}
