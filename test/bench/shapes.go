package main

import (
	"context"
	"iter"
	"sync"
	"time"

	"github.com/samber/ro"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
)

// shapeWorkloads have the sources and sinks of real programs, with one Map between.
var shapeWorkloads = []workload{
	shape("seq", "FromSeq into All, per value", func(n int) int { return all(tripled(observable.FromSeq(upTo(n)))) }, roPushed),
	{id: "just", title: "Just(1) into ToSlice, per subscription", want: triple, contenders: []contender{{"Rebound", just}, {"ro", roJust}}},
	subjectShape("subject1", "Subject to 1 subscriber, per value", 1),
	subjectShape("subject8", "Subject to 8 subscribers, per value", 8),
	shape("chan", "An unbuffered FromChan into ForEach, per value",
		func(n int) int { return forEach(tripled(observable.FromChan(sending(n)))) },
		func(n int) int { return roSum(roTripled(ro.FromChannel(sending(n)))) }),
	shape("chanretry", "The same through Stream, per value",
		func(n int) int { return forEach(retry.Stream(tripled(observable.FromChan(sending(n))), policy)) },
		func(n int) int {
			return roSum(ro.RetryWithConfig[int](ro.RetryConfig{MaxRetries: 3})(roTripled(ro.FromChannel(sending(n)))))
		}),
	shape("concatmap", "ConcatMap to FromFunc into ForEach, per value",
		func(n int) int {
			return forEach(operators.ConcatMap(observable.Range(0, n), func(v int) observable.Observable[int] {
				return observable.FromFunc(func(ctx context.Context) (int, error) { return handle(ctx, v) })
			}))
		},
		func(n int) int {
			return roSum(ro.FlatMap(func(v int) ro.Observable[int] { return ro.Start(func() int { return triple(v) }) })(roRange(n)))
		}),
	shape("buffered", "Create through a Buffer of 256 into ForEach, per value",
		func(n int) int { return forEach(operators.Buffer(tripled(created(n)), 256)) }, roPushed),
	shape("unbuffered", "Create into ForEach, per value", func(n int) int { return forEach(tripled(created(n))) }, roPushed),
	shape("mergemap", "MergeMap to Just, per value",
		func(n int) int {
			return subscribe(operators.MergeMap(observable.Range(0, n), 8, func(v int) observable.Observable[int] { return observable.Just(triple(v)) }))
		},
		func(n int) int {
			return roSum(ro.MergeMap(func(v int64) ro.Observable[int] { return ro.Just(triple(int(v))) })(ro.Range(0, int64(n))))
		}),
	shape("groupby", "GroupBy with 16 keys, per value", groupBy, roGroupBy),
	shape("batch", "Batch of 100, per value",
		func(n int) int {
			return subscribe(operators.Map(operators.Batch(tripled(observable.Range(0, n)), 100, time.Second), total))
		},
		func(n int) int {
			return roSum(ro.Map(total)(ro.BufferWithTimeOrCount[int](100, time.Second)(roTripled(roRange(n)))))
		}),
	shape("timeout", "Timeout, per value",
		func(n int) int { return subscribe(operators.Timeout(tripled(observable.Range(0, n)), time.Minute)) },
		func(n int) int { return roSum(ro.Timeout[int](time.Minute)(roTripled(roRange(n)))) }),
}

func shape(id, title string, ours, theirs func(n int) int) workload {
	return workload{id: id, title: title, want: sumOfTriples, contenders: []contender{{"Rebound", ours}, {"ro", theirs}}}
}

func tripled(src observable.Observable[int]) observable.Observable[int] {
	return operators.Map(src, triple)
}

var roTripled = ro.Map(triple)

func total(values []int) (sum int) {
	for _, v := range values {
		sum += v
	}
	return sum
}

func upTo(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := range n {
			if !yield(i) {
				return
			}
		}
	}
}

func sending(n int) <-chan int {
	ch := make(chan int)
	go func() {
		defer close(ch)
		for i := range n {
			ch <- i
		}
	}()
	return ch
}

func roSum(src ro.Observable[int]) (sum int) {
	src.Subscribe(ro.OnNext(func(v int) { sum += v })).Wait()
	return sum
}

func pushing(n int) func(ro.Observer[int]) ro.Teardown {
	return func(out ro.Observer[int]) ro.Teardown {
		for i := range upTo(n) {
			out.Next(i)
		}
		out.Complete()
		return nil
	}
}

// roRange is ro.Range for int. Like that, it takes no lock.
func roRange(n int) ro.Observable[int] { return ro.NewUnsafeObservable(pushing(n)) }

func roPushed(n int) int { return roSum(roTripled(ro.NewObservable(pushing(n)))) }

func just(n int) (sum int) {
	for range n {
		sum += must(tripled(observable.Just(1)).ToSlice(context.Background()))[0]
	}
	return sum
}

func roJust(n int) (sum int) {
	for range n {
		sum += must(ro.Collect(roTripled(ro.Just(1))))[0]
	}
	return sum
}

func subjectShape(id, title string, subscribers int) workload {
	return shape(id, title, func(n int) int {
		var subject observable.Subject[int]
		var done sync.WaitGroup
		sums := make([]int, 16*subscribers) // a cache line or two for each
		for i := range subscribers {
			sub := tripled(subject.Observable()).Subscribe(background, func(v int) { sums[16*i] += v })
			done.Go(func() { <-sub.Done() })
		}
		for i := range n {
			ok(subject.Publish(background, i))
		}
		subject.Complete()
		done.Wait()
		return total(sums) / subscribers
	}, func(n int) int {
		subject := ro.NewPublishSubject[int]()
		sums := make([]int, 16*subscribers)
		for i := range subscribers {
			roTripled(subject.AsObservable()).Subscribe(ro.OnNext(func(v int) { sums[16*i] += v }))
		}
		for i := range n {
			subject.Next(i)
		}
		subject.Complete()
		return total(sums) / subscribers
	})
}

func groupKey(v int) int { return v % 16 }

func groupBy(n int) int {
	return subscribe(operators.GroupBy(observable.Range(0, n), 16, groupKey, func(_ int, g observable.Observable[int]) observable.Observable[int] {
		return tripled(g)
	}))
}

func roGroupBy(n int) int { return roSum(ro.MergeMap(roTripled)(ro.GroupBy(groupKey)(roRange(n)))) }
