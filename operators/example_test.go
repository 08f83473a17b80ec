package operators_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
)

func show[T any](src observable.Observable[T]) { fmt.Println(src.ToSlice(context.Background())) }

func add(a, b int) int { return a + b }

func ExampleMap() {
	show(operators.Map(observable.Just("a", "b"), strings.ToUpper))
	// Output: [A B] <nil>
}

func ExampleTryMap() {
	show(operators.TryMap(observable.Just("1", "two", "3"), strconv.Atoi))
	// Output: [1] strconv.Atoi: parsing "two": invalid syntax
}

func ExampleMapConcurrent() {
	lookUp := func(_ context.Context, id int) (string, error) { return fmt.Sprint("user", id), nil }
	show(operators.MapConcurrent(observable.Range(1, 3), 8, lookUp))
	// Output: [user1 user2 user3] <nil>
}

func ExampleTap() {
	show(operators.Tap(observable.Just(1), func(v int) { fmt.Println("saw", v) }))
	// Output:
	// saw 1
	// [1] <nil>
}

func ExampleScan() {
	show(operators.Scan(observable.Range(1, 4), 0, add))
	// Output: [1 3 6 10] <nil>
}

func ExampleReduce() {
	show(operators.Reduce(observable.Range(1, 4), 0, add))
	// Output: [10] <nil>
}

func ExampleDefaultIfEmpty() {
	show(operators.DefaultIfEmpty(observable.Empty[string](), "none"))
	// Output: [none] <nil>
}

func ExampleFilter() {
	show(operators.Filter(observable.Range(1, 5), func(v int) bool { return v%2 == 1 }))
	// Output: [1 3 5] <nil>
}

func ExampleFilterMap() {
	lines := observable.Just("data:a", "ping", "data:b")
	show(operators.FilterMap(lines, func(line string) (string, bool) { return strings.CutPrefix(line, "data:") }))
	// Output: [a b] <nil>
}

func ExampleDistinct() {
	show(operators.Distinct(observable.Just("a", "b", "A", "c", "a", "b"), 2, strings.ToLower))
	// Output: [a b c b] <nil>
}

func ExampleDistinctUntilChanged() {
	show(operators.DistinctUntilChanged(observable.Just("up", "UP", "down", "up"), strings.ToLower))
	// Output: [up down up] <nil>
}

func ExampleTake() {
	show(operators.Take(observable.Range(1, 100), 2))
	// Output: [1 2] <nil>
}

func ExampleTakeLast() {
	show(operators.TakeLast(observable.Range(1, 100), 2))
	// Output: [99 100] <nil>
}

func ExampleTakeWhile() {
	show(operators.TakeWhile(observable.Just(1, 2, 9, 3), func(v int) bool { return v < 5 }))
	// Output: [1 2] <nil>
}

// On shutdown the source ends, and Batch still delivers what it holds.
func ExampleTakeUntil() {
	stop, shutDown := context.WithCancel(context.Background())
	defer shutDown()
	events := observable.Create(func(ctx context.Context, emit func(string) error) error {
		err := errors.Join(emit("a"), emit("b"))
		shutDown()
		<-ctx.Done()
		return err
	})
	show(operators.Batch(operators.TakeUntil(events, observable.FromChan(stop.Done())), 100, time.Hour))
	// Output: [[a b]] <nil>
}

func ExampleSkip() {
	show(operators.Skip(observable.Just("header", "row"), 1))
	// Output: [row] <nil>
}

func ExampleSkipLast() {
	show(operators.SkipLast(observable.Just("row", "footer"), 1))
	// Output: [row] <nil>
}

func ExampleSkipWhile() {
	show(operators.SkipWhile(observable.Just(1, 2, 9, 3), func(v int) bool { return v < 5 }))
	// Output: [9 3] <nil>
}

func ExampleSkipUntil() {
	show(operators.SkipUntil(observable.Just("too", "early"), observable.Timer(time.Hour)))
	// Output: [] <nil>
}

func pages(n int) observable.Observable[int] { return observable.Range(10*n, 2) }

func ExampleConcatMap() {
	show(operators.ConcatMap(observable.Just(1, 2), pages))
	// Output: [10 11 20 21] <nil>
}

func ExampleMergeMap() {
	fetch := func(n int) observable.Observable[int] {
		return observable.FromFunc(func(context.Context) (int, error) { return n * n, nil })
	}
	show(operators.Reduce(operators.MergeMap(observable.Range(1, 3), 2, fetch), 0, add))
	// Output: [14] <nil>
}

