package docs_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/reactivex/rxgo/v2"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

// table has the entries of rxgo.md, each under the RxGo names that it runs.
func table() map[string]row {
	return map[string]row{
		"Amb": rowOf(func(s theirs) theirs { return rxgo.Amb([]theirs{s, play(script{testutil.Next(200*milli, 9)})}) },
			func(s ints) ints { return operators.Race(s, operators.Delay(observable.Just(9), 200*milli)) }).
			but("empty", "9@200 |@200", "|@10"),
		"CombineLatest": rowOf(func(s theirs) theirs {
			return rxgo.CombineLatest(func(v ...any) any { return add(v[0].(int), v[1].(int)) }, []theirs{s, rxgo.Just(10)()})
		},
			func(s ints) ints { return operators.CombineLatest(s, observable.Just(10), add) }),
		"CombineLatest of many": rowOf(func(s theirs) theirs {
			return rxgo.CombineLatest(func(v ...any) any { return fmt.Sprint(v) }, []theirs{s, rxgo.Just(10)(), rxgo.Just(20)()})
		},
			func(s ints) stream[[]int] {
				return operators.CombineLatestAll(s, observable.Just(10), observable.Just(20))
			}),
		"Concat": rowOf(func(s theirs) theirs { return rxgo.Concat([]theirs{s, s}) },
			func(s ints) ints { return operators.Concat(s, s) }),
		"Merge": rowOf(func(s theirs) theirs { return rxgo.Merge([]theirs{s, rxgo.Just(9)()}) },
			func(s ints) ints { return operators.Merge(s, observable.Just(9)) }),
		"Empty": rowOf(func(theirs) theirs { return rxgo.Empty() },
			func(ints) ints { return observable.Empty[int]() }),
		"Never": rowOf(func(theirs) theirs { return rxgo.Never() },
			func(ints) ints { return observable.Never[int]() }),
		"Range": rowOf(func(theirs) theirs { return rxgo.Range(3, 2) },
			func(ints) ints { return observable.Range(3, 2) }),
		"Interval": rowOf(func(theirs) theirs { return rxgo.Interval(every(200)) },
			func(ints) ints { return observable.Interval(200 * milli) }),
		"Create": rowOf(func(theirs) theirs { return rxgo.Create([]rxgo.Producer{sendSeven}) },
			func(ints) ints { return observable.Create(emitSeven) }),
		"Defer": rowOf(func(theirs) theirs { return rxgo.Defer([]rxgo.Producer{sendSeven}) },
			func(ints) ints { return observable.Create(emitSeven) }),
		"FromChannel": rowOf(func(theirs) theirs { return rxgo.FromChannel(later(rxgo.Of(7))) },
			func(ints) ints { return observable.FromChan(later(7)) }),
		"FromEventSource": rowOf(func(theirs) theirs { return rxgo.FromEventSource(later(rxgo.Of(7))) },
			func(ints) ints {
				var subject observable.Subject[int]
				go func() {
					defer subject.Complete()
					for v := range later(7) {
						_ = subject.Publish(context.Background(), v)
					}
				}()
				return subject.Observable()
			}),
		"Just": rowOf(func(theirs) theirs { return rxgo.Just([]int{1, 2})() },
			func(ints) ints { return observable.FromSlice([]int{1, 2}) }),
		"JustItem": rowOf(func(theirs) rxgo.Single { return rxgo.JustItem(7) },
			func(ints) ints { return observable.Just(7) }),
		"Start": rowOf(func(theirs) theirs { return rxgo.Start([]rxgo.Supplier{supplySeven, supplySeven}) },
			func(ints) ints {
				return operators.Concat(observable.FromFunc(slowSeven), observable.FromFunc(slowSeven))
			}),
		"Thrown": rowOf(func(theirs) theirs { return rxgo.Thrown(io.EOF) },
			func(ints) ints { return observable.Fail[int](io.EOF) }),
		"Timer": rowOf(func(theirs) theirs { return rxgo.Timer(every(5)) },
			func(ints) stream[string] {
				return operators.Map(observable.Timer(5*milli), func(time.Time) string { return "time" })
			}).
			but("empty", "|@5", "time@5 |@5").
			but("failing", "|@5", "time@5 |@5").
			but("values", "|@5", "time@5 |@5"),

		"All": rowOf(func(s theirs) rxgo.Single { return s.All(liftTest(small)) },
			func(s ints) stream[bool] {
				return operators.Map(contains(s, large), func(found bool) bool { return !found })
			}),
		"AverageFloat32": rowOf(func(s theirs) rxgo.Single {
			return s.Map(lift(func(v int) float32 { return float32(v) })).AverageFloat32()
		},
			func(s ints) stream[float64] { return average(operators.Map(s, toFloat)) }).
			but("empty", "0@10 |@10", "|@10"),
		"AverageFloat64": rowOf(func(s theirs) rxgo.Single {
			return s.Map(lift(func(v int) float64 { return float64(v) })).AverageFloat64()
		},
			func(s ints) stream[float64] { return average(operators.Map(s, toFloat)) }).
			but("empty", "0@10 |@10", "|@10"),
		"AverageInt": rowOf(func(s theirs) rxgo.Single { return s.Map(lift(func(v int) int { return v })).AverageInt() },
			func(s ints) stream[float64] { return average(operators.Map(s, toFloat)) }).
			but("empty", "0@10 |@10", "|@10").
			but("values", "2@116 |@116", "2.4@116 |@116"),
		"AverageInt8": rowOf(func(s theirs) rxgo.Single { return s.Map(lift(func(v int) int8 { return int8(v) })).AverageInt8() },
			func(s ints) stream[float64] { return average(operators.Map(s, toFloat)) }).
			but("empty", "0@10 |@10", "|@10").
			but("values", "2@116 |@116", "2.4@116 |@116"),
		"AverageInt16": rowOf(func(s theirs) rxgo.Single { return s.Map(lift(func(v int) int16 { return int16(v) })).AverageInt16() },
			func(s ints) stream[float64] { return average(operators.Map(s, toFloat)) }).
			but("empty", "0@10 |@10", "|@10").
			but("values", "2@116 |@116", "2.4@116 |@116"),
		"AverageInt32": rowOf(func(s theirs) rxgo.Single { return s.Map(lift(func(v int) int32 { return int32(v) })).AverageInt32() },
			func(s ints) stream[float64] { return average(operators.Map(s, toFloat)) }).
			but("empty", "0@10 |@10", "|@10").
			but("values", "2@116 |@116", "2.4@116 |@116"),
		"AverageInt64": rowOf(func(s theirs) rxgo.Single { return s.Map(lift(func(v int) int64 { return int64(v) })).AverageInt64() },
			func(s ints) stream[float64] { return average(operators.Map(s, toFloat)) }).
			but("empty", "0@10 |@10", "|@10").
			but("values", "2@116 |@116", "2.4@116 |@116"),
		"BackOffRetry": rowOf(func(s theirs) theirs { return s.BackOffRetry(&onePause{}) },
			func(s ints) ints { return retry.Stream(s, retry.MaxRetries(1).WithBackoff(backoff.Constant(5*milli))) }),
		"Retry": rowOf(func(s theirs) theirs { return s.Retry(2, func(error) bool { return true }) },
			func(s ints) ints { return retry.Stream(s, retry.MaxRetries(2).WithBackoff(backoff.Constant(0))) }),
		"BufferWithCount": rowOf(func(s theirs) theirs { return s.BufferWithCount(3) },
			func(s ints) stream[[]int] { return operators.Batch(s, 3, 0) }).
			but("failing", "#@37", "[1 2]@37 #@37"),
		"BufferWithTime": rowOf(func(s theirs) theirs { return s.BufferWithTime(every(50)) },
			func(s ints) stream[[]int] { return operators.Batch(s, 1000, 50*milli) }).
			but("failing", "#@37", "[1 2]@37 #@37").
			but("values", "[1 2 2]@50 [4]@100 [3]@116 |@116", "[1 2 2]@60 [4 3]@116 |@116"),
		"BufferWithTimeOrCount": rowOf(func(s theirs) theirs { return s.BufferWithTimeOrCount(every(50), 2) },
			func(s ints) stream[[]int] { return operators.Batch(s, 2, 50*milli) }).
			but("values", "[1 2]@21 [2]@71 [4 3]@104 |@116", "[1 2]@21 [2]@87 [4 3]@104 |@116"),
		"Contains": rowOf(func(s theirs) rxgo.Single { return s.Contains(liftTest(large)) },
			func(s ints) stream[bool] { return contains(s, large) }),
		"Count": rowOf(func(s theirs) rxgo.Single { return s.Count() },
			func(s ints) ints { return operators.Reduce(s, 0, func(n, _ int) int { return n + 1 }) }).
			but("failing", "2@37 |@37", "#@37"),
		"SumFloat32": rowOf(func(s theirs) rxgo.OptionalSingle { return s.SumFloat32() },
			func(s ints) ints { return operators.Reduce(s, 0, add) }).
			but("empty", "|@10", "0@10 |@10"),
		"SumFloat64": rowOf(func(s theirs) rxgo.OptionalSingle { return s.SumFloat64() },
			func(s ints) ints { return operators.Reduce(s, 0, add) }).
			but("empty", "|@10", "0@10 |@10"),
		"SumInt64": rowOf(func(s theirs) rxgo.OptionalSingle { return s.SumInt64() },
			func(s ints) ints { return operators.Reduce(s, 0, add) }).
			but("empty", "|@10", "0@10 |@10"),
		"Max": rowOf(func(s theirs) rxgo.OptionalSingle { return s.Max(compare) },
			func(s ints) ints {
				return operators.TakeLast(operators.Scan(s, math.MinInt, func(a, b int) int { return max(a, b) }), 1)
			}),
		"Min": rowOf(func(s theirs) rxgo.OptionalSingle { return s.Min(compare) },
			func(s ints) ints {
				return operators.TakeLast(operators.Scan(s, math.MaxInt, func(a, b int) int { return min(a, b) }), 1)
			}),
		"Debounce": rowOf(func(s theirs) theirs { return s.Debounce(every(30)) },
			func(s ints) ints { return operators.Debounce(s, 30*milli) }).
			but("values", "2@67 |@116", "2@67 3@116 |@116"),
		"DefaultIfEmpty": rowOf(func(s theirs) theirs { return s.DefaultIfEmpty(9) },
			func(s ints) ints { return operators.DefaultIfEmpty(s, 9) }),
		"Distinct": rowOf(func(s theirs) theirs { return s.Distinct(lift(parity)) },
			func(s ints) ints { return operators.Distinct(s, 10, parity) }),
		"DistinctUntilChanged": rowOf(func(s theirs) theirs { return s.DistinctUntilChanged(lift(parity)) },
			func(s ints) ints { return operators.DistinctUntilChanged(s, parity) }),
		"ElementAt": rowOf(func(s theirs) rxgo.Single { return s.ElementAt(2) },
			func(s ints) ints { return observable.FromFunc(operators.Skip(s, 2).First) }),
		"Filter": rowOf(func(s theirs) theirs { return s.Filter(liftTest(small)) },
			func(s ints) ints { return operators.Filter(s, small) }),
		"Find": rowOf(func(s theirs) rxgo.OptionalSingle { return s.Find(liftTest(large)) },
			func(s ints) ints { return operators.Take(operators.Filter(s, large), 1) }),
		"First": rowOf(func(s theirs) rxgo.OptionalSingle { return s.First() },
			func(s ints) ints { return operators.Take(s, 1) }),
		"FirstOrDefault": rowOf(func(s theirs) rxgo.Single { return s.FirstOrDefault(9) },
			func(s ints) ints { return operators.DefaultIfEmpty(operators.Take(s, 1), 9) }),
		"FlatMap": rowOf(func(s theirs) theirs {
			return s.FlatMap(func(i rxgo.Item) theirs { return rxgo.Just(itemOf(i), itemOf(i))() })
		},
			func(s ints) ints { return operators.ConcatMap(s, func(v int) ints { return observable.Just(v, v) }) }),
		"GroupBy": rowOf(func(s theirs) theirs {
			return sizes(s.GroupBy(2, rxParity, rxgo.WithBufferedChannel(9)))
		},
			groupSizes).
			but("empty", "0@10 0@10 |@10", "|@10").
			but("failing", "#@37", "1@37 1@37 #@37").
			but("values", "3@116 2@116 |@116", "2@116 3@116 |@116"),
		"GroupByDynamic": rowOf(func(s theirs) theirs {
			return sizes(s.GroupByDynamic(func(i rxgo.Item) string { return fmt.Sprint(rxParity(i)) }, rxgo.WithBufferedChannel(9)))
		},
			groupSizes).
			but("failing", "1@37 #@37", "1@37 1@37 #@37"),
		"IgnoreElements": rowOf(func(s theirs) theirs { return s.IgnoreElements() },
			func(s ints) ints { return operators.Filter(s, func(int) bool { return false }) }),
		"Last": rowOf(func(s theirs) rxgo.OptionalSingle { return s.Last() },
			func(s ints) ints { return operators.TakeLast(s, 1) }),
		"LastOrDefault": rowOf(func(s theirs) rxgo.Single { return s.LastOrDefault(9) },
			func(s ints) ints { return operators.DefaultIfEmpty(operators.TakeLast(s, 1), 9) }),
		"Map": rowOf(func(s theirs) theirs { return s.Map(lift(parity)) },
			func(s ints) ints { return operators.Map(s, parity) }),
		"Marshal Unmarshal": rowOf(func(s theirs) theirs {
			return s.Marshal(json.Marshal).Unmarshal(json.Unmarshal, func() any { return new(int) }).Map(lift(func(p *int) int { return *p }))
		},
			func(s ints) ints {
				return operators.TryMap(operators.TryMap(s, func(v int) ([]byte, error) { return json.Marshal(v) }), decode)
			}),
		"OnErrorResumeNext": rowOf(func(s theirs) theirs { return s.OnErrorResumeNext(func(error) theirs { return rxgo.Just(8, 9)() }) },
			func(s ints) ints { return operators.Catch(s, func(error) ints { return observable.Just(8, 9) }) }),
		"OnErrorReturn": rowOf(func(s theirs) theirs { return s.OnErrorReturn(func(error) any { return 9 }) },
			func(s ints) ints { return operators.Catch(s, func(error) ints { return observable.Just(9) }) }),
		"OnErrorReturnItem": rowOf(func(s theirs) theirs { return s.OnErrorReturnItem(9) },
			func(s ints) ints { return operators.Catch(s, func(error) ints { return observable.Just(9) }) }),
		"Reduce": rowOf(func(s theirs) rxgo.OptionalSingle { return s.Reduce(rxAdd) },
			func(s ints) ints { return operators.Reduce(s, 0, add) }).
			but("empty", "|@10", "0@10 |@10"),
		"Scan": rowOf(func(s theirs) theirs { return s.Scan(rxAdd) },
			func(s ints) ints { return operators.Scan(s, 0, add) }),
		"Repeat": rowOf(func(theirs) theirs { return rxgo.Just(1, 2)().Repeat(1, nil) },
			func(ints) ints { return operators.Repeat(observable.Just(1, 2), 2) }),
		"Repeat with a pause": rowOf(func(theirs) theirs { return rxgo.Just(1, 2)().Repeat(2, every(5)) },
			func(ints) ints { return poll(observable.Just(1, 2), 5*milli, 3) }),
		"Repeat for ever": rowOf(func(theirs) theirs { return rxgo.Just(1, 2)().Repeat(rxgo.Infinite, every(200)) },
			func(ints) ints { return operators.RepeatEvery(observable.Just(1, 2), 200*milli) }),
		"Sample": rowOf(func(s theirs) theirs { return s.Sample(rxgo.Interval(every(25))) },
			func(s ints) ints { return sampleOn(s, observable.Interval(25*milli)) }).
			but("failing", "2@25 |@37", "2@25 #@37"),
		"Sample by the clock": rowOf(func(s theirs) theirs { return s.Sample(rxgo.Interval(every(25))) },
			func(s ints) ints { return operators.Sample(s, 25*milli) }).
			but("failing", "2@25 |@37", "2@25 #@37"),
		"Sample until the trigger ends": rowOf(func(s theirs) theirs { return s.Sample(rxgo.Timer(every(30))) },
			func(s ints) ints { return sampleOn(s, operators.Skip(observable.Timer(30*milli), 1)) }),
		"Serialize": rowOf(func(s theirs) theirs {
			return s.Distinct(lift(itself)).Serialize(1, func(v any) int { return v.(int) })
		},
			func(s ints) ints { return inSequence(operators.Distinct(s, 10, itself), 1, itself) }),
		"Skip": rowOf(func(s theirs) theirs { return s.Skip(1) },
			func(s ints) ints { return operators.Skip(s, 1) }),
		"SkipLast": rowOf(func(s theirs) theirs { return s.SkipLast(2) },
			func(s ints) ints { return operators.SkipLast(s, 2) }).
			but("failing", "1@10 2@21 #@37", "#@37").
			but("values", "1@10 2@21 |@37", "1@37 2@93 2@104 |@116"),
		"SkipWhile": rowOf(func(s theirs) theirs { return s.SkipWhile(liftTest(small)) },
			func(s ints) ints { return operators.SkipWhile(s, small) }),
		"StartWith": rowOf(func(s theirs) theirs { return s.StartWith(rxgo.Just(9)()) },
			func(s ints) ints { return operators.StartWith(s, 9) }),
		"StartWith a stream": rowOf(func(s theirs) theirs { return s.StartWith(rxgo.Just(9)()) },
			func(s ints) ints { return operators.Concat(observable.Just(9), s) }),
		"Take": rowOf(func(s theirs) theirs { return s.Take(2) },
			func(s ints) ints { return operators.Take(s, 2) }).
			but("failing", "1@10 2@21 #@37", "1@10 2@21 |@21").
			but("values", "1@10 2@21 |@37", "1@10 2@21 |@21"),
		"TakeLast": rowOf(func(s theirs) theirs { return s.TakeLast(2) },
			func(s ints) ints { return operators.TakeLast(s, 2) }),
		"TakeUntil": rowOf(func(s theirs) theirs { return s.TakeUntil(liftTest(large)) },
			func(s ints) ints { return operators.TakeThrough(s, large) }),
		"TakeWhile": rowOf(func(s theirs) theirs { return s.TakeWhile(liftTest(small)) },
			func(s ints) ints { return operators.TakeWhile(s, small) }),
		"TimeInterval": rowOf(func(s theirs) theirs { return s.TimeInterval() },
			gaps[int]),
		"Timestamp": rowOf(func(s theirs) theirs { return s.Timestamp() },
			func(s ints) stream[rxgo.TimestampItem] {
				return operators.Map(s, func(v int) rxgo.TimestampItem { return rxgo.TimestampItem{Timestamp: time.Now().UTC(), V: v} })
			}),
		"ToMap": rowOf(func(s theirs) rxgo.Single { return s.ToMap(lift(parity)) },
			func(s ints) stream[map[int]int] { return toMap(s, parity) }),
		"ToMapWithValueSelector": rowOf(func(s theirs) rxgo.Single { return s.ToMapWithValueSelector(lift(parity), lift(itself)) },
			func(s ints) stream[map[int]int] { return toMap(s, parity) }),
		"WindowWithCount": rowOf(func(s theirs) theirs { return sizes(s.WindowWithCount(5)) },
			func(s ints) ints { return batchSizes(s, 5, 0) }).
			but("failing", "#@37", "2@37 #@37").
			but("values", "5@104 0@116 |@116", "5@104 |@116"),
		"WindowWithTime": rowOf(func(s theirs) theirs { return sizes(s.WindowWithTime(every(50))) },
			func(s ints) ints { return batchSizes(s, 1000, 50*milli) }).
			but("empty", "0@10 |@10", "|@10").
			but("failing", "#@37", "2@37 #@37").
			but("values", "3@50 1@100 1@116 |@116", "3@60 2@116 |@116"),
		"WindowWithTimeOrCount": rowOf(func(s theirs) theirs { return sizes(s.WindowWithTimeOrCount(every(50), 4)) },
			func(s ints) ints { return batchSizes(s, 4, 50*milli) }).
			but("empty", "0@10 |@10", "|@10").
			but("failing", "#@37", "2@37 #@37").
			but("values", "3@50 1@100 1@116 |@116", "3@60 2@116 |@116"),
		"ZipFromIterable": rowOf(func(s theirs) theirs { return s.ZipFromIterable(rxgo.Range(10, 9), rxAdd) },
			func(s ints) ints { return operators.Zip(s, observable.Range(10, 9), add) }),

		"Get": callOf(func(s theirs) (any, error) {
			item, err := s.First().Get()
			return item.V, cmp.Or(err, item.E)
		}, func(ctx context.Context, s ints) (int, error) {
			return s.First(ctx)
		}).
			but("empty", "<nil>@10 |@10", "#@10"),
		"ToSlice": callOf(func(s theirs) ([]any, error) {
			return s.ToSlice(0)
		}, func(ctx context.Context, s ints) ([]int, error) {
			return s.ToSlice(ctx)
		}),
		"Error": callOf(func(s theirs) (bool, error) {
			return true, s.Error()
		}, func(ctx context.Context, s ints) (bool, error) {
			return true, s.ForEach(ctx, func(int) error { return nil })
		}),
		"Run": callOf(func(s theirs) (bool, error) {
			<-s.Run()
			return true, nil
		}, func(ctx context.Context, s ints) (bool, error) {
			<-s.Subscribe(ctx, func(int) {}).Done()
			return true, nil
		}),
		"DoOnNext": callOf(func(s theirs) (sum int, err error) {
			<-s.DoOnNext(func(v any) { sum += v.(int) })
			return sum, nil
		}, func(ctx context.Context, s ints) (sum int, err error) {
			<-s.Subscribe(ctx, func(v int) { sum += v }).Done()
			return sum, nil
		}),
		"DoOnCompleted": callOf(func(s theirs) (calls int, err error) {
			<-s.DoOnCompleted(func() { calls++ })
			return calls, nil
		}, func(ctx context.Context, s ints) (calls int, err error) {
			_, _ = operators.Finally(s, func(error) { calls++ }).ToSlice(ctx)
			return calls, nil
		}),
		"DoOnError": callOf(func(s theirs) (seen, err error) {
			<-s.DoOnError(func(err error) { seen = err })
			return seen, nil
		}, func(ctx context.Context, s ints) (seen, err error) {
			_, _ = operators.Finally(s, func(err error) { seen = err }).ToSlice(ctx)
			return seen, nil
		}),
		"ForEach": callOf(func(s theirs) (sum int, err error) {
			<-s.ForEach(func(v any) { sum += v.(int) }, func(e error) { err = e }, func() {})
			return sum, err
		}, func(ctx context.Context, s ints) (sum int, err error) {
			err = s.ForEach(ctx, func(v int) error {
				sum += v
				return nil
			})
			return sum, err
		}),
		"Observe": callOf(func(s theirs) (sum int, err error) {
			for item := range s.Observe() {
				v, _ := item.V.(int)
				sum, err = sum+v, item.E
			}
			return sum, err
		}, func(ctx context.Context, s ints) (sum int, err error) {
			for v, e := range s.All(ctx) {
				sum, err = sum+v, e
			}
			return sum, err
		}),
		"Send": callOf(func(s theirs) (int, error) {
			sent := make(chan rxgo.Item)
			s.Send(sent)
			got, err := rxgo.FromChannel(sent).ToSlice(0)
			return len(got), err
		}, func(ctx context.Context, s ints) (int, error) {
			sent := make(chan int, 9)
			err := s.ForEach(ctx, func(v int) error {
				sent <- v
				return nil
			})
			return len(sent), err
		}),
		"SequenceEqual": callOf(func(s theirs) (any, error) {
			got, err := s.ToSlice(0) // SequenceEqual spins while only one side has ended.
			item, _ := rxgo.Just(got...)().SequenceEqual(rxgo.Just(1, 2, 2, 4, 3)()).Get()
			return item.V, err
		}, func(ctx context.Context, s ints) (bool, error) {
			got, err := s.ToSlice(ctx)
			return slices.Equal(got, []int{1, 2, 2, 4, 3}), err
		}),
	}
}

