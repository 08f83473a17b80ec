package kafkaretry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/internal/consumer"
)

// DeadLetterTo returns a DeadLetter function that produces the record to topic.
// The copy has the whole key, value and headers, and the Rebound- headers that
// docs/brokers.md lists.
//
// The function returns nil only when the broker has confirmed the copy, so it
// refuses a client with NoAck. How long it waits for a broker that is away is the
// client's setting: by default, for ever.
func DeadLetterTo(client *kgo.Client, topic string) func(context.Context, *kgo.Record, error) error {
	check.NotNil("kafkaretry.DeadLetterTo", "client", client != nil)
	check.That(topic != "", "kafkaretry.DeadLetterTo", "topic is empty")
	return func(ctx context.Context, record *kgo.Record, failure error) error {
		if err := produce(ctx, client, topic, record, failure); err != nil {
			return fmt.Errorf("kafkaretry: storing a dead letter in %s: %w", topic, err)
		}
		return nil
	}
}

func produce(ctx context.Context, client *kgo.Client, topic string, record *kgo.Record, failure error) error {
	switch {
	case record.Topic == topic:
		return errors.New("the record came from that topic, and would go round for ever")
	case client.OptValue(kgo.RequiredAcks) == kgo.NoAck():
		return errors.New("the client has NoAck, so the broker would confirm nothing")
	case client.OptValue(kgo.ManualFlushing) == true:
		return errors.New("the client has ManualFlushing, so nothing would be sent")
	case client.OptValue(kgo.DefaultProduceTopicAlways) == true && client.OptValue(kgo.DefaultProduceTopic) != topic:
		return errors.New("the client has DefaultProduceTopicAlways, so the copy would go elsewhere")
	}
	letter := &kgo.Record{Topic: topic, Key: record.Key, Value: record.Value, Headers: slices.Clone(record.Headers)}
	from := consumer.Origin{
		Address: record.Topic, Partition: strconv.Itoa(int(record.Partition)), Offset: strconv.FormatInt(record.Offset, 10),
	}
	for _, h := range consumer.Headers(ctx, from, failure) {
		letter.Headers = slices.DeleteFunc(letter.Headers, func(old kgo.RecordHeader) bool { return old.Key == h.Key })
		letter.Headers = append(letter.Headers, kgo.RecordHeader{Key: h.Key, Value: []byte(h.Value)})
	}
	// Not ProduceSync, which ignores ctx once the record has been sent. Nor does the
	// record keep ctx: its end would fail other records that wait for that partition.
	letter.Context = context.WithoutCancel(ctx)
	confirmed := make(chan error, 1)
	client.Produce(ctx, letter, func(_ *kgo.Record, err error) { confirmed <- err })
	select {
	case err := <-confirmed:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
