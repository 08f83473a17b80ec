package fifo

import "iter"

// List is a queue whose members can leave from the middle. Each member brings
// its own Link, so joining allocates nothing. The zero List is empty.
type List[T any] struct{ front, back *Link[T] }

// Link is a place in at most one List.
type Link[T any] struct {
	Value      T
	list       *List[T]
	prev, next *Link[T]
}

// Empty reports whether the list has no members.
func (l *List[T]) Empty() bool { return l.front == nil }

// Front returns the oldest member. The list must not be empty.
func (l *List[T]) Front() T { return l.front.Value }

// Back returns the newest member. The list must not be empty.
func (l *List[T]) Back() T { return l.back.Value }

// Push adds k, which must be in no list, at the back.
func (l *List[T]) Push(k *Link[T]) {
	k.list, k.prev = l, l.back
	if l.back == nil {
		l.front = k
	} else {
		l.back.next = k
	}
	l.back = k
}

// PushFront adds k, which must be in no list, at the front.
func (l *List[T]) PushFront(k *Link[T]) {
	k.list, k.next = l, l.front
	if l.front == nil {
		l.back = k
	} else {
		l.front.prev = k
	}
	l.front = k
}

// Pop removes and returns the oldest member. The list must not be empty.
func (l *List[T]) Pop() T {
	k := l.front
	k.Remove()
	return k.Value
}

// All visits the members, oldest first. The list must not change meanwhile.
func (l *List[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		for k := l.front; k != nil; k = k.next {
			if !yield(k.Value) {
				return
			}
		}
	}
}

// Linked reports whether k is in a list.
func (k *Link[T]) Linked() bool { return k.list != nil }

// In reports whether k is in l.
func (k *Link[T]) In(l *List[T]) bool { return k.list == l }

// Remove takes k out of its list, if it is in one.
func (k *Link[T]) Remove() {
	l := k.list
	if l == nil {
		return
	}
	if k.prev == nil {
		l.front = k.next
	} else {
		k.prev.next = k.next
	}
	if k.next == nil {
		l.back = k.prev
	} else {
		k.next.prev = k.prev
	}
	k.list, k.prev, k.next = nil, nil, nil
}
