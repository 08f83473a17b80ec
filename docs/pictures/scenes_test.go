package pictures_test

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/rebound-go/rebound/observable"
	op "github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/testutil"
)

func join(a, b string) string { return a + b }

func joined(src observable.Observable[[]string]) text {
	return op.Map(src, func(values []string) string { return strings.Join(values, "") })
}

func printed[T any](src observable.Observable[T]) text {
	return op.Map(src, func(v T) string { return fmt.Sprint(v) })
}

func sleep(ctx context.Context, d time.Duration) error {
	_, err := observable.Timer(d).First(ctx)
	return err
}

func blank(time.Time) string { return "" }

// scenes has each picture, by the name of its file.
var scenes = map[string]func(*picture){
	"sources": func(p *picture) {
		p.show("Timer(4ms)", op.Map(observable.Timer(4*ms), func(time.Time) string { return "now" }))
		p.show("Interval(3ms)", printed(observable.Interval(3*ms)))
		slow := p.show("Interval(3ms)", printed(observable.Interval(3*ms)))
		pages := observable.Unfold(1, func(ctx context.Context, page int) (string, int, bool, error) {
			return fmt.Sprint(page), page + 1, page < 4, sleep(ctx, 2*ms)
		})
		p.show("Unfold, 2ms for each step", pages)
		p.pause(5*ms, 11*ms, slow, p.show("Unfold, 2ms for each step", pages))
	},
	"calls": func(p *picture) {
		src := p.input("src: a takes 9ms, the rest 2ms", "-a-b-c-d-|")
		call := func(ctx context.Context, v string) (string, error) {
			if v == "a" {
				return "A", sleep(ctx, 9*ms)
			}
			return strings.ToUpper(v), sleep(ctx, 2*ms)
		}
		p.show("MapConcurrent(src, 3, call)", op.MapConcurrent(src, 3, call))
		p.show("MapUnordered(src, 3, call)", op.MapUnordered(src, 3, call))
	},
	"inner": func(p *picture) {
		src, inner := p.input("src", "a-b----c|"), p.input("f(v), from its start", "-1--2|")
		f := func(v string) text { return op.Map(inner, func(n string) string { return v + n }) }
		p.show("MergeMap(src, 8, f)", op.MergeMap(src, 8, f))
		p.show("ConcatMap(src, f)", op.ConcatMap(src, f))
		p.show("SwitchMap(src, f)", op.SwitchMap(src, f))
		p.show("ExhaustMap(src, f)", op.ExhaustMap(src, f))
	},
	"groups": func(p *picture) {
		src := p.input("src", "-aba-a---bb--a-|")
		key := func(v string) string { return v }
		p.show("GroupBy: Reduce", op.GroupBy(src, 2, key, func(_ string, g text) text { return op.Reduce(g, "", join) }))
		p.show("GroupBy: UntilIdle(3ms), Reduce", op.GroupBy(src, 2, key, func(_ string, g text) text {
			return op.Reduce(op.UntilIdle(g, 3*ms), "", join)
		}))
	},
	"ends": func(p *picture) {
		src, signal := p.input("src", "-a-b-c------d-|"), p.input("signal", "------x")
		p.show("SkipUntil(src, signal)", op.SkipUntil(src, signal))
		p.show("Timeout(src, 4ms)", op.Timeout(src, 4*ms))
		p.show("UntilIdle(src, 4ms)", op.UntilIdle(src, 4*ms))
		pairs := joined(op.Batch(src, 2, 0))
		p.show("pairs = Batch(src, 2, 0)", pairs)
		p.show("TakeUntil(pairs, signal)", op.TakeUntil(pairs, signal))
		p.show("DrainOn(pairs, signal)", op.DrainOn(pairs, signal))
	},
	"windows": func(p *picture) {
		src := p.input("src", "--ab--cd-----e-|")
		p.show("Batch(src, 3, 0)", joined(op.Batch(src, 3, 0)))
		p.show("Batch(src, 3, 3ms)", joined(op.Batch(src, 3, 3*ms)))
		p.show("Sliding(src, 3)", joined(op.Sliding(src, 3)))
		p.show("Window(src, 4ms, 4ms, ...)", op.Window(src, 4*ms, 4*ms, blank, join))
		p.show("Window(src, 8ms, 4ms, ...)", op.Window(src, 8*ms, 4*ms, blank, join))
	},
	"rate": func(p *picture) {
		src := p.input("src", "-abc------de---|")
		p.show("Delay(src, 3ms)", op.Delay(src, 3*ms))
		p.show("Pace(src, 3ms)", op.Pace(src, 3*ms))
		p.show("Debounce(src, 3ms)", op.Debounce(src, 3*ms))
		p.show("Throttle(src, 3ms)", op.Throttle(src, 3*ms))
		p.show("ThrottleLatest(src, 3ms)", op.ThrottleLatest(src, 3*ms))
		p.show("Sample(src, 4ms)", op.Sample(src, 4*ms))
	},
	"slow": func(p *picture) {
		src := printed(op.Take(observable.Interval(2*ms), 6))
		p.show("src, an Interval", src).input = true
		p.pause(3*ms, 11*ms,
			p.show("src by itself", src),
			p.show("Buffer(src, 4)", op.Buffer(src, 4)),
			p.show("KeepLatest(src, 2, onDrop)", op.KeepLatest(src, 2, func(string) {})))
	},
	"combining": func(p *picture) {
		a, b := p.input("letters", "-a--b-c|"), p.input("digits", "--1-----2|")
		p.show("Merge", op.Merge(a, b))
		p.show("Concat", op.Concat(a, b))
		p.show("Race", op.Race(a, b))
		p.show("Zip", op.Zip(a, b, join))
		p.show("CombineLatest", op.CombineLatest(a, b, join))
		p.show("WithLatestFrom", op.WithLatestFrom(a, b, join))
	},
	"sharing": func(p *picture) {
		src := p.input("src, for one subscriber", "-a-b-c---d|")
		names := []string{"Share(src)", "ShareReplay(src, 2)", "ShareAfter(src, 2)"}
		shared := []text{op.Share(src), op.ShareReplay(src, 2), op.ShareAfter(src, 2)}
		for i, name := range names {
			p.show(name, shared[i])
			p.lanes = append(p.lanes, nil) // for the second subscriber
		}
		p.advanceTo(6 * ms)
		for i := range names {
			p.lanes[2*i+2] = &lane{label: "... and a second subscriber", from: p.Elapsed(), recorder: testutil.Record(p.Harness, shared[i])}
		}
	},
	"again": func(p *picture) {
		failing, finite := p.input("failing", "-a-#"), p.input("finite", "-b-|")
		p.show("Catch: failing, then finite", op.Catch(failing, func(error) text { return finite }))
		p.show("RetryWhen: twice, after 2ms", op.RetryWhen(failing, func(_ error, retry int) observable.Observable[time.Time] {
			return op.Take(observable.Timer(2*ms), min(3-retry, 1))
		}))
		p.show("Repeat(finite, 3)", op.Repeat(finite, 3))
		p.show("RepeatEvery(finite, 2ms)", op.RepeatEvery(finite, 2*ms))
	},
}
