package retry_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/retry/httpretry"
	"github.com/rebound-go/rebound/testutil"
)

const day = 24 * time.Hour

var errDown = retry.Outage(errFlaky)

func oneKey(int) string { return "" }

func protected(opts retry.BreakerOptions) retry.Policy {
	return every(s, 2).WithBreaker(retry.NewBreaker(opts))
}

// endless gives the numbers below n at once, and does not end.
func endless(n int) numbers { return operators.Concat(observable.Range(0, n), observable.Never[int]()) }

func failFor(err error, bad ...int) func(context.Context, int) (int, error) {
	return func(_ context.Context, v int) (int, error) {
		if slices.Contains(bad, v) {
			return 0, err
		}
		return v, nil
	}
}

// firstGiveUp returns when an item first gives up, or -1 if none does in a week.
func firstGiveUp(t *testing.T, each func(*testutil.Harness) observable.Observable[result]) (at time.Duration) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		at = -1
		failed := operators.Filter(each(h), func(r result) bool { return r.Err != nil })
		if _, err := operators.TakeUntil(failed, observable.Timer(7*day)).First(h.Context()); err == nil {
			at = h.Elapsed()
		}
	})
	return at
}

func TestWhichErrorsAreKnown(t *testing.T) {
	dial := &url.Error{Op: "Get", Err: &net.OpError{Op: "dial", Err: errFlaky}}
	for name, c := range map[string]struct {
		err  error
		opts retry.BreakerOptions
		want time.Duration
	}{
		"marked":              {fmt.Errorf("saving: %w", errDown), retry.BreakerOptions{}, day},
		"dial":                {dial, retry.BreakerOptions{}, day},
		"resolve":             {&net.DNSError{}, retry.BreakerOptions{}, day},
		"429":                 {retry.After(&httpretry.StatusError{Code: 429}, 1), retry.BreakerOptions{}, day},
		"503":                 {errors.Join(errFatal, &httpretry.StatusError{Code: 503}), retry.BreakerOptions{}, day},
		"500":                 {&httpretry.StatusError{Code: 500}, retry.BreakerOptions{}, 32 * s},
		"read":                {&net.OpError{Op: "read", Err: errFlaky}, retry.BreakerOptions{}, 32 * s},
		"an answer, too":      {retry.Permanent(errDown), retry.BreakerOptions{}, 0},
		"a Patience":          {errDown, retry.BreakerOptions{Patience: time.Hour}, time.Hour},
		"IsOutage rejects":    {dial, retry.BreakerOptions{IsOutage: func(error) bool { return false }}, 2 * s},
		"IsOutage accepts":    {errFlaky, retry.BreakerOptions{IsOutage: isFlaky, Patience: time.Hour}, -1},
		"a Check that passes": {errDown, retry.BreakerOptions{Check: func(context.Context) error { return nil }, Patience: time.Hour}, day},
	} {
		c.opts.Cooldown = backoff.Constant(time.Hour)
		assert.Equal(t, c.want, firstGiveUp(t, func(*testutil.Harness) observable.Observable[result] {
			return retry.Each(endless(3), protected(c.opts), options{Key: oneKey}, failFor(c.err, 1))
		}), name)
	}
	assert.NoError(t, retry.Outage(nil))
	assert.ErrorIs(t, errDown, errFlaky)
	assert.EqualError(t, errDown, "flaky")
}

func TestItemWithAKnownErrorGivesUpOnlyWhenItFailsAlone(t *testing.T) {
	for name, c := range map[string]struct {
		src  numbers
		bad  []int
		opts options
		ends bool
	}{
		"99 successes":             {endless(100), []int{0}, options{}, false},
		"100":                      {endless(101), []int{0}, options{}, true},
		"199 for two":              {endless(201), []int{0, 1}, options{}, false},
		"200 for two":              {endless(202), []int{0, 1}, options{}, true},
		"9 for two, at the end":    {observable.Range(0, 11), []int{0, 1}, options{}, false},
		"10 for two, at the end":   {observable.Range(0, 12), []int{0, 1}, options{}, true},
		"one for the last":         {observable.Range(0, 2), []int{0}, options{}, true},
		"none since, for the last": {observable.Range(0, 2), []int{1}, options{}, true},
		"none at all":              {observable.Range(0, 1), []int{0}, options{}, false},
		"five, at MaxPending":      {endless(6), []int{0}, options{MaxPending: 1}, true},
		"four, at MaxPending":      {endless(5), []int{0}, options{MaxPending: 1}, false},
	} {
		at := firstGiveUp(t, func(*testutil.Harness) observable.Observable[result] {
			return retry.Each(c.src, protected(retry.BreakerOptions{}), c.opts, failFor(errDown, c.bad...))
		})
		assert.Equal(t, c.ends, at < time.Hour, "%s: at %v", name, at)
		assert.Positive(t, at, name)
	}
}

