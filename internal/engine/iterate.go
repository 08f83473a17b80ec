package engine

import (
	"context"
	"iter"
	"sync/atomic"
)

// Iterate passes on the values of seq, up to its first error. It asks for a value
// only while one is wanted, and delivers the one that a drain finds under way.
func Iterate[T any](s *Scope, out Sink[T], seq iter.Seq2[T, error]) {
	Open(s, out, Finite, func() {
		if s.goDirect() {
			iterateHere(s, out, seq)
			return
		}
		it := &iteration[T]{producer: producer[T]{scope: s, out: out, refusedBy: Accepted}, seq: seq}
		s.Own(&it.tie, it)
		it.start(it.produce, func(err error) { Finish(s, out, Finite, err) })
	})
}

type iteration[T any] struct {
	producer[T]
	seq    iter.Seq2[T, error]
	enough atomic.Bool
	tie    Tie
}

func (it *iteration[T]) Stop() { it.enough.Store(true) }

func (it *iteration[T]) DrainTo(kind Kind, _ *Wave) {
	if kind >= Finite {
		it.Stop()
	}
}

func (it *iteration[T]) produce(ctx context.Context) error {
	if it.enough.Load() {
		return nil
	}
	for v, err := range it.seq {
		if err == nil {
			err = it.emit(v)
		}
		if err != nil || it.enough.Load() || ctx.Err() != nil {
			return err
		}
	}
	return nil
}

// iterateHere runs the iterator on the consumer's goroutine.
func iterateHere[T any](s *Scope, out Sink[T], seq iter.Seq2[T, error]) {
	var failure error
	for v, err := range seq {
		if err != nil || s.Stopped() {
			failure = err
			break
		}
		out.Next(v)
		if !s.stayDirect() {
			break
		}
	}
	out.End(failure)
}
