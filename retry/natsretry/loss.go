package natsretry

import (
	"context"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/rebound-go/rebound/retry/consumer"
)

// gaps finds the messages that a stream removed before its consumer had read them. Every
// delivery, to any member, takes one of the consumer's sequences. So if the stream's
// sequence has risen by more than that, the rest were not there.
type gaps struct {
	last     jetstream.SequencePair // of the latest first delivery
	repeats  uint64                 // redeliveries that have been seen since then
	missing  uint64                 // since the last report
	from, to uint64                 // the stream sequences among which they are
}

func gapsAfter(delivered jetstream.SequenceInfo) gaps {
	return gaps{last: jetstream.SequencePair{Consumer: delivered.Consumer, Stream: delivered.Stream}}
}

func (g *gaps) note(delivery *jetstream.MsgMetadata) {
	now := delivery.Sequence
	switch {
	case now.Consumer <= g.last.Consumer: // The consumer has gone back.
		g.last, g.repeats = jetstream.SequencePair{Consumer: now.Consumer, Stream: max(now.Stream, g.last.Stream)}, 0
	case now.Stream <= g.last.Stream:
		g.repeats++
	default:
		if expected := g.last.Stream + max(now.Consumer-g.last.Consumer, g.repeats+1) - g.repeats; now.Stream > expected {
			if g.missing == 0 {
				g.from = g.last.Stream + 1
			}
			g.missing, g.to = g.missing+now.Stream-expected, now.Stream-1
		}
		g.last, g.repeats = now, 0
	}
}

// report logs what has gone missing. A consumer that skips messages of its own accord
// cannot tell.
func (g *gaps) report(ctx context.Context, info *jetstream.ConsumerInfo) {
	if g.missing > 0 && slices.Contains(filtersOf(&info.Config), ">") && info.Config.DeliverPolicy != jetstream.DeliverLastPerSubjectPolicy {
		consumer.ReportLoss(ctx, fmt.Errorf("natsretry: at least %d messages of stream %s, from sequence %d to %d, were removed before consumer %s read them",
			g.missing, info.Stream, g.from, g.to, info.Name))
	}
	g.missing = 0
}
