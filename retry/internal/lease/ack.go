package lease

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rebound-go/rebound/internal/engine"
	"github.com/rebound-go/rebound/internal/sched"
	"github.com/rebound-go/rebound/retry"
)

const (
	acking  = "acknowledge"
	ackTime = 2 * time.Second
)

// ackPolicy outlasts an election. Past that, a redelivery is acknowledged instead.
var ackPolicy = retry.Forever().WithAttemptTimeout(ackTime).WithMaxElapsed(5 * time.Second)

// acks are the acknowledgements that are under way. A full batch goes at once, and so does any
// other, unless one like it has yet to be answered. So they gather only as the pace requires.
type acks[M any] struct {
	underWay int
	gathered batch[M]
	partial  bool // a batch that was not full has yet to be answered
	round    *round
}

type batch[M any] struct {
	leases []*Lease[M]
	thens  []func(error)
}

// round is the context of the first tries of all acks that begin close together.
// A timer for each would cost as much as the ack itself.
type round struct {
	ctx   context.Context
	scope *engine.Scope
	began time.Duration
	acks  int
}

func (k *Keeper[M]) joinRound() *round {
	r, now := k.acks.round, sched.Now()
	if r == nil || r.acks == 0 || now-r.began > ackTime/10 {
		scope := k.opts.Work.Child()
		ctx, cancel := scope.Scheduler().WithTimeout(k.opts.Context(scope.Context()), ackTime)
		scope.OnStop(cancel)
		r = &round{ctx: ctx, scope: scope, began: now}
	}
	r.acks++
	k.acks.round = r
	return r
}

func (r *round) leave() {
	if r.acks--; r.acks == 0 {
		r.scope.Stop()
	}
}

// Acking reports whether any ack is under way.
func (k *Keeper[M]) Acking() bool { return k.acks.underWay > 0 }

// ForgetFailure has acks count as working, unless some are under way. No later one may come to say so.
func (k *Keeper[M]) ForgetFailure() {
	if !k.Acking() {
		k.opts.Report(acking, nil)
	}
}

// Acknowledge tells the broker that a message is finished, and calls then once it has answered
// or has been given up on.
func (k *Keeper[M]) Acknowledge(l *Lease[M], then func(error)) {
	b := &k.acks.gathered
	b.leases, b.thens = append(b.leases, l), append(b.thens, then)
	k.acks.underWay++
	k.send()
}

func (k *Keeper[M]) send() {
	b := k.acks.gathered
	partial := len(b.leases) < k.opts.AckSize
	if len(b.leases) == 0 || partial && k.acks.partial {
		return
	}
	k.acks.gathered, k.acks.partial = batch[M]{}, k.acks.partial || partial
	round := k.joinRound()
	answered := func() {
		k.acks.partial, partial = k.acks.partial && !partial, false
		k.send()
	}
	k.opts.Work.Go(func(ctx context.Context) error {
		err := k.ack(round.ctx, b.leases)
		if err == nil {
			return nil
		}
		k.opts.Work.Send(answered) // Its retries hold up no others.
		return retry.Run(k.opts.Context(ctx), ackPolicy, func(ctx context.Context) error {
			if retry.AttemptFrom(ctx).Number == 1 {
				return err
			}
			return k.ack(ctx, b.leases)
		})
	}, func(err error) {
		round.leave()
		answered()
		k.conclude(b, err)
	})
}

func (k *Keeper[M]) conclude(b batch[M], err error) {
	for i := 0; i < len(b.thens) && !k.opts.Work.Stopped(); i++ {
		k.acks.underWay--
		if err == nil || b.leases[i].Acked() {
			b.thens[i](nil)
		} else {
			b.thens[i](err)
		}
	}
}

func (k *Keeper[M]) ack(ctx context.Context, leases []*Lease[M]) error {
	err := k.tell(ctx, k.opts.Ack, leases, func(l *Lease[M]) { l.acked = true })
	if err == nil || !errors.Is(ctx.Err(), context.Canceled) {
		k.opts.Report(acking, err)
	}
	return err
}

// LastTries returns calls, to be made together, that try once more for those leases that are
// not acknowledged.
func (k *Keeper[M]) LastTries(all []*Lease[M]) (calls []func(context.Context) error) {
	for leases := range slices.Chunk(slices.DeleteFunc(all, (*Lease[M]).Acked), k.opts.AckSize) {
		calls = append(calls, func(ctx context.Context) error {
			ctx, cancel := sched.From(ctx).WithTimeout(ctx, ackTime)
			defer cancel()
			return k.ack(ctx, leases)
		})
	}
	return calls
}