func ExampleSwitchMap() {
	search := func(query string) observable.Observable[string] {
		return operators.Delay(observable.Just("results for "+query), time.Millisecond)
	}
	show(operators.SwitchMap(observable.Just("g", "go"), search))
	// Output: [results for go] <nil>
}

func ExampleExhaustMap() {
	save := func(click string) observable.Observable[string] {
		return operators.Delay(observable.Just("saved on the "+click), time.Millisecond)
	}
	show(operators.ExhaustMap(observable.Just("first click", "second click"), save))
	// Output: [saved on the first click] <nil>
}

func ExampleFlatten() {
	show(operators.Flatten(observable.Just([]int{1, 2}, nil, []int{3})))
	// Output: [1 2 3] <nil>
}

func ExampleGroupBy() {
	initial := func(word string) byte { return word[0] }
	collect := func(_ byte, words observable.Observable[string]) observable.Observable[[]string] {
		return operators.Batch(words, 10, 0)
	}
	show(operators.GroupBy(observable.Just("ant", "bee", "asp"), 26, initial, collect))
	// Output: [[ant asp] [bee]] <nil>
}

func ExampleConcat() {
	show(operators.Concat(observable.Just(0), observable.Range(5, 2)))
	// Output: [0 5 6] <nil>
}

func ExampleRepeat() {
	show(operators.Repeat(observable.Just("tick", "tock"), 2))
	// Output: [tick tock tick tock] <nil>
}

func ExampleMerge() {
	show(operators.Merge(operators.Delay(observable.Just("slow"), time.Millisecond), observable.Just("quick")))
	// Output: [quick slow] <nil>
}

func ExampleRace() {
	show(operators.Race(operators.Delay(observable.Just("origin"), time.Hour), observable.Just("cache")))
	// Output: [cache] <nil>
}

func ExampleZip() {
	show(operators.Zip(observable.Just("a", "b"), observable.Range(1, 100), strings.Repeat))
	// Output: [a bb] <nil>
}

func ExampleCombineLatest() {
	show(operators.CombineLatest(observable.Just("a", "b"), observable.Just(1, 2), strings.Repeat))
	// Output: [b bb] <nil>
}

func ExampleWithLatestFrom() {
	show(operators.WithLatestFrom(observable.Just("a", "b"), observable.Just(1, 2), strings.Repeat))
	// Output: [aa bb] <nil>
}

func ExampleDelay() {
	show(operators.Delay(operators.Concat(observable.Just(1), observable.Fail[int](io.EOF)), time.Millisecond))
	// Output: [1] EOF
}

func ExampleDebounce() {
	show(operators.Debounce(observable.Just("h", "he", "hey"), time.Minute))
	// Output: [hey] <nil>
}

func ExampleThrottle() {
	show(operators.Throttle(observable.Just("alarm", "again", "again"), time.Minute))
	// Output: [alarm] <nil>
}

func ExampleSample() {
	readings := operators.Concat(observable.Just(20, 21, 22), observable.Never[int]())
	show(operators.Take(operators.Sample(readings, time.Millisecond), 1))
	// Output: [22] <nil>
}

func ExampleTimeout() {
	show(operators.Timeout(observable.Never[int](), time.Millisecond))
	// Output: [] operators: timeout: no value within 1ms
}

func ExampleBatch() {
	show(operators.Batch(observable.Range(1, 5), 2, time.Minute))
	// Output: [[1 2] [3 4] [5]] <nil>
}

func ExampleBuffer() {
	reading := operators.Tap(observable.Range(1, 3), func(v int) { fmt.Print("read ", v, ", ") })
	err := operators.Buffer(reading, 2).ForEach(context.Background(), func(v int) error {
		_, err := fmt.Print("use ", v, ", ")
		return err
	})
	fmt.Println(err)
	// Output: read 1, read 2, read 3, use 1, use 2, use 3, <nil>
}

func ExampleKeepLatest() {
	prices := operators.KeepLatest(observable.Range(1, 5), 2, func(v int) { fmt.Print("drop ", v, ", ") })
	err := prices.ForEach(context.Background(), func(v int) error {
		_, err := fmt.Print("use ", v, ", ")
		return err
	})
	fmt.Println(err)
	// Output: drop 2, drop 3, use 1, use 4, use 5, <nil>
}

func ExampleShare() {
	feed := operators.Share(observable.Defer(func() observable.Observable[int] {
		fmt.Println("connecting")
		return observable.Just(1, 4, 9)
	}))
	show(operators.Zip(feed, operators.Skip(feed, 1), func(before, after int) int { return after - before }))
	// Output:
	// connecting
	// [3 5] <nil>
}

