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

// parkTime is how long Park waits for a server that is away. It outlasts an election.
const parkTime = 10 * time.Second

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
	own := renamed(m.Headers(), func(key string) string { return storedName(key, consumer.IsParkedHeader) })
	header := with(own, consumer.Parked{Origin: from, Progress: progress}.Headers())
	// The subject is the same if a crash has the same delivery parked again, so the
	// second copy replaces the first, or is dropped as a duplicate of it.
	d := m.delivery
	subject := fmt.Sprintf("%swait.%s.%d-%d-%d", lot.prefix, d.Stream, d.Sequence.Stream, d.Timestamp.UnixNano(), progress.Attempts)
	header.Set(jetstream.MsgIDHeader, fmt.Sprint(subject, " ", m.link.info.Load().Created.UnixNano()))
	header.Set(jetstream.ScheduleHeader, "@at "+progress.Due.UTC().Format(time.RFC3339Nano))
	header.Set(jetstream.ScheduleTargetHeader, lot.dueSubject())
	_, err = publish(ctx, lot.js, &nats.Msg{Subject: subject, Header: header, Data: m.Data()}, lot.prefix)
	if isSilence(err) && !errors.Is(ctx.Err(), context.Canceled) {
		lot.timedOut.Store(new(time.Now()))
	}
	return err
}
