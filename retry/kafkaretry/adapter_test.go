package kafkaretry_test

import (
	"context"
	"net"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer/consumertest"
	"github.com/rebound-go/rebound/retry/kafkaretry"
)

// cutConn sends nothing while it is cut.
type cutConn struct {
	net.Conn
	cut *atomic.Bool
}

func (c cutConn) Write(p []byte) (int, error) {
	if c.cut.Load() {
		return 0, net.ErrClosed
	}
	return c.Conn.Write(p)
}

// openClients is a hook that counts them.
type openClients struct{ atomic.Int32 }

func (n *openClients) OnNewClient(*kgo.Client)    { n.Add(1) }
func (n *openClients) OnClientClosed(*kgo.Client) { n.Add(-1) }

// expelMembers has the broker take every member of the group for dead.
func (c *cluster) expelMembers() {
	req := kmsg.LeaveGroupRequest{Group: c.group}
	for _, m := range c.describe().Members {
		req.Members = append(req.Members, kmsg.LeaveGroupRequestMember{MemberID: m.MemberID})
	}
	_, err := req.RequestWith(c.t.Context(), c.producer)
	require.NoError(c.t, err)
}

func TestAdapter(t *testing.T) {
	slow(t)
	consumertest.CheckAdapter(t, func(t *testing.T) consumertest.Adapter[*kgo.Record] {
		t.Parallel()
		c, cut, clients := newCluster(t, 1), new(atomic.Bool), new(openClients)
		dial := kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			return cutConn{conn, cut}, err
		})
		return consumertest.Adapter[*kgo.Record]{
			Consume: func(p retry.Policy, opts options, handle func(context.Context, *kgo.Record) (struct{}, error)) observable.Observable[retry.Result[*kgo.Record, struct{}]] {
				return kafkaretry.Consume(c.options(dial, kgo.WithHooks(clients)), p, opts, handle)
			},
			Publish: func(payload string) error {
				return c.producer.ProduceSync(t.Context(), &kgo.Record{Topic: c.in, Value: []byte(payload)}).FirstErr()
			},
			Payload: ownKey,
			Parking: kafkaretry.ParkIn(c.producer, "parked"),
			SetDown: func(down bool) {
				if cut.Store(down); !down && clients.Load() == 0 {
					c.expelMembers() // They have crashed, and their sessions would run out in time.
				}
			},
			Revoke: c.expelMembers,
		}
	})
}
