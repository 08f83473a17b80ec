package natsretry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/rebound-go/rebound/retry/consumer"
)

const (
	// overdueAfter is how long after its time a message that still waits is taken to be
	// stranded. It outlasts a Park, so none arrives in a period that has been found empty.
	overdueAfter = parkTime + requestTimeout
	// readerTime is how long the server keeps a consumer of waiting messages that is idle.
	readerTime = 2 * requestTimeout
	readBatch  = 64
	// undatedRest is how many times longer than it took to read the undated messages they
	// are then left alone.
	undatedRest = 20
)

var errOverdue = errors.New("natsretry: parked messages are overdue, as they are when the account was too full to release them")

// sweeper schedules stranded messages again. The server releases a message by storing a
// second copy, and if it cannot, it says nothing and does not try again.
type sweeper struct {
	*lot
	clearUntil time.Time // nothing waits that was due before then, on the server's clock
	undatedAt  time.Time // when to look at the undated messages next, on the same
	// ackWait has to outlast a reading, since redeliveries go first. It is no longer than it
	// has needed to be, since the server keeps the reader for that long too.
	ackWait time.Duration
}

// sweep runs until ctx ends.
func (l *lot) sweep(ctx context.Context) {
	s := &sweeper{lot: l, ackWait: time.Second}
	for pause(ctx, watchInterval) {
		// The link to the consumer reports a stream that is away.
		if stream, err := within(ctx, s.lookUp); err == nil {
			info := stream.CachedInfo()
			s.sweepDated(ctx, stream, info)
			s.sweepUndated(ctx, stream, info)
		}
	}
}

// sweepDated finds overdue messages by their subjects, and reads no others.
func (s *sweeper) sweepDated(ctx context.Context, stream jetstream.Stream, info *jetstream.StreamInfo) {
	horizon := info.TimeStamp.Add(-overdueAfter).Truncate(time.Second)
	from, clearUntil := horizon, horizon
	if info.State.Msgs > 0 {
		from = later(s.clearUntil, info.State.FirstTime.Add(-time.Hour).Truncate(24*time.Hour))
	}
	var filters []string
	for start, filter := range s.dueBetween(from, horizon) {
		found, err := holds(ctx, stream, filter)
		switch {
		case err != nil:
			return
		case found && filters == nil:
			clearUntil = start
			fallthrough
		case found:
			filters = append(filters, filter)
		}
	}
	s.clearUntil = clearUntil

	var trouble error
	if filters != nil {
		_, refusal, err := s.reschedule(ctx, stream, info, filters)
		trouble = cmp.Or(overdue(cmp.Or(refusal, err)), errOverdue)
	}
	consumer.Report(ctx, "release parked messages", trouble)
}

// sweepUndated has to read each message to learn when it is due.
func (s *sweeper) sweepUndated(ctx context.Context, stream jetstream.Stream, info *jetstream.StreamInfo) {
	const activity = "release undated messages"
	if info.TimeStamp.Before(s.undatedAt) {
		return
	}
	start, filter := time.Now(), s.plainAddress().undatedFilter()
	found, err := holds(ctx, stream, filter)
	if !found {
		if err == nil {
			consumer.Report(ctx, activity, nil)
		}
		return
	}
	ackWait := s.ackWait
	earliest, refusal, err := s.reschedule(ctx, stream, info, []string{filter})
	if s.ackWait == ackWait { // Otherwise the reading was cut short, and the next has more time.
		s.undatedAt = later(earliest.Add(overdueAfter), info.TimeStamp.Add(undatedRest*time.Since(start)))
	}
	if err == nil {
		consumer.Report(ctx, activity, overdue(refusal))
	}
}

// reschedule stores again each overdue message that the filters match. It returns the
// earliest time at which any of them is due, or the zero time if it has not read them all.
// refusal is why one was not stored, and err is why none could be read.
func (s *sweeper) reschedule(ctx context.Context, stream jetstream.Stream, info *jetstream.StreamInfo, filters []string) (earliest time.Time, refusal, err error) {
	p, err := s.openReading(ctx, stream, filters)
	if err != nil {
		return earliest, nil, err
	}
	// It goes on until a batch has nothing but refusals, and messages that it has met before.
	advanced := true
	for advanced && p.backlog > 0 && ctx.Err() == nil {
		var batch []*message
		_ = p.pull(ctx, consumer.Room{Messages: readBatch, Bytes: math.MaxInt}, func(msg jetstream.Msg) { batch = append(batch, received(msg)) })
		advanced = false
		for _, m := range batch {
			due, err := time.Parse(scheduleLayout, m.Headers().Get(jetstream.ScheduleHeader))
			if err != nil || m.delivery.NumDelivered > 1 || m.delivery.Sequence.Stream > info.State.LastSeq {
				continue
			}
			if earliest.IsZero() || due.Before(earliest) {
				earliest = due
			}
			if info.TimeStamp.Sub(due) >= overdueAfter {
				err = s.storeAgain(ctx, m)
			}
			refusal, advanced = cmp.Or(refusal, err), advanced || err == nil
		}
	}
	if advanced {
		return earliest, refusal, nil
	}
	if p.count > 1 {
		s.ackWait *= 4
	}
	return time.Time{}, refusal, nil
}

// openReading makes a consumer of waiting messages, which the server deletes once it is idle.
// Nothing is acknowledged to it, since that would remove the message.
func (s *sweeper) openReading(ctx context.Context, stream jetstream.Stream, filters []string) (*puller, error) {
	reader, err := within(ctx, func(ctx context.Context) (jetstream.Consumer, error) {
		return stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
			FilterSubjects: filters, InactiveThreshold: readerTime, AckWait: s.ackWait, MaxAckPending: -1,
		})
	})
	if err != nil {
		return nil, err
	}
	l := &link{consumer: reader}
	l.info.Store(reader.CachedInfo())
	p := newPuller(l)
	p.backlog = int(reader.CachedInfo().NumPending)
	return p, nil
}

// storeAgain replaces a waiting message with itself, unless it has been released or
// replaced meanwhile.
func (s *sweeper) storeAgain(ctx context.Context, m *message) error {
	header := m.Headers()
	header.Del(jetstream.MsgIDHeader)
	header.Set(jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(m.delivery.Sequence.Stream, 10))
	_, err := within(ctx, func(ctx context.Context) (*jetstream.PubAck, error) {
		return s.js.PublishMsg(ctx, &nats.Msg{Subject: m.Subject(), Header: header, Data: m.Data()})
	})
	if code := errorCode(err); code == jetstream.JSErrCodeStreamWrongLastSequence || code == jetstream.JSErrCodeStreamWrongLastSequenceConstant {
		return nil
	}
	return err
}

// overdue says why overdue messages are still waiting, or is nil for no such cause. A
// work queue gives a subject to one consumer, which is an earlier sweep's.
func overdue(cause error) error {
	if cause == nil || errorCode(cause) == codeFilterTaken {
		return nil
	}
	return fmt.Errorf("%w: %w", errOverdue, cause)
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
