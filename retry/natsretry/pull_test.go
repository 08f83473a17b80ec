package natsretry_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/natsretry"
	"github.com/rebound-go/rebound/test/brokertest"
)

func oneKey(jetstream.Msg) string { return "" }

// handBackAt runs a member whose messages all wait, and cancels it once the condition holds.
func (r *rig) handBackAt(opts options, condition func(*jetstream.ConsumerInfo) bool) {
	sub := r.start(hourly, opts, failing)
	r.awaitInfo("the fetch", condition)
	sub.Cancel()
	<-sub.Done()
}

func TestHandBackKeepsOrder(t *testing.T) {
	t.Parallel()
	for _, held := range []int{10, 10, 10, 10, 800} {
		r := newRig(t, jetstream.ConsumerConfig{AckWait: time.Hour})
		r.publish(2 * held)
		r.handBackAt(options{Key: oneKey, MaxPending: held}, func(i *jetstream.ConsumerInfo) bool { return i.NumAckPending == held })

		r.start(quickly, options{Key: oneKey}, r.handle)
		r.awaitAll()
		require.IsIncreasing(t, r.All())
	}
}

func TestSecondHandBackGoesAheadOfTheRestOfTheFirst(t *testing.T) {
	t.Parallel()
	for _, limit := range []int{-1, 8} {
		r := newRig(t, jetstream.ConsumerConfig{AckWait: time.Hour, MaxDeliver: limit})
		r.publish(50)
		opts := options{Key: oneKey, DeadLetter: natsretry.DeadLetterTo(r.js, "dead")}
		var delivered uint64
		for _, held := range []int{40, 3} {
			opts.MaxPending, delivered = held, delivered+uint64(held)
			r.handBackAt(opts, func(i *jetstream.ConsumerInfo) bool { return i.Delivered.Consumer == delivered })
		}
		r.start(quickly, opts, r.handle)
		r.awaitAll()
		assert.IsIncreasing(t, r.All())
	}
}

func TestHandBackAtMaxAckPendingKeepsOrder(t *testing.T) {
	slow(t)
	r := newRig(t, jetstream.ConsumerConfig{AckWait: time.Hour, MaxAckPending: 10})
	r.publish(30)
	r.handBackAt(options{Key: oneKey}, func(i *jetstream.ConsumerInfo) bool { return i.NumAckPending == 10 && i.NumWaiting == 1 })
	r.start(quickly, options{Key: oneKey}, r.handle)
	r.awaitAll()
	assert.IsIncreasing(t, r.All())
}

func TestSlowLinkDropsNoPull(t *testing.T) {
	slow(t)
	s := startServer(t, &server.Options{})
	r := rigOn(t, connect(t, s.ClientURL()), 1, jetstream.ConsumerConfig{AckWait: time.Hour})
	for n := range 400 {
		r.send(&nats.Msg{Subject: "in", Data: fmt.Appendf(nil, "%010000d", n)})
		r.published++
	}
	var err error
	r.consumer, err = connect(t, startProxy(t, s.Addr(), 1<<20).url).Consumer(t.Context(), "IN", "c")
	require.NoError(t, err)
	r.start(quickly, options{Workers: 400}, r.handle)
	r.awaitAll()
}

func TestStopsUnderALiveProducerStrandNothing(t *testing.T) {
	slow(t)
	r := newRig(t, jetstream.ConsumerConfig{AckWait: time.Hour})
	var producing sync.WaitGroup
	var enough atomic.Bool
	producing.Go(func() {
		for !enough.Load() {
			r.publish(1)
		}
	})
	for range 40 {
		stop, before := make(chan struct{}), len(r.All())
		sub := r.start(quickly, options{Stop: stop}, r.handle)
		brokertest.Await(t, "some work", func() bool { return len(r.All()) > before+20 })
		close(stop)
		assert.NoError(t, r.endOf(sub))
	}
	enough.Store(true)
	producing.Wait()
	r.start(quickly, options{}, r.handle)
	r.awaitAll()
	assert.Len(t, r.All(), r.published)
}

