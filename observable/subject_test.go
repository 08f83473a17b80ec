package observable_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/testutil"
)

func TestSubjectServesWhoeverIsSubscribed(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var subject observable.Subject[string]
		require.NoError(t, subject.Publish(h.Context(), "x"))
		early := testutil.Record(h, subject.Observable())
		require.NoError(t, subject.Publish(h.Context(), "a"))
		late := testutil.Record(h, subject.Observable())
		require.NoError(t, subject.Publish(h.Context(), "b"))
		subject.Fail(errBoom)
		subject.Complete()
		tooLate := testutil.Record(h, subject.Observable())

		early.Expect("(ab#)")
		late.Expect("(b#)")
		tooLate.Expect("#")
		assert.ErrorIs(t, subject.Publish(h.Context(), "c"), observable.ErrClosed)
	})
}

func TestSlowSubscriberHoldsUpPublish(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var subject observable.Subject[int]
		slow, quick := testutil.Record(h, subject.Observable()), testutil.Record(h, subject.Observable())
		slow.Pause()
		ctx, cancel := context.WithTimeout(h.Context(), time.Second)
		defer cancel()
		published := 0
		for subject.Publish(ctx, published) == nil {
			published++
		}
		assert.Equal(t, 64, published)
		assert.Len(t, quick.Events(), 64, "the value that timed out went to nobody")

		time.AfterFunc(time.Second, slow.Cancel)
		assert.NoError(t, subject.Publish(h.Context(), 64))
		assert.Equal(t, 2*time.Second, h.Elapsed())
	})
}

func TestSubscribersSeeOneOrder(t *testing.T) {
	var subject observable.Subject[int]
	var seen [3][]int
	var subs []*observable.Subscription
	for i := range seen {
		subs = append(subs, subject.Observable().Subscribe(t.Context(), func(v int) { seen[i] = append(seen[i], v) }))
	}
	var publishers sync.WaitGroup
	for p := range 4 {
		publishers.Go(func() {
			for v := range 1000 {
				assert.NoError(t, subject.Publish(t.Context(), 4*v+p))
			}
		})
	}
	publishers.Wait()
	subject.Complete()
	for _, sub := range subs {
		<-sub.Done()
	}
	assert.Len(t, seen[0], 4000)
	assert.Equal(t, seen[0], seen[1])
	assert.Equal(t, seen[0], seen[2])
}

func TestReplaySubjectGivesItsLastValuesFirst(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		subject := observable.NewReplaySubject[string](2)
		early := testutil.Record(h, subject.Observable())
		for _, v := range []string{"a", "b", "c"} {
			require.NoError(t, subject.Publish(h.Context(), v))
		}
		late := testutil.Record(h, subject.Observable())
		require.NoError(t, subject.Publish(h.Context(), "d"))
		subject.Fail(errBoom)

		testutil.Record(h, subject.Observable()).Expect("(cd#)")
		early.Expect("(abcd#)")
		late.Expect("(bcd#)")
	})
}

func TestLatestIsTheLastValueAccepted(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		subject := observable.NewReplaySubject[int](2)
		latest := func() string { return fmt.Sprint(subject.Latest()) }
		assert.Equal(t, "0 false", latest())

		slow := testutil.Record(h, subject.Observable())
		slow.Pause()
		ctx, cancel := context.WithTimeout(h.Context(), time.Second)
		defer cancel()
		for v := 0; subject.Publish(ctx, v) == nil; v++ {
			assert.Equal(t, fmt.Sprint(v, true), latest())
		}
		assert.Equal(t, "63 true", latest(), "the value that timed out does not count")

		time.AfterFunc(time.Second, slow.Cancel)
		require.NoError(t, subject.Publish(h.Context(), 100))
		subject.Fail(errBoom)
		require.ErrorIs(t, subject.Publish(h.Context(), 101), observable.ErrClosed)
		assert.Equal(t, "100 true", latest())
	})
}

func TestSubjectWithoutReplayHasNoLatest(t *testing.T) {
	var subject observable.Subject[int]
	require.NoError(t, subject.Publish(t.Context(), 1))
	assert.Equal(t, "0 false", fmt.Sprint(subject.Latest()))
}