func itself(v int) int                    { return v }
func parity(v int) int                    { return v % 2 }
func add(a, b int) int                    { return a + b }
func small(v int) bool                    { return v < 4 }
func large(v int) bool                    { return v >= 4 }
func toFloat(v int) float64               { return float64(v) }
func compare(a, b any) int                { return cmp.Compare(a.(int), b.(int)) }
func every(n time.Duration) rxgo.Duration { return rxgo.WithDuration(n * milli) }

func lift[T, R any](f func(T) R) rxgo.Func {
	return func(_ context.Context, v any) (any, error) { return f(v.(T)), nil }
}

func liftTest(f func(int) bool) rxgo.Predicate { return func(v any) bool { return f(v.(int)) } }

func rxAdd(_ context.Context, a, b any) (any, error) {
	sum, _ := a.(int) // It is nil at first.
	return sum + b.(int), nil
}

func rxParity(item rxgo.Item) int {
	v, _ := item.V.(int) // RxGo asks about errors too.
	return parity(v)
}

func itemOf(item rxgo.Item) any {
	if item.Error() {
		return item.E
	}
	return item.V
}

func decode(text []byte) (v int, err error) {
	err = json.Unmarshal(text, &v)
	return v, err
}

func sendSeven(_ context.Context, next chan<- rxgo.Item) { next <- rxgo.Of(7) }