func TestReplicatedConsumerDropsNoPull(t *testing.T) {
	slow(t)
	r := rigOn(t, connect(t, startCluster(t).urls), 3, jetstream.ConsumerConfig{AckWait: time.Hour})
	r.publish(1000)
	r.start(quickly, options{MaxPending: 50}, r.handle)
	r.awaitAll()
	assert.IsIncreasing(t, r.All())
}

func TestMembersShareSlowWork(t *testing.T) {
	slow(t)
	r := newRig(t, jetstream.ConsumerConfig{})
	r.publish(100)
	var shares [2]atomic.Int32
	for i := range shares {
		r.start(quickly, options{}, func(ctx context.Context, m jetstream.Msg) (int, error) {
			<-time.After(50 * time.Millisecond) // the handler's work
			shares[i].Add(1)
			return r.handle(ctx, m)
		})
		brokertest.Await(t, "the member's first message", func() bool { return shares[i].Load() > 0 || r.Distinct() == 100 })
	}
	r.awaitAll()
	assert.InDelta(t, 50, shares[0].Load(), 30)
}

func TestMoreMembersThanMaxWaitingGoOn(t *testing.T) {
	slow(t)
	r := newRig(t, jetstream.ConsumerConfig{MaxWaiting: 1})
	ended := make(chan error, 4)
	for range cap(ended) {
		sub := r.start(quickly, options{}, r.handle)
		go func() {
			<-sub.Done()
			ended <- sub.Err()
		}()
	}
	assert.Never(t, func() bool { return len(ended) > 0 }, 15*time.Second, 100*time.Millisecond)
	r.publish(100)
	r.awaitAll()
}

func TestHeldBytesStayWithinMaxBytes(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{})
	for range 200 {
		_, err := r.js.Publish(t.Context(), "in", make([]byte, 50_000))
		require.NoError(t, err)
	}
	r.start(hourly, options{Workers: 100, MaxBytes: 1_000_000}, failing)
	r.awaitInfo("a full hand", func(i *jetstream.ConsumerInfo) bool { return i.NumAckPending >= 20 })
	r.neverInfo("more", func(i *jetstream.ConsumerInfo) bool { return i.NumAckPending > 21 })
}

// logbook is a policy's log.
type logbook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logbook) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logbook) count(words string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), words)
}

func (l *logbook) on(p retry.Policy) retry.Policy {
	return p.WithLogger(slog.New(slog.NewTextHandler(l, nil)))
}

func TestMessageThatLooksLikeAStatusIsReportedAndHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	for _, status := range []string{"shipped", "400", "404", "408"} {
		t.Run(status, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, jetstream.ConsumerConfig{AckWait: time.Hour})
			_, err := r.js.PublishMsg(t.Context(), &nats.Msg{Subject: "in", Header: nats.Header{"Status": {status}}})
			require.NoError(t, err)
			r.publish(20)
			var log logbook
			r.start(log.on(quickly), options{}, r.handle)
			brokertest.Await(t, "the others", func() bool { return r.Distinct() == 20 })
			brokertest.Await(t, "the report", func() bool { return log.count("a header named Status") == 1 })
		})
	}
}

func TestMessagesThatLookLikeAStatusStarveNoOther(t *testing.T) {
	slow(t)
	r := newRig(t, jetstream.ConsumerConfig{AckWait: 3 * time.Second})
	for _, status := range []string{"shipped", "100", "400", "404", "503"} {
		r.publish(20)
		_, err := r.js.PublishMsg(t.Context(), &nats.Msg{Subject: "in", Header: nats.Header{"Status": {status}}})
		require.NoError(t, err)
	}
	r.publish(20)
	r.start(quickly, options{}, r.handle)
	brokertest.Await(t, "the others", func() bool { return r.Distinct() == r.published })
}

