package kafkaretry

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/kafkaretry/internal/fault"
)

// largestBatch leaves the size limit to the broker. It is just under the client's
// limit on a request.
const largestBatch = 99 << 20

// checkProducer refuses a client whose nil error would not mean that topic has the record.
func checkProducer(client *kgo.Client, topic string) error {
	switch {
	case client.OptValue(kgo.RequiredAcks) == kgo.NoAck():
		return errors.New("the client has NoAck, so the broker would confirm nothing")
	case client.OptValue(kgo.RequiredAcks) == kgo.LeaderAck():
		return errors.New("the client has LeaderAck, so the copy could be lost with its leader; use AllISRAcks")
	case option[bool](client, kgo.ManualFlushing):
		return errors.New("the client has ManualFlushing, so nothing would be sent")
	case option[string](client, kgo.TransactionalID) != "":
		return errors.New("the client has a TransactionalID, so an abort would take the copy back")
	case option[bool](client, kgo.DefaultProduceTopicAlways) && option[string](client, kgo.DefaultProduceTopic) != topic:
		return errors.New("the client has DefaultProduceTopicAlways, so the copy would go elsewhere")
	}
	return nil
}

// store produces the first of some ever smaller forms of a record that the broker
// takes, and returns nil once that is confirmed.
//
// A record that is too large for the client may still suit the broker, and the
// broker's refusal of one batch fails the records behind it too. So such a record
// is tried again alone, tightly compressed, through a client of its own.
func store(ctx context.Context, client *kgo.Client, forms iter.Seq[*kgo.Record]) error {
	var err error
	for r := range forms {
		err = produce(ctx, client, r)
		break
	}
	if !isTooLarge(err) {
		return err
	}
	alone, err := kgo.NewClient(append(reach(client),
		kgo.ProducerBatchMaxBytes(largestBatch),
		kgo.ProducerBatchCompression(kgo.ZstdCompression(), kgo.GzipCompression()),
		kgo.RecordPartitioner(option[kgo.Partitioner](client, kgo.RecordPartitioner)),
		kgo.ProducerLinger(0),
		kgo.DisableIdempotentWrite(),
	)...)
	if err != nil {
		return err
	}
	defer alone.Close()
	for r := range forms {
		err = produce(ctx, alone, r)
		if !isTooLarge(err) {
			break
		}
	}
	return err
}

func only(r *kgo.Record) iter.Seq[*kgo.Record] { return slices.Values([]*kgo.Record{r}) }

func isTooLarge(err error) bool {
	return errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge)
}

// produce outlasts a full buffer and a doubtful error. The client has retried the
// other errors for as long as its options say.
func produce(ctx context.Context, client *kgo.Client, r *kgo.Record) error {
	var d fault.Doubt
	for {
		err := produceOnce(ctx, client, *r)
		again := errors.Is(err, kgo.ErrMaxBuffered) || !fault.IsUnknown(err) && fault.Classify(err) == fault.Doubtful && !d.IsFinal(err)
		if !again {
			return err
		}
		if !sleep(ctx, errorPause) {
			return ctx.Err()
		}
	}
}

// produceOnce keeps ctx from the client, where its end would fail every record that
// is buffered for the partition. Produce would then wait for room for ever.
func produceOnce(ctx context.Context, client *kgo.Client, r kgo.Record) error {
	activity, confirmed := "producing to "+r.Topic, make(chan error, 1)
	client.TryProduce(context.WithoutCancel(ctx), &r, func(_ *kgo.Record, err error) { confirmed <- err })
	stopLingering(ctx, client)
	defer consumer.Report(ctx, activity, nil)
	for overdue := time.Tick(stepTimeout); ; {
		select {
		case err := <-confirmed:
			return err
		case <-overdue:
			consumer.Report(ctx, activity, fmt.Errorf("kafkaretry: %s: no confirmation for over %v", activity, stepTimeout))
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// stopLingering has the client send what it has, and does not wait for that. One key's
// records are stored in turn, so each would otherwise wait out the linger alone.
func stopLingering(ctx context.Context, client *kgo.Client) {
	ended, end := context.WithCancel(ctx)
	end()
	_ = client.Flush(ended)
}
