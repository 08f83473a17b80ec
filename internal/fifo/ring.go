// Package fifo has the two queues that the engine and the operators keep
// their waiting work in. Neither is safe for concurrent use.
package fifo

// Ring is a queue of values that grows as needed. The zero Ring is empty.
type Ring[T any] struct {
	slots      []T // its length is zero or a power of two
	head, size int
}

// Len returns the number of values held.
func (r *Ring[T]) Len() int { return r.size }

// Push adds v at the back.
func (r *Ring[T]) Push(v T) {
	if r.size == len(r.slots) {
		r.grow()
	}
	r.slots[(r.head+r.size)&(len(r.slots)-1)] = v
	r.size++
}

// PushFront adds v at the front.
func (r *Ring[T]) PushFront(v T) {
	if r.size == len(r.slots) {
		r.grow()
	}
	r.head = (r.head - 1) & (len(r.slots) - 1)
	r.slots[r.head] = v
	r.size++
}

// Front returns the oldest value. The ring must not be empty.
func (r *Ring[T]) Front() T { return r.slots[r.head] }

// Pop removes and returns the oldest value. The ring must not be empty.
func (r *Ring[T]) Pop() T {
	var zero T
	v := r.slots[r.head]
	r.slots[r.head] = zero
	r.head = (r.head + 1) & (len(r.slots) - 1)
	r.size--
	return v
}

// Slice returns a copy of the values, oldest first.
func (r *Ring[T]) Slice() []T {
	values := make([]T, r.size)
	n := copy(values, r.slots[r.head:])
	copy(values[n:], r.slots)
	return values
}

func (r *Ring[T]) grow() {
	slots := make([]T, max(2*len(r.slots), 2))
	n := copy(slots, r.slots[r.head:])
	copy(slots[n:], r.slots[:r.head])
	r.slots, r.head = slots, 0
}
