package kafkaretry_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rebound-go/rebound/retry/kafkaretry"
	"github.com/rebound-go/rebound/test/brokertest"
)

// allow lets the user "app" do something to whatever has a name that begins with prefix.
func (c *cluster) allow(kind kmsg.ACLResourceType, prefix string, operations ...kmsg.ACLOperation) {
	req := kmsg.NewPtrCreateACLsRequest()
	for _, operation := range operations {
		req.Creations = append(req.Creations, kmsg.CreateACLsRequestCreation{
			ResourceType: kind, ResourceName: prefix, ResourcePatternType: kmsg.ACLResourcePatternTypePrefixed,
			Principal: "User:app", Host: "*", Operation: operation, PermissionType: kmsg.ACLPermissionTypeAllow,
		})
	}
	resp, err := req.RequestWith(c.t.Context(), c.producer)
	require.NoError(c.t, err)
	for _, created := range resp.Results {
		require.Zero(c.t, created.ErrorCode)
	}
}

func TestDocumentedPermissionsSuffice(t *testing.T) {
	slow(t)
	const topic, group = kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeGroup
	guarded := []kgo.Opt{kgo.SeedBrokers(sharedBroker(t).SASLAddr()), login("secret")}
	c := newCluster(t, 1)
	c.produce(0, 1)
	producer, err := kgo.NewClient(guarded...)
	require.NoError(t, err)
	defer producer.Close()
	results := c.consume(every(100*time.Millisecond, 1), options{
		DeadLetter: kafkaretry.DeadLetterTo(producer, c.dead), Parking: kafkaretry.ParkIn(producer, "parked"), ParkAfter: time.Millisecond,
	}, fail, guarded...)

	c.allow(topic, c.in, kmsg.ACLOperationRead)
	c.allow(group, c.group, kmsg.ACLOperationRead)
	c.allow(topic, c.dead, kmsg.ACLOperationWrite)
	assert.ErrorIs(t, endOf(t, results), kerr.TopicAuthorizationFailed)

	c.allow(topic, c.tier(""), kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationCreate)
	c.allow(group, "parked."+c.group, kmsg.ACLOperationRead)
	brokertest.Await(t, "the permissions to take effect", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), brokertest.Patience/2)
		defer cancel()
		_, err := results.First(ctx)
		return err == nil
	})
	assert.Len(t, c.read(c.tier("1s")), 1)
	assert.Len(t, c.read(c.dead), 1)
}
