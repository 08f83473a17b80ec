package kafkaretry_test

import (
	"context"
	"flag"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/retry/kafkaretry/test/localkafka"
)

// onRealKafka has the tests use Apache Kafka wherever they need nothing of kfake's.
var onRealKafka = os.Getenv("REBOUND_REAL_KAFKA") != ""

var shared struct {
	once   sync.Once
	broker *localkafka.Cluster
	err    error
}

// sharedBroker returns the one real broker of the tests that do it no harm.
func sharedBroker(t testing.TB) *localkafka.Cluster {
	needRealKafka(t)
	shared.once.Do(func() { shared.broker, shared.err = localkafka.Start(context.Background(), 1) })
	require.NoError(t, shared.err)
	return shared.broker
}

func needRealKafka(t testing.TB) {
	if !onRealKafka {
		t.Skip("skipped, since it needs Apache Kafka: set REBOUND_REAL_KAFKA=1")
	}
}

// slow marks a parallel test that waits for seconds of real time.
func slow(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for seconds")
	}
	t.Parallel()
}

// TestMain doubles as the consumer that gets killed.
func TestMain(m *testing.M) {
	if orders := os.Getenv(childOrders); orders != "" {
		runChild(orders)
	}
	_ = flag.Set("test.parallel", "12") // The tests mostly wait. The command line overrides this.
	m.Run()
	if shared.broker != nil {
		shared.broker.Close()
	}
}