func TestOneQuickGiveUp(t *testing.T) {
	for name, c := range map[string]struct {
		src  numbers
		bad  []int
		opts options
		want time.Duration
	}{
		"it holds up its key":     {endless(3), []int{1}, options{Key: oneKey}, 32 * s},
		"or all of MaxPending":    {endless(2), []int{1}, options{MaxPending: 1}, 32 * s},
		"or its source's end":     {observable.Range(0, 2), []int{1}, options{}, 32 * s},
		"it holds up nothing":     {endless(2), []int{1}, options{Key: oneKey}, 10 * time.Minute},
		"nothing has succeeded":   {endless(3), []int{0}, options{Key: oneKey}, 10 * time.Minute},
		"another has started too": {endless(6), []int{2, 3}, options{Key: parity}, 10 * time.Minute},
	} {
		assert.Equal(t, c.want, firstGiveUp(t, func(*testutil.Harness) observable.Observable[result] {
			return retry.Each(c.src, protected(retry.BreakerOptions{}), c.opts, failFor(errFlaky, c.bad...))
		}), name)
	}
}

func TestLongWaitWithAKnownErrorIsLoggedOnce(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var log logbook
		testutil.Record(h, retry.Each(endless(3), log.on(protected(retry.BreakerOptions{})), options{Key: oneKey}, failFor(errDown, 1)))
		h.Advance(time.Hour)
		assert.Len(t, slices.DeleteFunc(log.all(), func(line string) bool { return !strings.Contains(line, "since its error means an outage") }), 1)
	})
}

func TestAnswerClosesTheBreakerAndIsNoEvidence(t *testing.T) {
	everyEntry(t, func(r *rig) {
		b := tripped(r.ctx, r.T, breakerEvery(s, retry.BreakerOptions{}))
		r.h.Advance(s)
		_, err := r.run(retry.Policy{}.WithBreaker(b), fail(retry.Permanent(errDown)))
		assert.ErrorIs(r, err, errFlaky)
		assert.False(r, b.IsOpen())
	})
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		rec := testutil.Record(h, retry.Each(endless(2), protected(retry.BreakerOptions{}), options{}, func(_ context.Context, v int) (int, error) {
			return 0, []error{errFlaky, retry.Permanent(errFatal)}[v]
		}))
		h.Advance(9 * time.Minute)
		assert.Len(t, rec.Events(), 1)
	})
}

func TestDeadTenantEnds(t *testing.T) {
	for name, c := range map[string]struct {
		policy   func() retry.Policy
		from, by time.Duration
	}{
		"by default":       {func() retry.Policy { return protected(retry.BreakerOptions{}) }, day, 2*day + 3*time.Hour},
		"after a Patience": {func() retry.Policy { return protected(retry.BreakerOptions{Patience: 2 * day}) }, 2 * day, 4*day + 3*time.Hour},
		"not with Forever": {func() retry.Policy { return protected(retry.BreakerOptions{}).WithMaxRetries(math.MaxInt) }, 0, 0},
		"nor IsOutage":     {func() retry.Policy { return protected(retry.BreakerOptions{IsOutage: isFlaky}) }, 0, 0},
	} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			const items = 100
			store, dead, log := newDepot(h), c.policy(), callLog{h: h}
			for v := range items {
				store.send(v, time.Duration(v)*ms)
			}
			rec := testutil.Record(h, store.each(retry.Policy{}, options{PolicyFor: func(int) retry.Policy { return dead }}, func(_ context.Context, v int) (int, error) {
				log.note(v)
				return 0, errDown
			}))
			h.Advance(5 * day)
			if c.by == 0 {
				assert.Empty(t, rec.Events(), name)
				return
			}
			require.Len(t, rec.Events(), items, name)
			for _, e := range rec.Events() {
				require.NotEmpty(t, log.timesOf(e.Value.Input), "%s: it has run", name)
				assert.GreaterOrEqual(t, e.At, c.from, name)
				assert.Less(t, e.At, c.by, name)
			}
		})
	}
}

func TestProbesReadOnlySoFarBeyondTheLimits(t *testing.T) {
	for name, c := range map[string]struct {
		opts options
		want int
	}{
		"twice MaxPending": {options{MaxPending: 100}, 200},
		"at least 100":     {options{MaxPending: 5}, 100},
		"twice MaxBytes":   {options{MaxBytes: 300, Size: func(int) int { return 10 }}, 60},
	} {
		testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
			var m retry.Monitor
			c.opts.Monitor, c.opts.PolicyFor = &m, func(int) retry.Policy { return protected(retry.BreakerOptions{}) }
			testutil.Record(h, retry.Each(observable.Range(0, 5000), retry.Policy{}, c.opts, failing))
			h.Advance(5 * time.Minute)
			assert.Equal(t, c.want, m.Snapshot().Waiting, name)
		})
	}
}
