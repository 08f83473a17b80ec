package kafkaretry_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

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
