package consumertest

import (
	"context"
	"fmt"
	"slices"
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

	// SetDown, if set, cuts every member off from the broker, or lets them reach it again.
	// A request that is made meanwhile must never arrive. The rules for a broker that is
	// away need it, and so does that for a crash, which is an end that the broker never hears of.
	SetDown func(down bool)
	// Revoke, if set, has the broker take back all that its members hold: it ends every
	// lease, or revokes every partition.
	Revoke func()
	// LimitDeliveries, if set, has a queue deliver each message at most n times. It is
	// called before anything is published or consumed.
	LimitDeliveries func(n int)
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
// subtest, for which it calls open. A rule that needs a field which the Adapter leaves
// out is skipped, and go test -v shows the reason. It runs on the real clock.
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
			skipped := false
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
				defer func() { skipped = t.Skipped() }()
				newTrial(h.Context(), t, open(t)).run(r)
			})
			if skipped {
				t.SkipNow() // A skip inside the bubble would show as a pass.
			}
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

func (x *trial[M]) isLog() bool { return x.Lease == 0 }

// needs skips the rule unless the Adapter has the field.
func (x *trial[M]) needs(field string, isSet bool) {
	x.t.Helper()
	if !isSet {
		x.t.Skipf("not checked: the Adapter has no %s", field)
	}
}

// needsQueue skips the rule on a log.
func (x *trial[M]) needsQueue() {
	x.t.Helper()
	if x.isLog() {
		x.t.Skip("not checked: the rule is for queues, and a Lease of 0 means a log")
	}
}

// outwaitLease lets the broker deliver again whatever is neither acknowledged nor renewed.
func (x *trial[M]) outwaitLease() { time.Sleep(x.Lease * 3 / 2) }

// publish stores n more messages, and returns their payloads.
func (x *trial[M]) publish(n int) (payloads []string) {
	x.t.Helper()
	for range n {
		payload := fmt.Sprintf("payload-%03d", x.published)
		x.published++
		x.send(payload)
		payloads = append(payloads, payload)
	}
	return payloads
}

func (x *trial[M]) send(payload string) {
	x.t.Helper()
	if err := x.Publish(payload); err != nil {
		x.t.Fatalf("publishing: %v", err)
	}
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
	x.outwaitLease()
	want = slices.Concat(want, x.publish(1))
	m.awaitResults(len(want))
	m.stop()
	x.expect("the next member's messages", m.calls(), want)
}

// expectGaps is expectLeft for messages that lie between finished ones. They may come in any
// order, and a log may repeat the others.
func (x *trial[M]) expectGaps(want []string) {
	x.t.Helper()
	m := x.start(retry.MaxRetries(0), retry.EachOptions[M]{}, nil)
	m.awaitFinished(want)
	x.outwaitLease()
	m.stop()
	if !x.isLog() {
		x.expect("the next member's messages", slices.Sorted(slices.Values(m.calls())), want)
	}
}
