package kafkaretry

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/retry/consumer"
)

// position is where the record was read, which for a parked one is not its origin.
func position(r *kgo.Record) consumer.Position {
	if t := ticketOf(r); t != nil {
		return t.at
	}
	return consumer.Position{Offset: r.Offset, Epoch: r.LeaderEpoch}
}

func after(r *kgo.Record) consumer.Position {
	at := position(r)
	at.Offset++
	return at
}

func name(r *kgo.Record) string {
	return fmt.Sprintf("offset %d of %v", r.Offset, partitionID{r.Topic, r.Partition})
}

func origin(r *kgo.Record, group string) consumer.Origin {
	if t := ticketOf(r); t != nil && t.damage != nil {
		from := t.parked.Origin // What is left of it: the parking topic is no place to replay to.
		from.Group = group
		return from
	}
	return consumer.Origin{
		Address: r.Topic, Partition: strconv.Itoa(int(r.Partition)), Offset: strconv.FormatInt(r.Offset, 10),
		Group: group, Time: r.Timestamp,
	}
}

func size(r *kgo.Record) int {
	n := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		n += len(h.Key) + len(h.Value)
	}
	return n
}

func key(r *kgo.Record) string { return string(r.Key) }

// clone returns a copy that does not keep the record's fetch alive.
func clone(r *kgo.Record) *kgo.Record {
	c := save(nil, r)
	for i, h := range c.Headers {
		c.Headers[i].Key = strings.Clone(h.Key)
	}
	return c
}

// save copies r into the memory of spare, which may be nil.
func save(spare, r *kgo.Record) *kgo.Record {
	if spare == nil {
		spare = new(kgo.Record)
	}
	key, value, headers := spare.Key, spare.Value, spare.Headers
	*spare = *r
	spare.Key, spare.Value = refill(key, r.Key), refill(value, r.Value)
	if r.Headers != nil {
		spare.Headers = slices.Grow(headers[:0], len(r.Headers))[:len(r.Headers)]
		for i, h := range r.Headers {
			spare.Headers[i] = kgo.RecordHeader{Key: h.Key, Value: refill(spare.Headers[i].Value, h.Value)}
		}
	}
	return spare
}

// refill copies data into buffer. It keeps nil apart from empty, as Kafka does.
func refill(buffer, data []byte) []byte {
	if buffer == nil || data == nil {
		return slices.Clone(data)
	}
	return append(buffer[:0], data...)
}

// lookup returns a function that gives the last value of a header, or "".
func lookup(headers []kgo.RecordHeader) func(key string) string {
	return func(key string) string {
		for _, h := range slices.Backward(headers) {
			if h.Key == key {
				return string(h.Value)
			}
		}
		return ""
	}
}

// copyTo returns a record for topic with r's key and value, and the headers given.
func copyTo(topic string, r *kgo.Record, own []kgo.RecordHeader, added []consumer.Header) *kgo.Record {
	headers := slices.Clone(own)
	for _, h := range added {
		headers = append(headers, kgo.RecordHeader{Key: h.Key, Value: []byte(h.Value)})
	}
	return &kgo.Record{Topic: topic, Key: r.Key, Value: r.Value, Headers: headers}
}
