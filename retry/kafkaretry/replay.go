package kafkaretry

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/kafkaretry/internal/admin"
	"github.com/rebound-go/rebound/retry/kafkaretry/internal/fault"
	"github.com/rebound-go/rebound/retry/kafkaretry/internal/scan"
)

// Replay produces a dead letter's key, value and own headers to the topic and partition
// that it came from, and returns nil once the broker has confirmed that. Every group that
// reads the topic gets it as a new record. The letter itself stays where it is, and the
// replay is neither counted nor recorded; a [Letter] does both.
//
// Only a letter that names no partition of that topic is placed by client's partitioner.
// The others go through a second client, which is closed when client is.
func Replay(ctx context.Context, client *kgo.Client, letter *kgo.Record) error {
	read, err := ReadDeadLetter(letter)
	if err != nil {
		return err
	}
	err = checkProducer(client, read.Record.Topic)
	if err == nil {
		err = sendBack(ctx, client, read.Origin, read.Record)
	}
	if err != nil {
		return fmt.Errorf("kafkaretry: replaying %s to %s: %w", name(letter), read.Record.Topic, err)
	}
	return nil
}

// sendToGroup parks the first of a record's forms that fits, as one that is due and has never run.
func sendToGroup(ctx context.Context, client *kgo.Client, prefix string, from consumer.Origin, forms []*kgo.Record) error {
	parked, err := consumer.ParkedReplay(from, time.Now())
	if err != nil {
		return err
	}
	if _, err := strconv.ParseUint(from.Partition, 10, 31); err != nil {
		return fmt.Errorf("the dead letter's partition %.40q is not a number", from.Partition)
	}
	topic := newParkingTopics(client, prefix, &interest{group: from.Group}).topic(tiers[0])
	if _, err := scan.Spans(ctx, client, topic); err != nil {
		return fmt.Errorf("found no parking of group %q in %q: %w", from.Group, topic, err)
	}
	for i, r := range forms {
		forms[i] = copyTo(topic, r, r.Headers, parked.Headers())
	}
	return store(ctx, client, slices.Values(forms))
}

// sendBack produces the first of a record's forms that fits to its origin.
func sendBack(ctx context.Context, client *kgo.Client, from consumer.Origin, forms ...*kgo.Record) error {
	r := forms[0]
	if _, err := strconv.ParseUint(from.Partition, 10, 31); err != nil {
		return store(ctx, client, slices.Values(forms))
	}
	placer, err := placerFor(client)
	if err != nil {
		return err
	}
	for {
		err := store(ctx, placer, slices.Values(forms))
		if leader, _, trouble := placer.PartitionLeader(r.Topic, r.Partition); !fault.IsUnknown(err) || leader >= 0 || trouble != nil {
			return err
		}
		// The client does not know the partition, which is either gone or new.
		found, err := admin.LookUp(ctx, placer, r.Topic)
		if err != nil {
			return err
		}
		if int(r.Partition) >= len(found[r.Topic].Leaders) {
			return store(ctx, client, slices.Values(forms))
		}
		placer.ForceMetadataRefresh()
		if !sleep(ctx, errorPause) {
			return ctx.Err()
		}
	}
}

// placers are the second clients, by the user's. A client's partitioner cannot be bypassed
// for one record, and a new connection for each letter would make a long replay slow.
var placers sync.Map

func placerFor(client *kgo.Client) (*kgo.Client, error) {
	placer, known := placers.LoadOrStore(client, sync.OnceValues(func() (*kgo.Client, error) { return newPlacer(client) }))
	open := placer.(func() (*kgo.Client, error))
	if !known {
		context.AfterFunc(client.Context(), func() {
			placers.Delete(client)
			if placer, err := open(); err == nil {
				placer.Close()
			}
		})
	}
	return open()
}

// newPlacer returns a producer that goes by a record's partition, and is as patient as like.
func newPlacer(like *kgo.Client) (*kgo.Client, error) {
	options := append(reach(like),
		kgo.WithContext(like.Context()),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0),
		kgo.ProducerBatchCompression(option[[]kgo.CompressionCodec](like, kgo.ProducerBatchCompression)...),
		kgo.RecordDeliveryTimeout(option[time.Duration](like, kgo.RecordDeliveryTimeout)),
		kgo.RecordRetries(int(min(option[int64](like, kgo.RecordRetries), math.MaxInt))),
		kgo.UnknownTopicRetries(int(option[int64](like, kgo.UnknownTopicRetries))),
	)
	if option[bool](like, kgo.DisableIdempotentWrite) {
		options = append(options, kgo.DisableIdempotentWrite())
	}
	return kgo.NewClient(options...)
}
