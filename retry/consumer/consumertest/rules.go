package consumertest

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/retry"
)

type rule[M any] struct {
	name  string
	check func(*trial[M])
}

func rules[M any]() []rule[M] {
	return []rule[M]{
		{"a finished message does not come again", (*trial[M]).finishes},
		{"a retry keeps its key's order", (*trial[M]).keepsOrder},
		{"a stored dead letter finishes its message", (*trial[M]).deadLetters},
		{"with no dead letter the message stays", (*trial[M]).staysWithoutDeadLetter},
		{"a failed dead letter leaves the message", (*trial[M]).staysAfterFailedDeadLetter},
		{"a cancellation keeps what is finished and returns the rest", (*trial[M]).cancels},
		{"a stop sees a running handler through", (*trial[M]).drains},
		{"stops under a live producer lose and repeat nothing", (*trial[M]).restarts},
		{"a full consumer takes no more and then goes on", (*trial[M]).keepsToMaxPending},
		{"a held message outlasts its lease", (*trial[M]).keepsAlive},
		{"two members never run one message at once", (*trial[M]).handsOver},
		{"a parked message comes back when due, with its count", (*trial[M]).parks},
		{"a long wait in parking holds up no short one", (*trial[M]).parksApart},
		{"a stop returns a message that has long to wait", (*trial[M]).stopsPromptly},
		{"finishing a message finishes no earlier one", (*trial[M]).finishesAlone},
		{"equal payloads are separate messages", (*trial[M]).tellsEqualsApart},
		{"a crash loses nothing", (*trial[M]).crashes},
		{"a broker that is away is reported and waited for", (*trial[M]).ridesOut},
		{"a revoked message does not run twice at once", (*trial[M]).getsRevokedBack},
		{"a member goes on after losing a lease to another", (*trial[M]).losesLease},
		{"a message is dead-lettered before its deliveries run out", (*trial[M]).countsDeliveries},
	}
}

var (
	errHandler = errors.New("the handler failed")
	hourly     = retry.Forever().WithBackoff(backoff.Constant(time.Hour))
	quickly    = retry.MaxRetries(2).WithBackoff(backoff.Constant(10 * time.Millisecond))
)

func oneKey[M any]() retry.EachOptions[M] {
	return retry.EachOptions[M]{Workers: 4, Key: func(M) string { return "" }}
}

// noOrder lets any two deliveries run at once, whatever the adapter's default key.
func noOrder[M any]() retry.EachOptions[M] {
	var keys atomic.Int64
	return retry.EachOptions[M]{Workers: 4, Key: func(M) string { return strconv.FormatInt(keys.Add(1), 10) }}
}

func failOn(bad ...string) func(context.Context, string) error {
	return func(_ context.Context, payload string) error {
		if slices.Contains(bad, payload) {
			return errHandler
		}
		return nil
	}
}

func blockUntil(release <-chan struct{}) func(context.Context, string) error {
	return func(ctx context.Context, _ string) error {
		select {
		case <-release:
		case <-ctx.Done():
		}
		return ctx.Err()
	}
}

func (x *trial[M]) finishes() {
	want := x.publish(50)
	m := x.start(quickly, retry.EachOptions[M]{}, nil)
	m.awaitResults(len(want))
	m.stop()
	x.expect("the handler's messages", m.calls(), want)
	x.expectLeft()
}

func (x *trial[M]) keepsOrder() {
	var want []string
	for _, payload := range x.publish(10) {
		want = append(want, payload, payload)
	}
	m := x.start(quickly, oneKey[M](), func(ctx context.Context, _ string) error {
		if retry.AttemptFrom(ctx).Number == 1 {
			return errHandler
		}
		return nil
	})
	m.awaitResults(10)
	m.stop()
	x.expect("the attempts", m.calls(), want)
}

func (x *trial[M]) deadLetters() {
	payloads := x.publish(3)
	var letters []string
	m := x.start(quickly, retry.EachOptions[M]{DeadLetter: func(_ context.Context, message M, _ error) error {
		letters = append(letters, x.Payload(message))
		return nil
	}}, failOn(payloads[1]))
	m.awaitResults(3)
	m.stop()
	x.expect("the dead letters", letters, payloads[1:2])
	x.expectLeft()
}

