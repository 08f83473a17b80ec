package kafkaretry_test

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/kafkaretry"
)

// childOrders is the variable that makes the test binary a consumer.
const childOrders = "REBOUND_CHILD"

func (c *cluster) orders(protocol string) string {
	return childOrders + "=" + strings.Join(append([]string{protocol, c.group, c.in}, c.addrs...), " ")
}

// runChild prints the number of each record that it handles, until it is killed.
func runChild(orders string) {
	words := strings.Fields(orders)
	if words[0] == "parking" {
		log.Fatal(parkUntilKilled(words[3:], words[1], words[2]))
	}
	if words[0] == "stuck" {
		log.Fatal(stickUntilKilled(append(groupOptions(words[3:], words[1], words[2]), kgo.SessionTimeout(2*time.Second))))
	}
	group := append(groupOptions(words[3:], words[1], words[2]), protocols[words[0]], kgo.SessionTimeout(2*time.Second))
	log.Fatal(kafkaretry.Consume(group, quickly, options{Workers: 4, Key: ownKey, MaxPending: 8},
		func(ctx context.Context, r *kgo.Record) (int, error) {
			if number(r)%3 == 0 && retry.AttemptFrom(ctx).Number < 4 {
				return 0, errFlaky
			}
			return fmt.Println(number(r))
		}).ForEach(context.Background(), func(result) error { return nil }))
}

// outlivesAKilledMember needs a cluster of two partitions or more.
func (c *cluster) outlivesAKilledMember(t *testing.T, protocol string) {
	c.produce(0, 3000)
	c.produce(1, 3000)
	var j journal
	j.NoteUntilKilled(t, c.orders(protocol), func() bool { return len(j.All()) > 300 && c.committed(0) > 0 })
	require.Less(t, j.Distinct(), c.produced)

	c.join(quickly, options{Workers: 4, Key: ownKey}, j.flaky, protocols[protocol])
	c.awaitAll(&j)
}

func TestKilledMemberLosesNothing(t *testing.T) {
	slow(t)
	newCluster(t, 2).outlivesAKilledMember(t, "cooperative")
}

const (
	parkedAttempts = 4
	// A child that parks prints a record's number times noteBase, plus the attempt's.
	noteBase = 10
)

func isPoison(n int) bool { return n%20 == 0 }

// parkingHandler fails poison always, and every third record twice. An attempt that
// comes before it is due is noted as attempt 0.
func parkingHandler(parking retry.Parking[*kgo.Record], note func(int)) handler {
	return func(ctx context.Context, r *kgo.Record) (int, error) {
		n, attempt := number(r), retry.AttemptFrom(ctx).Number
		time.Sleep(2 * time.Millisecond)
		if time.Now().Before(parking.Progress(r).Due) {
			note(n * noteBase)
		}
		note(n*noteBase + attempt)
		if isPoison(n) || n%3 == 0 && attempt < 3 {
			return 0, errFlaky
		}
		return 0, nil
	}
}

// parkingMember is static, so that it takes the place of one that was killed at once.
func parkingMember(producer *kgo.Client, group []kgo.Opt, dead string, note func(int)) observable.Observable[result] {
	opts := options{Parking: kafkaretry.ParkIn(producer, "parked"), ParkAfter: time.Millisecond, DeadLetter: kafkaretry.DeadLetterTo(producer, dead)}
	policy := every(1800*time.Millisecond, parkedAttempts-1) // Each wait takes two tiers.
	return kafkaretry.Consume(append(group, kgo.InstanceID("only")), policy, opts, parkingHandler(opts.Parking, note))
}

func parkUntilKilled(brokers []string, group, topic string) error {
	producer, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.ProducerLinger(0))
	if err != nil {
		return err
	}
	results := parkingMember(producer, groupOptions(brokers, group, topic), strings.Replace(topic, "in-", "dead-", 1), func(n int) { fmt.Println(n) })
	return results.ForEach(context.Background(), func(result) error { return nil })
}

func TestKillsAtRandomLoseNoParkedRecord(t *testing.T) {
	slow(t)
	c := newCluster(t, 1)
	random := rand.New(rand.NewPCG(1, 2))
	var notes journal
	for range 8 {
		c.produce(0, 120)
		enough := len(notes.All()) + 20 + random.IntN(100)
		notes.NoteUntilKilled(t, c.orders("parking"), func() bool { return len(notes.All()) >= enough })
	}
	beforeLast := len(notes.All())
	sub := parkingMember(c.producer, c.options(), c.dead, notes.Note).Subscribe(t.Context(), func(result) {})
	defer func() {
		sub.Cancel()
		<-sub.Done()
	}()

	var needed, poison []int
	for n := range c.produced {
		switch {
		case isPoison(n):
			needed, poison = append(needed, n*noteBase+parkedAttempts), append(poison, n)
		case n%3 == 0:
			needed = append(needed, n*noteBase+3)
		default:
			needed = append(needed, n*noteBase+1)
		}
	}
	c.poll("every record's last attempt", func() bool {
		seen := slices.Sorted(slices.Values(notes.All()))
		needed = slices.DeleteFunc(needed, func(note int) bool {
			_, found := slices.BinarySearch(seen, note)
			return found
		})
		return len(needed) == 0 && c.admin.CaughtUp(t.Context(), "parked."+c.group, c.tier("1s")) == nil
	})
	for _, note := range notes.All() {
		assert.Contains(t, []int{1, 2, 3, parkedAttempts}, note%noteBase, "record %d ran early, or too often", note/noteBase)
	}
	last := notes.All()[beforeLast:]
	assert.True(t, slices.ContainsFunc(last, func(note int) bool { return note%noteBase > 1 && !slices.Contains(last, note-1) }),
		"the last member goes on with a count that another began")
	letters := c.read(c.dead)
	assert.Equal(t, poison, slices.Compact(slices.Sorted(slices.Values(numbers(letters)))))
	for _, r := range letters {
		letter, err := kafkaretry.ReadDeadLetter(r)
		require.NoError(t, err)
		assert.Equal(t, []string{c.in, "0", string(r.Value)}, []string{letter.Origin.Address, letter.Origin.Partition, letter.Origin.Offset})
		assert.Equal(t, parkedAttempts, letter.Attempts)
	}
	t.Logf("%d records, none lost, %d attempts repeated", c.produced, len(notes.All())-notes.Distinct())
}
