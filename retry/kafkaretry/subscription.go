package kafkaretry

import (
	"context"
	"errors"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/retry/consumer"
)

// subscription is a member of the user's group. With ParkIn, it is also a member of
// the group that reads what the first has parked.
type subscription struct {
	options []kgo.Opt
	reader  *knownInterest
	lot     *parkingLot // nil without ParkIn
	members []*member
}

func (s *subscription) run(ctx context.Context, core *consumer.Member[*kgo.Record]) error {
	ctx, fail := context.WithCancelCause(ctx)
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer fail(nil)
	start := func(m *member, options []kgo.Opt) error {
		if err := m.connect(ctx, options); err != nil {
			return err
		}
		s.members = append(s.members, m)
		tasks.Go(func() { m.watch(ctx) })
		tasks.Go(func() { m.keepCommitting(ctx) })
		tasks.Go(func() { m.keepRenewing(ctx) })
		return nil
	}

	fresh := newMember(core, fail)
	if err := start(fresh, s.options); err != nil {
		return err
	}
	s.reader.Store(&fresh.interest)
	if s.lot != nil {
		topics := newParkingTopics(s.lot.client, s.lot.prefix, &fresh.interest)
		if err := topics.prepare(ctx, fresh.client); err != nil {
			return err
		}
		parked := newMember(core, fail)
		parked.reads, fresh.skips = topics, topics
		if err := start(parked, topics.readerOptions(fresh.client)); err != nil {
			return err
		}
		defer s.lot.open(topics)()
		tasks.Go(func() { parked.poll(ctx) })
		tasks.Go(func() { parked.watchArrivals(ctx) })
		tasks.Go(func() { parked.readDueTopics(ctx, fresh.client) })
	}
	fresh.poll(ctx)
	return context.Cause(ctx)
}

func (s *subscription) close(ctx context.Context) error {
	var leaving sync.WaitGroup
	errs := make([]error, len(s.members))
	for i, m := range s.members {
		leaving.Go(func() { errs[i] = m.leave(ctx) })
	}
	leaving.Wait()
	return errors.Join(errs...)
}
