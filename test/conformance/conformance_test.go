package conformance

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/retry"
	"github.com/rebound-go/rebound/testutil"
)

type stream = observable.Observable[int]

type testCase struct {
	Name       string
	Pipeline   *node
	Events     []event
	Subscribed [][]int // for each cold node outside an Inner, Src before Other
}

type node struct {
	Op                          string
	Src, Other, Inner           *node
	Scripts                     [][]event // one for each subscription; the last repeats
	Values                      []int
	N, Ms, Max, Initial, Cap    int
	OnlyTransient, ResetOnValue bool
}

var failures = map[string]error{
	"transient": errors.New("transient"),
	"fatal":     errors.New("fatal"),
	"timeout":   operators.ErrTimeout,
}

// event is [time, what], where what is a value, "complete" or the name of a failure.
type event testutil.Event[int]

func (e *event) UnmarshalJSON(data []byte) error {
	var pair [2]json.RawMessage
	var at int
	if err := errors.Join(json.Unmarshal(data, &pair), json.Unmarshal(pair[0], &at)); err != nil {
		return err
	}
	e.At = ms(at)
	if end, err := strconv.Unquote(string(pair[1])); err == nil {
		e.Done, e.Err = true, failures[end]
		return nil
	}
	return json.Unmarshal(pair[1], &e.Value)
}

func ms(n int) time.Duration { return time.Duration(n) * time.Millisecond }

func mix(a, b int) int { return (a*31 + b) % 1000003 }

func TestRetryCases(t *testing.T)    { runFile(t, "testdata/retry.jsonl", 200) }
func TestOperatorCases(t *testing.T) { runFile(t, "testdata/operators.jsonl", 1300) }
func TestReplayCases(t *testing.T)   { runFile(t, "testdata/replay.jsonl", 600) }

func runFile(t *testing.T, path string, cases int) {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, cases, bytes.Count(data, []byte("\n")))
	for line := range bytes.Lines(data) {
		var c testCase
		require.NoError(t, json.Unmarshal(line, &c))
		t.Run(c.Name, func(t *testing.T) {
			// Subscribe puts the sources' first values off. ToSlice and Defer do not.
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) { c.run(t, h, func(src stream) stream { return src }) })
			testutil.Run(t, func(t *testing.T, h *testutil.Harness) { c.run(t, h, deferred) })
		})
	}
}

func (c testCase) run(t *testing.T, h *testutil.Harness, start func(stream) stream) {
	b := builder{h: h, subscribed: [][]int{}, held: map[*node]stream{}}
	b.connect(c.Pipeline)
	rec := testutil.Record(h, start(b.build(c.Pipeline)))
	h.Advance(10 * time.Minute)

	got := []event{}
	for _, e := range rec.Events() {
		for _, failure := range failures {
			if errors.Is(e.Err, failure) {
				e.Err = failure
			}
		}
		got = append(got, event(e))
	}
	assert.Equal(t, c.Events, got)
	assert.Equal(t, c.Subscribed, b.subscribed)
}

type builder struct {
	h          *testutil.Harness
	subscribed [][]int
	held       map[*node]stream // the replaying sources
}

// connect gives the replaying sources under n their first values.
func (b *builder) connect(n *node) {
	if n == nil {
		return
	}
	if hold, ok := holders[n.Op]; ok {
		feed := operators.StartWith((&builder{h: b.h}).cold(n), n.Values...)
		replaying, connection := hold(feed, n.N)
		b.held[n] = replaying
		testutil.Record(b.h, connection)
		b.h.Advance(0)
	}
	for _, part := range []*node{n.Src, n.Other, n.Inner} {
		b.connect(part)
	}
}

func (b *builder) cold(n *node) stream {
	i := len(b.subscribed)
	b.subscribed = append(b.subscribed, []int{})
	return observable.Defer(func() stream {
		var script []testutil.Event[int]
		for _, e := range n.Scripts[min(len(b.subscribed[i]), len(n.Scripts)-1)] {
			script = append(script, testutil.Event[int](e))
		}
		b.subscribed[i] = append(b.subscribed[i], int(b.h.Elapsed().Milliseconds()))
		return testutil.Cold(b.h, script...).Observable()
	})
}

func (n *node) policy() retry.Policy {
	p := retry.MaxRetries(n.Max).WithBackoff(backoff.Exponential(ms(n.Initial), ms(n.Cap)))
	if n.OnlyTransient {
		p = p.If(func(err error) bool { return errors.Is(err, failures["transient"]) })
	}
	if n.ResetOnValue {
		p = p.WithResetOnValue()
	}
	return p
}