func emitSeven(_ context.Context, emit func(int) error) error { return emit(7) }

func slowSeven(context.Context) (int, error) {
	time.Sleep(5 * milli)
	return 7, nil
}

func supplySeven(ctx context.Context) rxgo.Item {
	v, err := slowSeven(ctx)
	return rxgo.Item{V: v, E: err}
}

func later[T any](v T) <-chan T {
	ch := make(chan T, 1)
	time.AfterFunc(milli, func() {
		ch <- v
		close(ch)
	})
	return ch
}

// onePause is a backoff for RxGo that allows one retry.
type onePause struct{ used bool }

func (p *onePause) Reset() { p.used = false }

func (p *onePause) NextBackOff() time.Duration {
	if p.used {
		return -1
	}
	p.used = true
	return 5 * milli
}

// sizes counts the values of each window or group.
func sizes(windows theirs) theirs {
	return windows.Map(func(_ context.Context, window any) (any, error) {
		values, err := window.(theirs).ToSlice(0)
		return len(values), err
	})
}

func batchSizes(s ints, size int, maxWait time.Duration) ints {
	return operators.Map(operators.Batch(s, size, maxWait), func(batch []int) int { return len(batch) })
}

func groupSizes(s ints) ints {
	return operators.GroupBy(s, 2, parity, func(_ int, group ints) ints {
		return operators.Reduce(group, 0, func(n, _ int) int { return n + 1 })
	})
}
