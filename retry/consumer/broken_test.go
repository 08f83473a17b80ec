package consumer_test

import (
	"context"
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/consumer/consumertest"
)

// brokenAdapters has some mistakes in an adapter, and a rule that each one breaks.
var brokenAdapters = map[string]struct {
	breakIt func(*consumer.Queue[Message])
	rule    string
}{
	"no ack": {func(q *consumer.Queue[Message]) {
		q.Ack = func(context.Context, Message) error { return nil }
	}, "a_finished_message_does_not_come_again"},
	"ack on receipt": {func(q *consumer.Queue[Message]) {
		q.Check = func(m Message) error { return q.Ack(context.Background(), m) }
	}, "with_no_dead_letter_the_message_stays"},
	"no keep-alive": {func(q *consumer.Queue[Message]) { q.KeepAlive = nil }, "a_held_message_outlasts_its_lease"},
	"payload in the name": {func(q *consumer.Queue[Message]) {
		q.Name = func(m Message) string { return m.Body }
	}, "a_failed_dead_letter_leaves_the_message"},
}

// The suite has to fail here, so it runs in a process of its own.
func TestSuiteFindsABrokenAdapter(t *testing.T) {
	const variable = "REBOUND_BROKEN_ADAPTER"
	if broken, ok := brokenAdapters[os.Getenv(variable)]; ok {
		checkBroken(t, broken.breakIt)
		return
	}
	for name, broken := range brokenAdapters {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run", "^"+t.Name()+"$/"+broken.rule)
		cmd.Env = append(os.Environ(), variable+"="+name)
		output, err := cmd.CombinedOutput()
		assert.Error(t, err, name)
		assert.Regexp(t, regexp.MustCompile("--- FAIL: .*/"+broken.rule), string(output), name)
	}
}

func checkBroken(t *testing.T, breakIt func(*consumer.Queue[Message])) {
	consumertest.CheckAdapterInMemory(t, func(*testing.T) consumertest.Adapter[Message] {
		client := new(Client)
		q := queueOf(client)
		breakIt(&q)
		source := consumer.FromQueue(func(context.Context) (consumer.Queue[Message], error) { return q, nil })
		return consumertest.Adapter[Message]{
			Consume: consumertest.ConsumerOf(source), Publish: client.Send, Payload: func(m Message) string { return m.Body }, Lease: lease,
		}
	})
}
