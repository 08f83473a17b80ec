package consumertest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
)

// runner is a subscription in a trial.
type runner[M any] struct {
	trial    *trial[M]
	sub      *observable.Subscription
	monitor  retry.Monitor
	stopping chan struct{}
	changed  chan struct{} // has a token after a call or a result

	mu               sync.Mutex
	called, finished []string
}

// start subscribes. A nil handle succeeds.
func (x *trial[M]) start(p retry.Policy, opts retry.EachOptions[M], handle func(context.Context, string) error) *runner[M] {
	m := &runner[M]{trial: x, stopping: make(chan struct{}), changed: make(chan struct{}, 1)}
	opts.Stop, opts.Monitor = m.stopping, &m.monitor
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
	m.await(fmt.Sprint(n, " calls of the handler"), func() bool { return len(m.calls()) >= n })
}

func (m *runner[M]) awaitResults(n int) {
	m.trial.t.Helper()
	m.await(fmt.Sprint(n, " results"), func() bool { return len(m.results()) >= n })
}

func (m *runner[M]) awaitFinished(payloads []string) {
	m.trial.t.Helper()
	m.await(fmt.Sprint("the results of ", payloads), func() bool { return len(without(payloads, m.results())) == 0 })
}

func (m *runner[M]) seesBrokerAway() bool { return m.monitor.Snapshot().SourceErr != nil }

// await also polls, since a Monitor does not say when it changes.
func (m *runner[M]) await(what string, happened func() bool) {
	x := m.trial
	x.t.Helper()
	for timeout := time.After(x.limit); !happened(); {
		select {
		case <-m.changed:
		case <-time.After(50 * time.Millisecond):
		case <-m.sub.Done():
			if !happened() {
				x.t.Fatalf("the consumer ended (error: %v) before %s; it had the calls %v and the results %v", m.sub.Err(), what, m.calls(), m.results())
			}
		case <-timeout:
			x.t.Fatalf("waited %v for %s, and had the calls %v and the results %v", x.limit, what, m.calls(), m.results())
		}
	}
}

// cancel cancels the subscription, and expects it to end for that reason.
func (m *runner[M]) cancel() {
	m.trial.t.Helper()
	m.sub.Cancel()
	if err := m.end(); !errors.Is(err, context.Canceled) {
		m.trial.t.Fatalf("a cancelled stream ended with %v", err)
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
