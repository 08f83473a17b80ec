package kafkaretry_test

import (
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/kafkaretry/test/localkafka"
	"github.com/rebound-go/rebound/test/brokertest"
)

// The service answers poison and an outage with the same error.
func TestOutageSetsAsideEveryPoisonRecordAndNoOther(t *testing.T) {
	slow(t)
	for name, key := range map[string]func(*kgo.Record) string{
		"no order":     ownKey,
		"997 keys":     func(r *kgo.Record) string { return strconv.Itoa(number(r) % 997) },
		"by partition": nil,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const partitions = 24
			c := newCluster(t, partitions)
			breaker := retry.NewBreaker(retry.BreakerOptions{Cooldown: backoff.Constant(200 * time.Millisecond)})
			opts := c.toDead()
			opts.Workers, opts.Key, opts.Monitor = 32, key, new(retry.Monitor)
			poisoned := func(n int) bool { return n%101 == 50 && n < 2000 }
			var down atomic.Bool
			var callsWhileDown atomic.Int32
			var j journal
			c.join(every(20*time.Millisecond, 2).WithBreaker(breaker), opts, j.except(func(r *kgo.Record) bool {
				if down.Load() {
					callsWhileDown.Add(1)
					return true
				}
				return poisoned(number(r))
			}))

			flow := func(until func() bool) {
				c.poll("the records to flow", func() bool {
					round := make([]*kgo.Record, partitions)
					for p := range round {
						round[p] = &kgo.Record{Topic: c.in, Partition: int32(p), Value: []byte(strconv.Itoa(c.produced))}
						c.produced++
					}
					c.send(round...)
					return until()
				})
			}
			flow(func() bool { return j.Distinct() > 300 })
			down.Store(true)
			flow(breaker.IsOpen)
			back := time.Now().Add(4 * time.Second)
			flow(func() bool { return time.Now().After(back) })
			down.Store(false)
			flow(func() bool { return opts.Monitor.Snapshot().GaveUp >= 20 })
			c.awaitNoLag()

			letters := numbers(c.read(c.dead))
			assert.Len(t, letters, 20)
			assert.Empty(t, slices.DeleteFunc(letters, poisoned))
			assert.Equal(t, c.produced-20, j.Distinct())
			assert.Less(t, callsWhileDown.Load(), int32(200))
			t.Logf("%d records, %d calls reached the dead service", c.produced, callsWhileDown.Load())
		})
	}
}

// reportsTrouble checks that a member says once that it has trouble, and once that it is over.
func (c *cluster) reportsTrouble(want string, begin, end func()) {
	var j journal
	opts, book := options{Monitor: new(retry.Monitor)}, new(logBook)
	c.join(book.of(quickly), opts, j.handle)
	c.produce(0, 10)
	c.awaitAll(&j)
	brokertest.Await(c.t, "a quiet start", func() bool { return opts.Monitor.Snapshot().SourceErr == nil })
	earlier := len(book.levels())

	begin()
	brokertest.Await(c.t, "the report", func() bool { return opts.Monitor.Snapshot().SourceErr != nil })
	time.Sleep(3 * time.Second)
	assert.ErrorContains(c.t, opts.Monitor.Snapshot().SourceErr, want)
	assert.Len(c.t, book.levels(), earlier+1)

	end()
	c.produce(0, 10)
	c.awaitAll(&j)
	brokertest.Await(c.t, "the all-clear", func() bool { return opts.Monitor.Snapshot().SourceErr == nil && len(book.levels()) > earlier+1 })
	assert.Equal(c.t, []slog.Level{slog.LevelError, slog.LevelInfo}, book.levels()[earlier:earlier+2])
}

func TestBrokerThatIsAwayIsReportedAndRiddenOut(t *testing.T) {
	slow(t)
	if onRealKafka {
		broker, err := localkafka.Start(t.Context(), 1)
		require.NoError(t, err)
		t.Cleanup(broker.Close)
		clusterAt(t, broker.Addrs(), 1).reportsTrouble("no broker answers",
			func() { broker.Stop(0) },
			func() { require.NoError(t, broker.Revive(t.Context())) })
		return
	}
	dir := kfake.DataDir(t.TempDir())
	var back *kfake.Cluster
	t.Cleanup(func() { back.Close() }) // After the member has left.
	c := newFake(t, 1, dir)
	port := int(netip.MustParseAddrPort(c.addrs[0]).Port())
	c.reportsTrouble("no broker answers", c.fake.Close, func() { back = kfake.MustCluster(kfake.Ports(port), dir) })
}

func TestPartitionThatCannotBeFetchedIsReported(t *testing.T) {
	slow(t)
	c := newFake(t, 1)
	var fault *kfake.FaultHandle
	c.reportsTrouble("KAFKA_STORAGE_ERROR",
		func() { fault, _ = refusal{kmsg.Fetch, kerr.KafkaStorageError}.start(c, -1) },
		func() { fault.Remove() })
}

func TestDeadLetterThatIsNotConfirmedIsReported(t *testing.T) {
	slow(t)
	c := newFake(t, 1)
	c.produce(0, 1)
	fault, _ := refusal{kmsg.Produce, kerr.NotEnoughReplicas}.start(c, -1)
	opts := c.toDead()
	opts.Monitor = new(retry.Monitor)
	c.join(retry.Policy{}, opts, fail)
	brokertest.Await(t, "the report", func() bool {
		return strings.Contains(fmt.Sprint(opts.Monitor.Snapshot().SourceErr), "producing to "+c.dead)
	})
	fault.Remove()
	c.awaitCommit(0, 1)
	brokertest.Await(t, "the all-clear", func() bool { return opts.Monitor.Snapshot().SourceErr == nil })
}