func (b *builder) build(n *node) stream {
	switch n.Op {
	case "cold":
		return b.cold(n)
	case "unfold":
		return n.unfold()
	case "just":
		return observable.FromSlice(n.Values)
	case "heldBySubject", "heldByShare":
		return b.held[n]
	}
	src := b.build(n.Src)
	switch {
	case n.Other != nil:
		return combine(n.Op, src, b.build(n.Other))
	case n.Inner != nil:
		return flatten(n, src, func(v int) stream {
			return operators.Map((&builder{h: b.h, held: b.held}).build(n.Inner), func(w int) int { return mix(v, w) })
		})
	}
	return transform(n, src)
}

func transform(n *node, src stream) stream {
	counted := map[string]func(stream, int) stream{
		"take": operators.Take[int], "takeLast": operators.TakeLast[int], "repeat": operators.Repeat[int],
		"skip": operators.Skip[int], "skipLast": operators.SkipLast[int],
	}
	timed := map[string]func(stream, time.Duration) stream{
		"delay": operators.Delay[int], "debounce": operators.Debounce[int], "throttle": operators.Throttle[int],
		"sample": operators.Sample[int], "timeout": operators.Timeout[int],
		"throttleLatest": operators.ThrottleLatest[int], "untilIdle": operators.UntilIdle[int],
	}
	switch n.Op {
	case "retry":
		return retry.Stream(src, n.policy())
	case "map":
		return operators.Map(src, func(v int) int { return mix(v, 7) })
	case "filter":
		return operators.Filter(src, func(v int) bool { return v%3 != 0 })
	case "scan":
		return operators.Scan(src, 1, mix)
	case "reduce":
		return operators.Reduce(src, 1, mix)
	case "distinct":
		return operators.Distinct(src, 4, func(v int) int { return v % 4 })
	case "distinctUntilChanged":
		return operators.DistinctUntilChanged(src, func(v int) int { return v % 2 })
	case "takeWhile":
		return operators.TakeWhile(src, func(v int) bool { return v%5 != 0 })
	case "skipWhile":
		return operators.SkipWhile(src, func(v int) bool { return v%2 != 0 })
	case "defaultIfEmpty":
		return operators.DefaultIfEmpty(src, 42)
	case "batch":
		return operators.Map(operators.Batch(src, n.N, 0), fold)
	case "buffer":
		return operators.Buffer(src, 64)
	case "sliding":
		return operators.Map(operators.Sliding(src, n.N), fold)
	case "window":
		return operators.Window(src, ms(n.Ms), ms(n.Ms), func(time.Time) int { return 1 }, mix)
	case "takeThrough":
		return operators.TakeThrough(src, func(v int) bool { return v%5 == 0 })
	case "startWith":
		return operators.StartWith(src, 11)
	case "repeatEvery":
		return operators.Take(operators.RepeatEvery(src, ms(n.Ms)), 3*n.N)
	case "mapUnordered":
		return n.mapUnordered(src)
	case "shareReplay":
		return n.shareReplay(src)
	case "replaySubject":
		return n.replaySubject(src)
	case "defer":
		return deferred(src)
	case "using":
		return using(src)
	}
	if op, ok := counted[n.Op]; ok {
		return op(src, n.N)
	}
	return timed[n.Op](src, ms(n.Ms))
}

func combine(op string, src, other stream) stream {
	return map[string]stream{
		"concat":           operators.Concat(src, other),
		"merge":            operators.Merge(src, other),
		"race":             operators.Race(src, other),
		"takeUntil":        operators.TakeUntil(src, other),
		"skipUntil":        operators.SkipUntil(src, other),
		"catch":            operators.Catch(src, func(error) stream { return other }),
		"zip":              operators.Zip(src, other, mix),
		"combineLatest":    operators.CombineLatest(src, other, mix),
		"combineLatestAll": operators.Map(operators.CombineLatestAll(src, other, src), fold),
		"withLatestFrom":   operators.WithLatestFrom(src, other, mix),
	}[op]
}

func flatten(n *node, src stream, f func(int) stream) stream {
	return map[string]stream{
		"concatMap":  operators.ConcatMap(src, f),
		"mergeMap":   operators.MergeMap(src, max(n.N, 1), f),
		"switchMap":  operators.SwitchMap(src, f),
		"exhaustMap": operators.ExhaustMap(src, f),
	}[n.Op]
}