func (x *trial[M]) staysWithoutDeadLetter() { x.stays(nil, errHandler) }

func (x *trial[M]) staysAfterFailedDeadLetter() {
	refusal := errors.New("the dead letter was refused")
	x.stays(func(context.Context, M, error) error { return refusal }, refusal)
}

func (x *trial[M]) stays(deadLetter func(context.Context, M, error) error, want error) {
	payloads := x.publish(1)
	err := x.start(quickly, retry.EachOptions[M]{DeadLetter: deadLetter}, failOn(payloads[0])).end()
	if !errors.Is(err, want) {
		x.t.Fatalf("the stream ended with %v, which does not match %q", err, want)
	}
	if strings.Contains(err.Error(), payloads[0]) {
		x.t.Fatalf("the error shows the payload: %v", err)
	}
	x.expectLeft(payloads...)
}

func (x *trial[M]) cancels() {
	payloads := x.publish(13)
	var calls atomic.Int32
	m := x.start(hourly, oneKey[M](), func(context.Context, string) error {
		if calls.Add(1) > 3 {
			return errHandler
		}
		return nil
	})
	m.awaitCalls(4)
	m.cancel()
	x.expectLeft(without(payloads, m.calls()[:3])...)
}

func without(payloads, some []string) []string {
	return slices.DeleteFunc(slices.Clone(payloads), func(p string) bool { return slices.Contains(some, p) })
}

func (x *trial[M]) drains() {
	payloads := x.publish(5)
	release := make(chan struct{})
	m := x.start(quickly, retry.EachOptions[M]{}, blockUntil(release))
	m.awaitCalls(1)
	close(m.stopping)
	time.Sleep(50 * time.Millisecond) // A stop that cancels would have done so by now.
	close(release)
	m.expectCompletion()
	x.expect("the results after a stop", slices.Sorted(slices.Values(m.results())), slices.Sorted(slices.Values(m.calls())))
	x.expectLeft(without(payloads, m.results())...)
}

func (x *trial[M]) restarts() {
	var want, got []string
	for range 4 {
		m := x.start(quickly, retry.EachOptions[M]{}, nil)
		want = append(want, x.publish(5)...)
		m.awaitResults(1)
		want = append(want, x.publish(2)...)
		close(m.stopping)
		want = append(want, x.publish(3)...)
		m.expectCompletion()
		got = append(got, m.calls()...)
	}
	left := without(want, got)
	x.expect("the messages of four members in turn", slices.Concat(got, left), want)
	x.expectLeft(left...)
}

func (x *trial[M]) keepsToMaxPending() {
	const limit = 4
	want := x.publish(30)
	release := make(chan struct{})
	opts := retry.EachOptions[M]{Workers: 2 * limit, MaxPending: limit, Key: x.Payload}
	m := x.start(quickly, opts, blockUntil(release))
	m.awaitCalls(limit)
	time.Sleep(300 * time.Millisecond) // Long enough for a log to pause its partition.
	if calls := m.calls(); len(calls) != limit {
		x.t.Fatalf("with MaxPending %d, the handler has %v at once", limit, calls)
	}
	if queued := m.monitor.Snapshot().Queued; queued > 0 && !x.isLog() {
		x.t.Fatalf("with MaxPending %d, the member has %d messages more: Receive must keep to its Room", limit, queued)
	}
	want = append(want, x.publish(5)...)
	close(release)
	m.awaitResults(len(want))
	m.stop()
	x.expect("the handler's messages", slices.Sorted(slices.Values(m.calls())), want)
}

func (x *trial[M]) keepsAlive() {
	x.needsQueue()
	const held = 4
	x.publish(held)
	release := make(chan struct{})
	holder := x.start(quickly, retry.EachOptions[M]{Workers: held, MaxPending: held, Key: x.Payload}, blockUntil(release))
	holder.awaitCalls(held)
	other := x.start(quickly, retry.EachOptions[M]{}, nil)
	time.Sleep(x.Lease * 5 / 2)
	x.expect("the other member's messages", other.calls(), nil)
	close(release)
	holder.awaitResults(held)
}