func ExampleCatch() {
	show(operators.Catch(observable.Fail[string](io.EOF), func(error) observable.Observable[string] {
		return observable.Just("fallback")
	}))
	// Output: [fallback] <nil>
}

func ExampleFinally() {
	show(operators.Finally(observable.Fail[int](io.EOF), func(err error) { fmt.Println("ended with", err) }))
	// Output:
	// ended with EOF
	// [] EOF
}

func ExampleRetryWhen() {
	flaky := operators.Concat(observable.Just("try"), observable.Fail[string](io.EOF))
	show(operators.RetryWhen(flaky, func(_ error, retry int) observable.Observable[time.Time] {
		if retry > 2 {
			return observable.Empty[time.Time]()
		}
		return observable.Timer(time.Duration(retry) * time.Millisecond)
	}))
	// Output: [try try try] EOF
}

func ExampleDrainOn() {
	events, stop := make(chan string), make(chan struct{})
	go func() {
		events <- "a"
		events <- "b"
		close(stop)
	}()
	batches := operators.Batch(observable.FromChan(events), 100, time.Hour)
	fmt.Println(operators.DrainOn(batches, observable.FromChan(stop)).ToSlice(context.Background()))
	// Output: [[a b]] <nil>
}

func ExampleProcess() {
	differences := operators.Process(observable.Just(1, 4, 9), func(s *operators.Stage[int]) operators.Handlers[int] {
		previous := 0 // one for each subscription, and no lock
		return operators.Handlers[int]{Next: func(v int) {
			s.Emit(v - previous)
			previous = v
		}}
	})
	show(differences)
	// Output: [1 3 5] <nil>
}

func ExampleStartWith() {
	show(operators.StartWith(observable.Just("row"), "header"))
	// Output: [header row] <nil>
}

func ExampleTakeThrough() {
	show(operators.TakeThrough(observable.Just("queued", "done", "archived"), func(s string) bool { return s == "done" }))
	// Output: [queued done] <nil>
}

func ExampleMapUnordered() {
	square := func(_ context.Context, n int) (int, error) { return n * n, nil }
	squares, err := operators.MapUnordered(observable.Range(1, 3), 8, square).ToSlice(context.Background())
	slices.Sort(squares)
	fmt.Println(squares, err)
	// Output: [1 4 9] <nil>
}

func ExampleCombineLatestAll() {
	show(operators.CombineLatestAll(observable.Just(1), observable.Just(2), observable.Just(3, 4)))
	// Output: [[1 2 3] [1 2 4]] <nil>
}

func ExampleSliding() {
	show(operators.Sliding(observable.Range(1, 4), 3))
	// Output: [[1 2 3] [2 3 4]] <nil>
}

func ExampleWindow() {
	zero := func(time.Time) int { return 0 }
	perMinute := operators.Window(observable.Just(5, 7), time.Minute, time.Minute, zero, add)
	show(operators.Reduce(perMinute, 0, add))
	// Output: [12] <nil>
}

func ExampleUntilIdle() {
	show(operators.UntilIdle(operators.StartWith(observable.Never[string](), "last words"), 100*time.Millisecond))
	// Output: [last words] <nil>
}

func ExamplePace() {
	show(operators.Pace(observable.Just("one", "at a", "time"), time.Millisecond))
	// Output: [one at a time] <nil>
}

func ExampleThrottleLatest() {
	show(operators.ThrottleLatest(observable.Just("0%", "50%", "100%"), 100*time.Millisecond))
	// Output: [0% 100%] <nil>
}

func ExampleRepeatEvery() {
	show(operators.Take(operators.RepeatEvery(observable.Just("poll"), time.Millisecond), 3))
	// Output: [poll poll poll] <nil>
}

// The second subscription joins when the first has had "b".
func ExampleShareReplay() {
	feed := operators.ShareReplay(operators.StartWith(observable.Never[string](), "a", "b"), 2)
	late := operators.ConcatMap(operators.Skip(feed, 1), func(string) observable.Observable[string] { return feed })
	show(operators.Take(late, 2))
	// Output: [a b] <nil>
}

// Without the wait, the first subscriber could have every value before the second has joined.
func ExampleShareAfter() {
	feed := operators.ShareAfter(observable.Range(1, 3), 2)
	total := 0
	summing := feed.Subscribe(context.Background(), func(v int) { total += v })
	show(feed)
	<-summing.Done()
	fmt.Println(total)
	// Output:
	// [1 2 3] <nil>
	// 6
}
