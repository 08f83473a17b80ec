// Package consumer runs [retry.Each] over any message broker, and delivers at
// least once. Packages natsretry and kafkaretry are built on it.
//
// An adapter describes its broker in one of two ways. A [Queue] lends each message
// for a time, and takes an acknowledgement for each, as JetStream and SQS do. A
// [Log] assigns partitions, and remembers one position in each, as Kafka does.
// [Consume] and [ConsumeBatch] do the rest: they keep to the limits, retry, drain,
// park, and decide what may be acknowledged.
//
// To store dead letters, an adapter adds the headers of [NewDeadLetter] to a copy of the
// message, and reads them with [ReadDeadLetter]. To park, it implements [retry.Parking] with
// [Parked] and [ReadParked], and sets Queue.ReceiveParked or Log.Due. A queue may park a
// message under the same ID, if an acknowledgement acts only on its own delivery.
//
// Package consumertest has a broker for testing handlers, and a suite for testing
// adapters. docs/brokers.md has the promise, and a whole adapter.
package consumer