// leaveGaps starts a member that finishes every second message, and holds the others.
func (x *trial[M]) leaveGaps() (m *runner[M], unfinished []string) {
	payloads := x.publish(4)
	unfinished = []string{payloads[0], payloads[2]}
	m = x.start(hourly, noOrder[M](), failOn(unfinished...))
	m.awaitFinished(without(payloads, unfinished))
	return m, unfinished
}

func (x *trial[M]) finishesAlone() {
	m, unfinished := x.leaveGaps()
	m.cancel()
	x.expectGaps(unfinished)
}

// tellsEqualsApart holds both at once, which is when an ID that they share makes them one.
func (x *trial[M]) tellsEqualsApart() {
	x.send("twin")
	x.send("twin")
	release := make(chan struct{})
	m := x.start(quickly, noOrder[M](), blockUntil(release))
	m.awaitCalls(2)
	close(release)
	m.awaitResults(2)
	m.stop()
	x.expectLeft()
}

// handsOver cancels a member whose handler is slow to return, as another joins.
func (x *trial[M]) handsOver() {
	want := x.publish(1)
	var running, overlapped atomic.Bool
	first := x.start(quickly, retry.EachOptions[M]{}, func(ctx context.Context, _ string) error {
		running.Store(true)
		defer running.Store(false)
		<-ctx.Done()
		time.Sleep(max(x.Lease*3/2, time.Second))
		return ctx.Err()
	})
	first.awaitCalls(1)
	first.sub.Cancel()
	second := x.start(quickly, retry.EachOptions[M]{}, func(context.Context, string) error {
		overlapped.Store(running.Load())
		return nil
	})
	second.awaitResults(1)
	if overlapped.Load() {
		x.t.Fatal("the second member ran the message before the first one's handler had returned")
	}
	x.expect("the second member's messages", second.calls(), want)
}

func (x *trial[M]) stopsPromptly() {
	payloads := x.publish(5)
	m := x.start(hourly, oneKey[M](), func(context.Context, string) error { return errHandler })
	m.awaitCalls(1)
	m.stop()
	x.expectLeft(payloads...)
}

func (x *trial[M]) parking() retry.EachOptions[M] {
	x.needs("Parking", x.Parking != nil)
	return retry.EachOptions[M]{Parking: x.Parking, ParkAfter: 500 * time.Millisecond}
}

// parks has one member park a message, and the next one park it again and finish it.
func (x *trial[M]) parks() {
	const wait = 2 * time.Second
	opts, payloads := x.parking(), x.publish(1)
	var mu sync.Mutex
	var numbers []int
	var failed time.Time
	handle := func(ctx context.Context, _ string) error {
		mu.Lock()
		defer mu.Unlock()
		if since := time.Since(failed); since < wait {
			x.t.Errorf("a message that was parked for %v ran after %v", wait, since)
		}
		numbers, failed = append(numbers, retry.AttemptFrom(ctx).Number), time.Now().Round(0)
		if len(numbers) < 3 {
			return errHandler
		}
		return nil
	}
	p := retry.MaxRetries(5).WithBackoff(backoff.Constant(wait))
	first := x.start(p, opts, handle)
	first.awaitCalls(1)
	first.stop()
	second := x.start(p, opts, handle)
	second.awaitResults(1)
	second.stop()
	if !slices.Equal(numbers, []int{1, 2, 3}) {
		x.t.Fatalf("the attempts were numbered %v", numbers)
	}
	x.expect("the results", second.results(), payloads)
	x.expectLeft()
}

func (x *trial[M]) parksApart() {
	opts, payloads := x.parking(), x.publish(2)
	opts.MaxPending = 1
	opts.PolicyFor = func(message M) retry.Policy {
		if x.Payload(message) == payloads[0] {
			return hourly
		}
		return retry.Forever().WithBackoff(backoff.Constant(time.Second))
	}
	m := x.start(hourly, opts, func(ctx context.Context, _ string) error {
		if retry.AttemptFrom(ctx).Number == 1 {
			return errHandler
		}
		return nil
	})
	m.awaitResults(1)
	m.stop()
	x.expect("the results", m.results(), payloads[1:])
}
