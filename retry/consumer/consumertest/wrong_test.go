package consumertest_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/retry/consumer/consumertest"
)

// spoiled is an adapter that begins as the right one.
type spoiled struct {
	consumer.Queue[message]
	right  consumer.Queue[message]
	broker *consumertest.Broker[string]
}

const (
	ruleOfAway  = "a broker that is away is reported and waited for"
	ruleOfLease = "a held message outlasts its lease"
)

// mistakes has, for each wrong adapter, a rule that it breaks, and the hook which that needs.
var mistakes = []struct {
	name, rule, hook string
	spoil            func(*spoiled)
}{
	{"a cumulative ack", "finishing a message finishes no earlier one", "", func(q *spoiled) {
		q.Ack = func(ctx context.Context, m message) (err error) {
			for _, other := range q.broker.Unfinished() {
				if other.Offset <= m.Offset {
					err = errors.Join(err, q.right.Ack(ctx, other))
				}
			}
			return err
		}
	}},
	{"an ack on receipt, and a publish at hand-back", "a crash loses nothing", "SetDown", func(q *spoiled) {
		q.Check = func(m message) error { return q.right.Ack(context.Background(), m) }
		q.HandBack = func(ctx context.Context, held []message) error {
			if err := q.right.HandBack(ctx, nil); err != nil { // Publish would work while the broker is down.
				return err
			}
			for _, m := range held {
				q.broker.Publish(m.Key, m.Value)
			}
			return nil
		}
	}},
	{"an ack that swallows errors", ruleOfAway, "SetDown", func(q *spoiled) {
		q.Ack = func(ctx context.Context, m message) error {
			_ = q.right.Ack(ctx, m)
			return nil
		}
	}},
	{"an id from the payload", "equal payloads are separate messages", "", func(q *spoiled) {
		q.ID = func(m message) string { return m.Value }
	}},
	{"an id from the receipt", "a revoked message does not run twice at once", "Revoke", func(q *spoiled) {
		q.ID = func(m message) string { return fmt.Sprint(q.right.ID(m), "/", m.Deliveries) }
	}},
	{"a failed receive is permanent", ruleOfAway, "SetDown", func(q *spoiled) {
		q.Receive = func(ctx context.Context, room consumer.Room, deliver func(message)) error {
			return retry.Permanent(q.right.Receive(ctx, room, deliver))
		}
	}},
	{"a failed ack is permanent", ruleOfAway, "SetDown", func(q *spoiled) {
		q.Ack = func(ctx context.Context, m message) error { return retry.Permanent(q.right.Ack(ctx, m)) }
	}},
	{"a failed renewal is permanent", ruleOfAway, "SetDown", func(q *spoiled) {
		q.KeepAlive = func(ctx context.Context, held []message) error { return retry.Permanent(q.right.KeepAlive(ctx, held)) }
	}},
	{"a lost lease is permanent", "a member goes on after losing a lease to another", "Revoke", func(q *spoiled) {
		q.KeepAlive = func(ctx context.Context, held []message) error {
			if len(q.broker.Unfinished()) < len(held) {
				return retry.Permanent(errors.New("no such message"))
			}
			return q.right.KeepAlive(ctx, held)
		}
	}},
	{"the room is ignored", "a full consumer takes no more and then goes on", "", func(q *spoiled) {
		q.Receive = func(ctx context.Context, room consumer.Room, deliver func(message)) error {
			room.Messages = 10
			return q.right.Receive(ctx, room, deliver)
		}
	}},
	{"only the first lease is renewed", ruleOfLease, "", func(q *spoiled) {
		q.KeepAlive = func(ctx context.Context, held []message) error { return q.right.KeepAlive(ctx, held[:1]) }
	}},
	{"a lease is renewed only once", ruleOfLease, "", func(q *spoiled) {
		var once sync.Once
		q.KeepAlive = func(ctx context.Context, held []message) (err error) {
			once.Do(func() { err = q.right.KeepAlive(ctx, held) })
			return err
		}
	}},
	{"the count of deliveries is always 1", "a message is dead-lettered before its deliveries run out", "LimitDeliveries", func(q *spoiled) {
		if q.Deliveries != nil {
			q.Deliveries = func(m message) (int, int) {
				_, limit := q.right.Deliveries(m)
				return 1, limit
			}
		}
	}},
}

// check runs the suite with at most one hook. It claims no order, so that no mistake shows by that alone.
func check(t *testing.T, hook string, spoil func(*spoiled)) {
	consumertest.CheckAdapterInMemory(t, func(*testing.T) consumertest.Adapter[message] {
		b, full := newQueue()
		source := consumer.FromQueue(func(context.Context) (consumer.Queue[message], error) {
			right := b.Adapter()
			q := &spoiled{right, right, b}
			spoil(q)
			return q.Queue, nil
		})
		a := consumertest.Adapter[message]{Consume: consumertest.ConsumerOf(source), Publish: full.Publish, Payload: full.Payload, Lease: lease, Unordered: true}
		switch hook {
		case "SetDown":
			a.SetDown = full.SetDown
		case "Revoke":
			a.Revoke = full.Revoke
		case "LimitDeliveries":
			a.LimitDeliveries = full.LimitDeliveries
		}
		return a
	})
}

const inChild = "REBOUND_SUITE_IN_CHILD"

// again runs the test in a process of its own, where it may fail, and returns what go test -v shows.
func again(t *testing.T) (string, error) {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run", "^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), inChild+"=1")
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func subtest(names ...string) string { return strings.ReplaceAll(strings.Join(names, "/"), " ", "_") }

func TestWrongAdaptersFailTheSuite(t *testing.T) {
	if os.Getenv(inChild) != "" {
		for _, m := range mistakes {
			t.Run(m.name, func(t *testing.T) { check(t, m.hook, m.spoil) })
			t.Run("without "+m.name, func(t *testing.T) { check(t, m.hook, func(*spoiled) {}) })
		}
		return
	}
	output, err := again(t)
	require.Error(t, err)
	for _, m := range mistakes {
		assert.True(t, strings.Contains(output, "--- FAIL: "+subtest(t.Name(), m.name, m.rule)+" "), "the suite passed %s", m.name)
		assert.True(t, strings.Contains(output, "--- PASS: "+subtest(t.Name(), "without "+m.name)+" "), "the suite failed without %s", m.name)
	}
}

func TestSuiteSaysWhatItSkippedAndWhy(t *testing.T) {
	if os.Getenv(inChild) != "" {
		check(t, "", func(*spoiled) {})
		return
	}
	output, err := again(t)
	require.NoError(t, err, output)
	for _, m := range mistakes {
		name := subtest(t.Name(), m.rule)
		if m.hook == "" {
			assert.Contains(t, output, "--- PASS: "+name)
			continue
		}
		assert.Contains(t, output, "--- SKIP: "+name)
		assert.Regexp(t, name+`\n.*the Adapter has no `+m.hook, output)
	}
}
