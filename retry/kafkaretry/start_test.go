package kafkaretry_test

import (
	"context"
	"flag"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/kafkaretry"
	"github.com/rebound-go/rebound/test/brokertest"
)

var firstStarts = flag.Int("first-starts", 12, "how many new groups TestFirstStartsLoseNothing starts")

func TestRecordsThatArriveBetweenLookUpsAreNotSkipped(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]kgo.Offset{
		"at the start":    kgo.NewOffset().AtStart(),
		"at an offset":    kgo.NewOffset().At(0),
		"before the end":  kgo.NewOffset().AtEnd().Relative(-5),
		"an hour back":    kgo.LookbackOffset(time.Hour),
		"from an instant": kgo.NewOffset().AfterMilli(time.Now().UnixMilli() - 1),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newFake(t, 1)
			c.produce(0, 3)
			// The end is given as it was before the records came, and the rest as it is after.
			c.fake.ControlKey(int16(kmsg.ListOffsets), func(r kmsg.Request) (kmsg.Response, error, bool) {
				req := r.(*kmsg.ListOffsetsRequest)
				if req.IsolationLevel != 0 || req.Topics[0].Partitions[0].Timestamp != -1 {
					return nil, nil, false
				}
				resp := req.ResponseKind().(*kmsg.ListOffsetsResponse)
				resp.Topics = []kmsg.ListOffsetsResponseTopic{{Topic: c.in, Partitions: []kmsg.ListOffsetsResponseTopicPartition{{Offset: 0}}}}
				return resp, nil, true
			})
			var j journal
			c.join(quickly, options{}, j.handle, kgo.ConsumeStartOffset(start))
			c.awaitCommit(0, 3)
			assert.Equal(t, []int{0, 1, 2}, j.All())
		})
	}
}

// laggard is a connection that takes a random time over each request.
type laggard struct{ net.Conn }

func (l laggard) Write(p []byte) (int, error) {
	time.Sleep(rand.N(10 * time.Millisecond))
	return l.Conn.Write(p)
}

var lagging = kgo.Dialer(func(ctx context.Context, network, host string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, host)
	if err != nil {
		return nil, err
	}
	return laggard{conn}, nil
})

// onRequest is a hook that hears of each request that a client has sent.
type onRequest func(kmsg.Key)

func (hear onRequest) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	hear(kmsg.Key(key))
}

// Each partition gets its first record at a random moment of the group's start. Every
// record is parked once, which happens at a random moment of the parking group's start.
func TestFirstStartsLoseNothing(t *testing.T) {
	slow(t)
	const partitions = 4
	for n := range *firstStarts {
		t.Run(strconv.Itoa(n), func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, partitions)
			opts := options{Parking: kafkaretry.ParkIn(c.client(lagging, kgo.ProducerLinger(0)), "parked"), ParkAfter: time.Millisecond}
			starting, begin := context.WithTimeout(t.Context(), brokertest.Patience)
			defer begin()
			var j journal
			c.join(every(10*time.Millisecond, 1), opts, j.secondTime, lagging, kgo.WithHooks(onRequest(func(key kmsg.Key) {
				if key == kmsg.OffsetFetch {
					begin()
				}
			})))

			<-starting.Done()
			var arriving sync.WaitGroup
			for p := range partitions {
				arriving.Go(func() {
					time.Sleep(rand.N(40 * time.Millisecond))
					r := &kgo.Record{Topic: c.in, Partition: int32(p), Value: []byte(strconv.Itoa(p))}
					assert.NoError(t, c.producer.ProduceSync(t.Context(), r).FirstErr())
				})
			}
			arriving.Wait()
			c.awaitNoLag()
			c.poll("an empty tier", func() bool { return c.admin.CaughtUp(t.Context(), "parked."+c.group, c.tier("1s")) == nil })
			assert.Equal(t, partitions, j.Distinct())
		})
	}
}

func TestGroupThatStartsAtTheEndWaitsToLearnIt(t *testing.T) {
	slow(t)
	c := newFake(t, 1)
	c.produce(0, 2)
	fault, _ := refusal{kmsg.ListOffsets, kerr.NotLeaderForPartition}.start(c, -1)
	opts := options{Monitor: new(retry.Monitor)}
	c.join(quickly, opts, succeed, atEnd)
	brokertest.Await(t, "the trouble to show", func() bool { return opts.Monitor.Snapshot().SourceErr != nil })
	fault.Remove()
	c.awaitCommit(0, 2)
}
