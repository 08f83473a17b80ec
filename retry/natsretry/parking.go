package natsretry

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
)

const (
	// parkTime is how long Park waits for a server that is away. It outlasts an election.
	parkTime = 10 * time.Second
	// scheduleLayout is how the server is told when to release a message.
	scheduleLayout = "@at " + time.RFC3339Nano
)

// ParkIn returns a Parking that keeps waiting messages in the named stream, as
// message schedules, which need nats-server 2.12 or later. Several consumers may
// share the stream, and each gets back only its own messages.
//
// Pass the result itself to [Consume] or [ConsumeBatch], which then also read what
// is due. They create the stream if it is missing, and refuse one that could lose a
// message. Park fails for a message that no such subscription holds.
func ParkIn(js jetstream.JetStream, stream string) retry.Parking[jetstream.Msg] {
	check(js != nil, "ParkIn", "js is nil")
	check(stream != "", "ParkIn", "stream is empty")
	return &parking{js: js, stream: stream}
}

type parking struct {
	js     jetstream.JetStream
	stream string
}

// Progress implements retry.Parking.
func (p *parking) Progress(msg jetstream.Msg) retry.Progress {
	if m := received(msg); m != nil && m.parked != nil {
		return m.parked.progress
	}
	return retry.Progress{}
}

// Park implements retry.Parking.
func (p *parking) Park(ctx context.Context, msg jetstream.Msg, progress retry.Progress) error {
	ctx, cancel := context.WithTimeout(ctx, parkTime)
	defer cancel()
	return explain("parking in "+p.stream, p.park(ctx, received(msg), progress))
}

func (p *parking) park(ctx context.Context, m *message, progress retry.Progress) error {
	if m == nil || m.link.lot == nil || m.link.lot.stream != p.stream || m.link.lot.closed.Load() {
		return errors.New("nothing would read the message back; give the result of ParkIn itself to Consume, as Parking")
	}
	lot := m.link.lot
	if last := lot.timedOut.Load(); last != nil && time.Since(*last) < parkTime/2 {
		return fmt.Errorf("%w, as another message has just found", errNoAnswer)
	}
	from, err := originOf(m)
	if err != nil {
		return err
	}
	progress = lot.clock.toServer(progress)
	header := parkedHeaders(m.Headers(), consumer.Parked{Origin: from, Progress: progress})
	// The id is the same if a crash has the same delivery parked again, so the stream
	// drops the second copy.
	d := m.delivery
	id := fmt.Sprintf("%s.%d-%d-%d", d.Stream, d.Sequence.Stream, d.Timestamp.UnixNano(), progress.Attempts)
	header.Set(jetstream.MsgIDHeader, fmt.Sprint(lot.prefix, "wait.", id, " ", m.link.info.Load().Created.UnixNano()))
	header.Set(jetstream.ScheduleHeader, progress.Due.UTC().Format(scheduleLayout))
	header.Set(jetstream.ScheduleTargetHeader, lot.dueSubject())
	err = lot.store(ctx, &nats.Msg{Subject: lot.waitSubject(progress.Due, id), Header: header, Data: m.Data()})
	if isSilence(err) && !errors.Is(ctx.Err(), context.Canceled) {
		lot.timedOut.Store(new(time.Now()))
	}
	return err
}

// store returns once the lot's own stream has confirmed msg. One in another domain may
// take the subject too, and answer first.
func (l *lot) store(ctx context.Context, msg *nats.Msg) error {
	var stranger error
	err := retry.Run(ctx, patience, func(ctx context.Context) error {
		ack, err := publish(ctx, l.js, msg, l.prefix)
		if err != nil || ack.Stream == l.stream && ack.Domain == l.domain {
			return retry.Permanent(err)
		}
		stranger = fmt.Errorf("stream %s in domain %q answers in its place, and must not take its subjects", ack.Stream, ack.Domain)
		return stranger
	})
	if err != nil && stranger != nil && !errors.Is(err, stranger) {
		return fmt.Errorf("%w: %w", stranger, err)
	}
	return err
}
