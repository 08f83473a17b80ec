//go:build go1.27

package rebound_test

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound"
	"github.com/rebound-go/rebound/observable"
	op "github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

func Example() {
	ctx, lines, policy := context.Background(), observable.Just("1", "2", "3"), retry.MaxRetries(3)

	numbers, err := rebound.From(lines).Retry(policy).TryMap(strconv.Atoi).Take(10).ToSlice(ctx)

	fmt.Println(numbers, err)
	// Output: [1 2 3] <nil>
}

func ExampleStream_Pipe() {
	fmt.Println(rebound.From(observable.Range(1, 5)).Batch(2, 0).Skip(1).Pipe(op.Flatten).ToSlice(context.Background()))
	// Output: [3 4 5] <nil>
}

func TestLongChainNeedsNoTypeArgument(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		feed := testutil.Marbles(h, "12-2468#")
		sum := func(_ context.Context, batch []int) (int, error) { return batch[0] + batch[len(batch)-1], nil }

		results, err := rebound.From(feed).Retry(twice).TryMap(strconv.Atoi).FilterMap(half).Distinct(10, strconv.Itoa).
			Take(4).Batch(2, 0).Each(twice, retry.EachOptions[[]int]{}, sum).Batch(5, 0).ToSlice(h.Context())

		require.NoError(t, err)
		assert.Equal(t, [][]retry.Result[[]int, int]{{{Input: []int{1, 2}, Value: 3, Attempts: 1}, {Input: []int{3, 4}, Value: 7, Attempts: 1}}}, results)
	})
}

func TestCallbacksReturnAnyProvider(t *testing.T) {
	subject := func(v int) *observable.Subject[string] {
		s := observable.NewReplaySubject[string](1)
		assert.NoError(t, s.Publish(t.Context(), strconv.Itoa(v)))
		s.Complete()
		return s
	}
	values, err := rebound.From(observable.Just(1, 2)).
		ConcatMap(func(v int) ints { return observable.Just(v + 1) }).
		MergeMap(1, func(v int) rebound.Stream[int] { return rebound.From(observable.Just(v)).Repeat(2) }).
		ConcatMap(subject).
		ConcatMap(func(v string) observable.Provider[string] { return observable.Just(v + "!") }).
		Concat(subject(9), observable.Just("end")).
		ToSlice(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"2!", "2!", "3!", "3!", "9", "end"}, values)
}

func TestConsumers(t *testing.T) {
	s, ctx := rebound.From(observable.Just(1, 2)).Concat(observable.Fail[int](io.EOF)), t.Context()
	var got []any
	sub := s.Subscribe(ctx, func(v int) { got = append(got, v) })
	<-sub.Done()
	got = append(got, sub.Err())
	err := s.ForEach(ctx, func(v int) error { got = append(got, v); return nil })
	got = append(got, err)
	for v, err := range s.All(ctx) {
		got = append(got, v, err)
	}
	assert.Equal(t, []any{1, 2, io.EOF, 1, 2, io.EOF, 1, nil, 2, nil, 0, io.EOF}, got)
	assert.Equal(t, "[1 2] EOF", fmt.Sprint(s.ToSlice(ctx)))
	assert.Equal(t, "1 <nil>", fmt.Sprint(s.First(ctx)))
}

type broken struct{}

func (broken) Observable() ints { panic(io.EOF) }

func TestMistakesNameTheMethod(t *testing.T) {
	var (
		s, ctx    = rebound.From(observable.Just(1)), t.Context()
		zero      rebound.Stream[int]
		noSubject *observable.Subject[int]
		noContext context.Context
		noInner   func(int) ints
	)
	for message, mistake := range map[string]func(){
		"rebound.From: src is nil":                              func() { rebound.From[int](nil) },
		"rebound.From: src is the zero Observable":              func() { rebound.From(ints{}) },
		"rebound.From: Subject.Observable: the receiver is nil": func() { rebound.From(noSubject) },
		"Stream.Filter: keep is nil":                            func() { s.Filter(nil) },
		"Stream.Batch: size is 0; it must be at least 1":        func() { s.Batch(0, 0) },
		"Stream.Retry: src is the zero Observable":              func() { zero.Retry(twice) },
		"Stream.Each: Workers is -1; it must be at least 0":     func() { s.Each(twice, retry.EachOptions[int]{Workers: -1}, call) },
		"Stream.SwitchMap: f is nil":                            func() { s.SwitchMap(noInner) },
		"Stream.Zip: b is nil":                                  func() { s.Zip(nil, pair) },
		"Stream.TakeUntil: signal is the zero Observable":       func() { s.TakeUntil(zero) },
		"Stream.Merge: one of sources is nil":                   func() { s.Merge(s, nil) },
		"Stream.Pipe: f is nil":                                 func() { s.Pipe[int](nil) },
		"Stream.Pipe: the receiver is the zero Observable":      func() { zero.Pipe(op.Share) },
		"Stream.Pipe: the result of f is the zero Observable":   func() { s.Pipe(func(ints) ints { return ints{} }) },
		"Stream.Subscribe: next is nil":                         func() { s.Subscribe(ctx, nil) },
		"Stream.ForEach: f is nil":                              func() { _ = s.ForEach(ctx, nil) },
		"Stream.All: ctx is nil":                                func() { s.All(noContext) },
		"Stream.ToSlice: the receiver is the zero Observable":   func() { _, _ = zero.ToSlice(ctx) },
		"Stream.First: ctx is nil":                              func() { _, _ = s.First(noContext) },
	} {
		assert.PanicsWithValue(t, message, mistake)
	}

	_, err := s.ConcatMap(func(int) observable.Provider[int] { return nil }).ToSlice(ctx)
	assert.EqualError(t, err, "panic: Stream.ConcatMap: the result of f is nil")
	_, err = s.ConcatMap(func(int) rebound.Stream[int] { return zero }).ToSlice(ctx)
	assert.EqualError(t, err, "panic: Stream.ConcatMap: the result of f is the zero Observable")

	assert.PanicsWithValue(t, io.EOF, func() { s.Merge(broken{}) })
	assert.PanicsWithValue(t, "mine", func() { _ = s.ForEach(ctx, func(int) error { panic("mine") }) })
}

func TestMethodsAllocateNoMoreForAValue(t *testing.T) {
	const values = 1000
	perValue := func(o ints) float64 {
		return testing.AllocsPerRun(10, func() { require.NoError(t, o.ForEach(t.Context(), func(int) error { return nil })) }) / values
	}
	src := observable.Range(0, values)
	functions := op.ConcatMap(retry.Stream(src, twice), func(v int) ints {
		return op.Flatten(op.Batch(op.TakeUntil(op.Map(observable.Just(v), parity), observable.Never[int]()), 1, 0))
	})
	methods := rebound.From(src).Retry(twice).ConcatMap(func(v int) rebound.Stream[int] {
		return rebound.From(observable.Just(v)).Map(parity).TakeUntil(observable.Never[int]()).Batch(1, 0).Pipe(op.Flatten)
	})
	assert.InDelta(t, perValue(functions), perValue(methods.Observable()), 0.1)
}