func TestKeepAlivesAreNoMoreThanAckWaitNeeds(t *testing.T) {
	slow(t)
	r := newRig(t, jetstream.ConsumerConfig{AckWait: time.Minute})
	r.publish(100)
	acks, err := r.js.Conn().SubscribeSync("$JS.ACK.>")
	require.NoError(t, err)
	r.start(hourly, options{}, failing)
	r.awaitInfo("the fetch", func(i *jetstream.ConsumerInfo) bool { return i.NumAckPending == 100 })
	_, err = acks.NextMsg(5 * time.Second)
	assert.ErrorIs(t, err, nats.ErrTimeout)
}

func TestNoKeepAliveFillsTheBufferWhileTheServerIsAway(t *testing.T) {
	slow(t)
	s := startServer(t, &server.Options{})
	r := rigOn(t, connect(t, s.ClientURL()), 1, jetstream.ConsumerConfig{AckWait: time.Second})
	r.publish(1000)
	r.start(hourly, options{}, failing)
	r.awaitInfo("the fetch", func(i *jetstream.ConsumerInfo) bool { return i.NumAckPending == 1000 })
	s.Shutdown()
	brokertest.Await(t, "the client to notice", r.js.Conn().IsReconnecting)
	// One round of keep-alives, which may have been under way, takes about 60 KB.
	assert.Never(t, func() bool {
		buffered, _ := r.js.Conn().Buffered()
		return buffered > 100_000
	}, 5*time.Second, 100*time.Millisecond)
}

func TestCancelledMemberKeepsItsMessagesUntilItsHandlersReturn(t *testing.T) {
	slow(t)
	r := newRig(t, jetstream.ConsumerConfig{AckWait: 2 * time.Second})
	r.publish(1)
	var running atomic.Int32
	slowly := func(ctx context.Context, m jetstream.Msg) (int, error) {
		running.Add(1)
		<-time.After(5 * time.Second) // work that ignores its context
		return r.handle(ctx, m)
	}
	first := r.start(quickly, options{}, slowly)
	brokertest.Await(t, "the handler", func() bool { return running.Load() == 1 })
	first.Cancel()
	r.start(quickly, options{}, slowly)
	r.awaitAll()
	assert.EqualValues(t, 1, running.Load())
}

func TestProxyThatHangsUpIsRiddenOut(t *testing.T) {
	slow(t)
	s := startServer(t, &server.Options{})
	r := rigOn(t, connect(t, s.ClientURL()), 1, jetstream.ConsumerConfig{AckWait: 2 * time.Second})
	p := startProxy(t, s.Addr(), 1<<30)
	behind, err := connect(t, p.url).Consumer(t.Context(), "IN", "c")
	require.NoError(t, err)
	sub := operators.Take(natsretry.Consume(behind, quickly, options{}, r.handle), 20).Subscribe(t.Context(), func(result) {})
	r.publish(10)
	r.awaitAll()

	p.setHangingUp(true)
	r.publish(10)
	brokertest.Await(t, "several seconds of hanging up", func() bool { return p.hangUps.Load() > 50 })
	p.setHangingUp(false)
	require.NoError(t, r.endOf(sub))
	assert.Equal(t, 20, r.Distinct())
}

func TestMessagesAboveMaxRequestMaxBytesComeInOrder(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{AckWait: time.Hour, MaxRequestMaxBytes: 2000})
	for ; r.published < 200; r.published++ {
		width := 1
		if r.published%50 == 40 {
			width = 5000
		}
		r.send(&nats.Msg{Subject: "in", Data: fmt.Appendf(nil, "%0*d", width, r.published)})
	}
	var log logbook
	r.start(log.on(quickly), options{}, r.handle)
	r.awaitAll()
	assert.IsIncreasing(t, r.All())
	assert.Zero(t, log.count("Status"))
}
