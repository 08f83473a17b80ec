package consumertest

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/consumer"
	"github.com/rebound-go/rebound/testutil"
)

// Adapter is an adapter under test, on an empty queue or topic of its own.
type Adapter[M any] struct {
	// Consume is the adapter's consumer. Every subscription must be a member of one
	// group, which reads from the first message.
	Consume Consumer[M]
	// Publish stores a message, behind the earlier ones and in the same partition. It
	// returns when the broker has it.
	Publish func(payload string) error
	// Payload returns what Publish was given.
	Payload func(M) string
	// Lease is how long the broker lends a message, or 0 for a log. Several checks
	// wait for a lease to run out, so keep it to about a second.
	Lease time.Duration
	// Parking, if set, has the rules for parking checked too.
	Parking retry.Parking[M]
	// Unordered says that the broker keeps no order.
	Unordered bool
}

// Consumer is a function like [consumer.Consume], whose broker is already chosen.
type Consumer[M any] func(p retry.Policy, opts retry.EachOptions[M], handle func(context.Context, M) (struct{}, error)) observable.Observable[retry.Result[M, struct{}]]

// ConsumerOf returns [consumer.Consume] over src.
func ConsumerOf[M any](src consumer.Source[M]) Consumer[M] {
	return func(p retry.Policy, opts retry.EachOptions[M], handle func(context.Context, M) (struct{}, error)) observable.Observable[retry.Result[M, struct{}]] {
		return consumer.Consume(src, p, opts, handle)
	}
}

// CheckAdapter checks that an adapter keeps the consumers' promise. Each rule is a
// subtest, for which it calls open. It runs on the real clock.
func CheckAdapter[M any](t *testing.T, open func(*testing.T) Adapter[M]) {
	t.Helper()
	check.NotNil("consumertest.CheckAdapter", "open", open != nil)
	for _, r := range rules[M]() {
		t.Run(r.name, func(t *testing.T) { newTrial(t.Context(), t, open(t)).run(r) })
	}
}

// CheckAdapterInMemory is [CheckAdapter] on the virtual clock of [testutil.Run], for
// a broker that uses no socket.
func CheckAdapterInMemory[M any](t *testing.T, open func(*testing.T) Adapter[M]) {
	t.Helper()
	check.NotNil("consumertest.CheckAdapterInMemory", "open", open != nil)
	for _, r := range rules[M]() {
		t.Run(r.name, func(t *testing.T) {
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) { newTrial(h.Context(), t, open(t)).run(r) })
		})
	}
}

// trial is one rule's run on one adapter.
type trial[M any] struct {
	Adapter[M]
	t         *testing.T
	ctx       context.Context
	limit     time.Duration // on every wait
	published int
	members   []*runner[M]
}

func newTrial[M any](ctx context.Context, t *testing.T, a Adapter[M]) *trial[M] {
	return &trial[M]{Adapter: a, t: t, ctx: ctx, limit: time.Minute + 4*a.Lease}
}

func (x *trial[M]) run(r rule[M]) {
	defer func() {
		for _, m := range x.members {
			m.sub.Cancel()
			x.await("a cancelled consumer to end", m.sub.Done())
		}
	}()
	r.check(x)
}

// publish stores n more messages, and returns their payloads.
func (x *trial[M]) publish(n int) (payloads []string) {
	x.t.Helper()
	for range n {
		payload := fmt.Sprintf("payload-%03d", x.published)
		x.published++
		if err := x.Publish(payload); err != nil {
			x.t.Fatalf("publishing: %v", err)
		}
		payloads = append(payloads, payload)
	}
	return payloads
}

func (x *trial[M]) await(what string, happened <-chan struct{}) {
	x.t.Helper()
	select {
	case <-happened:
	case <-time.After(x.limit):
		x.t.Fatalf("waited %v for %s", x.limit, what)
	}
}

// expect compares payloads, in their order if the broker keeps one.
func (x *trial[M]) expect(what string, got, want []string) {
	x.t.Helper()
	if x.Unordered {
		got, want = slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))
	}
	if !slices.Equal(got, want) {
		x.t.Fatalf("%s:\n got %v\nwant %v", what, got, want)
	}
}

// expectLeft checks that a new member gets these messages, and then no old one.
func (x *trial[M]) expectLeft(want ...string) {
	x.t.Helper()
	m := x.start(retry.MaxRetries(0), retry.EachOptions[M]{}, nil)
	m.awaitResults(len(want))
	time.Sleep(x.Lease * 3 / 2)
	want = slices.Concat(want, x.publish(1))
	m.awaitResults(len(want))
	m.stop()
	x.expect("the next member's messages", m.calls(), want)
}

// runner is a subscription in a trial.
type runner[M any] struct {
	trial    *trial[M]
	sub      *observable.Subscription
	stopping chan struct{}
	changed  chan struct{} // has a token after a call or a result

	mu               sync.Mutex
	called, finished []string
}

// start subscribes. A nil handle succeeds.
func (x *trial[M]) start(p retry.Policy, opts retry.EachOptions[M], handle func(context.Context, string) error) *runner[M] {
	m := &runner[M]{trial: x, stopping: make(chan struct{}), changed: make(chan struct{}, 1)}
	opts.Stop = m.stopping
	m.sub = x.Consume(p, opts, func(ctx context.Context, message M) (struct{}, error) {
		m.note(&m.called, message)
		if handle == nil {
			return struct{}{}, nil
		}
		return struct{}{}, handle(ctx, x.Payload(message))
	}).Subscribe(x.ctx, func(r retry.Result[M, struct{}]) { m.note(&m.finished, r.Input) })
	x.members = append(x.members, m)
	return m
}

func (m *runner[M]) note(list *[]string, message M) {
	m.mu.Lock()
	defer m.mu.Unlock()
	*list = append(*list, m.trial.Payload(message))
	select {
	case m.changed <- struct{}{}:
	default:
	}
}

func (m *runner[M]) read(list *[]string) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(*list)
}

func (m *runner[M]) calls() []string   { return m.read(&m.called) }
func (m *runner[M]) results() []string { return m.read(&m.finished) }

func (m *runner[M]) awaitCalls(n int) {
	m.trial.t.Helper()
	m.awaitLength("calls of the handler", m.calls, n)
}

func (m *runner[M]) awaitResults(n int) {
	m.trial.t.Helper()
	m.awaitLength("results", m.results, n)
}

func (m *runner[M]) awaitLength(what string, list func() []string, n int) {
	x := m.trial
	x.t.Helper()
	for timeout := time.After(x.limit); len(list()) < n; {
		select {
		case <-m.changed:
		case <-m.sub.Done():
			if len(list()) < n {
				x.t.Fatalf("the consumer ended (error: %v) before %d %s; it had %v", m.sub.Err(), n, what, list())
			}
		case <-timeout:
			x.t.Fatalf("waited %v for %d %s, and had %v", x.limit, n, what, list())
		}
	}
}

// end waits for the stream to end, and returns how.
func (m *runner[M]) end() error {
	m.trial.t.Helper()
	m.trial.await("the consumer to end", m.sub.Done())
	return m.sub.Err()
}

// stop stops gracefully, and expects a completion.
func (m *runner[M]) stop() {
	m.trial.t.Helper()
	close(m.stopping)
	m.expectCompletion()
}

func (m *runner[M]) expectCompletion() {
	m.trial.t.Helper()
	if err := m.end(); err != nil {
		m.trial.t.Fatalf("a graceful stop ended with %v", err)
	}
}
