package natsretry_test

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/natsretry"
	"github.com/rebound-go/rebound/test/brokertest"
)

// childVariable has the name of one of children, a space, and the server's URL.
const childVariable = "REBOUND_CHILD"

// children are consumers that run as processes of their own. They print the number
// of each message that they handle.
var children = map[string]func(jetstream.JetStream, jetstream.Consumer) observable.Observable[result]{
	"flaky":     flakyChild,
	"exiting":   exitingChild,
	"parking":   parkingChild,
	"measuring": measuringChild,
}

func TestMain(m *testing.M) {
	if name, url, ok := strings.Cut(os.Getenv(childVariable), " "); ok {
		log.Fatal(runChild(name, url))
	}
	// The tests mostly wait for servers' timers, so more of them can run than there are CPUs.
	if err := flag.Set("test.parallel", "12"); err != nil {
		log.Fatal(err)
	}
	os.Exit(m.Run())
}

func runChild(name, url string) error {
	conn, err := nats.Connect(url)
	if err != nil {
		return err
	}
	js, _ := jetstream.New(conn)
	c, err := js.Consumer(context.Background(), "IN", "c")
	if err != nil {
		return err
	}
	return children[name](js, c).ForEach(context.Background(), func(result) error { return nil })
}

// runChild runs a child until it exits, or kills it once enough says so.
func (r *rig) runChild(name string, enough func() bool) error {
	return r.NoteChild(r.t, childVariable+"="+name+" "+r.js.Conn().ConnectedUrl(), enough)
}

func flakyChild(_ jetstream.JetStream, c jetstream.Consumer) observable.Observable[result] {
	return natsretry.Consume(c, quickly, options{Workers: 4, MaxPending: 32}, func(ctx context.Context, m jetstream.Msg) (int, error) {
		if number(m)%3 == 0 && retry.AttemptFrom(ctx).Number < 4 {
			return 0, errFlaky
		}
		return fmt.Println(number(m))
	})
}

func TestKilledConsumerLosesNothing(t *testing.T) {
	slow(t)
	r := newRig(t, jetstream.ConsumerConfig{AckWait: time.Second})
	r.publish(3000)
	require.ErrorContains(t, r.runChild("flaky", func() bool { return len(r.All()) >= 500 }), "killed")
	require.Less(t, r.Distinct(), 3000)
	r.start(quickly, options{Workers: 4}, r.flaky)
	r.awaitAll()
}

// parkingChild parks every failure. A multiple of 10 is poison, and the numbers
// after those fail twice. A message that runs before it is due ends the child.
func parkingChild(js jetstream.JetStream, c jetstream.Consumer) observable.Observable[result] {
	opts := parkingIn(js)
	opts.Workers = 4
	return natsretry.Consume(c, retry.MaxRetries(4).WithBackoff(backoff.Constant(300*time.Millisecond)), opts, func(ctx context.Context, m jetstream.Msg) (int, error) {
		if due := opts.Parking.Progress(m).Due; time.Now().Before(due) {
			log.Fatalf("message %d runs before %v", number(m), due)
		}
		<-time.After(2 * time.Millisecond) // the handler's work
		if number(m)%10 == 0 || number(m)%10 == 1 && retry.AttemptFrom(ctx).Number < 3 {
			return 0, errFlaky
		}
		return fmt.Println(number(m))
	})
}

func TestParkedMessagesOutliveKillsAtRandomMoments(t *testing.T) {
	slow(t)
	r := newRig(t, jetstream.ConsumerConfig{AckWait: time.Second})
	r.publish(1000)
	finished := func() bool { return r.Distinct() == 900 && r.count("DEAD") == 100 }
	random, kills := rand.New(rand.NewPCG(1, 1)), 0
	// No child lives as long as a poison message's four waits, so its count must go on.
	for deadline := time.Now().Add(2 * brokertest.Patience); !finished(); kills++ {
		require.True(t, time.Now().Before(deadline), "%d handled, %d dead letters", r.Distinct(), r.count("DEAD"))
		end := time.Now().Add(time.Duration(50+random.IntN(1000)) * time.Millisecond)
		require.ErrorContains(t, r.runChild("parking", func() bool { return time.Now().After(end) }), "killed")
	}
	t.Logf("%d kills, %d duplicates", kills, len(r.All())-900)

	for _, letter := range r.stored("DEAD") {
		n, err := strconv.Atoi(string(letter.Data))
		require.NoError(t, err)
		read, err := consumer.ReadDeadLetter(letter.Header.Get)
		require.NoError(t, err)
		assert.Zero(t, n%10)
		assert.Equal(t, 5, read.Attempts)
		assert.Equal(t, []string{"in", "IN", strconv.Itoa(n + 1)}, []string{read.Origin.Address, read.Origin.Partition, read.Origin.Offset})
	}
}

const culprit = 250

func exitingChild(js jetstream.JetStream, c jetstream.Consumer) observable.Observable[result] {
	return natsretry.Consume(c, quickly, options{Workers: 8, DeadLetter: natsretry.DeadLetterTo(js, "dead")}, func(_ context.Context, m jetstream.Msg) (int, error) {
		if number(m) == culprit {
			os.Exit(3)
		}
		return fmt.Println(number(m))
	})
}

func TestMessageThatKillsTheProcessIsTheOnlyDeadLetter(t *testing.T) {
	slow(t)
	r := newRig(t, jetstream.ConsumerConfig{AckWait: time.Second, MaxDeliver: 8})
	r.publish(500)
	finished := func() bool { return r.Distinct() == 499 && r.count("DEAD") > 0 }
	starts := 0
	for ; !finished(); starts++ {
		require.Less(t, starts, 10)
		require.Error(t, r.runChild("exiting", finished))
	}
	t.Logf("%d starts, %d duplicates", starts, len(r.All())-499)
	letters := r.stored("DEAD")
	require.Len(t, letters, 1)
	assert.Equal(t, fmt.Sprint(culprit), string(letters[0].Data))
	assert.Contains(t, letters[0].Header.Get("Rebound-Error"), consumer.ErrDeliveries.Error())
}

func TestMessageThatWasOnlyHandedBackIsNotCondemned(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{AckWait: time.Hour, MaxDeliver: 8})
	r.publish(1)
	for range 5 {
		msg, err := r.consumer.Next()
		require.NoError(t, err)
		require.NoError(t, msg.Nak())
	}
	r.publish(20)
	r.start(quickly, options{DeadLetter: natsretry.DeadLetterTo(r.js, "dead")}, r.flaky)
	r.awaitAll()
	assert.Empty(t, r.stored("DEAD"))
}

func TestMaxDeliverNeedsADeadLetter(t *testing.T) {
	t.Parallel()
	r := newRig(t, jetstream.ConsumerConfig{MaxDeliver: 8})
	assert.ErrorContains(t, r.endOf(r.start(quickly, options{}, r.handle)), "8 or more with a DeadLetter")
}
