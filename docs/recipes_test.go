package docs_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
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

// lines is the lines of one connection. It emits none that was cut short.
func lines(dial func(context.Context) (net.Conn, error)) observable.Observable[string] {
	return observable.Using(dial, func(conn net.Conn) observable.Observable[string] {
		return observable.Create(func(ctx context.Context, emit func(string) error) error {
			context.AfterFunc(ctx, func() { _ = conn.Close() })
			reader := bufio.NewReaderSize(conn, 64<<10) // the longest line
			for {
				line, err := reader.ReadSlice('\n')
				if err == nil {
					err = emit(strings.TrimRight(string(line), "\r\n"))
				}
				if ctx.Err() != nil {
					return nil
				}
				if err != nil {
					return err
				}
			}
		})
	}, func(conn net.Conn) { _ = conn.Close() })
}

// feed replaces a connection that ends, or is silent for 30 seconds.
func feed(dial func(context.Context) (net.Conn, error)) observable.Observable[string] {
	policy := retry.Forever().WithResetAfter(time.Minute)
	alive := retry.Stream(operators.Timeout(lines(dial), 30*time.Second), policy)
	return operators.Filter(alive, func(line string) bool { return line != "ping" })
}

func TestSilentFeedIsReplacedAndThenDrained(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		feed := lines(func(context.Context) (net.Conn, error) {
			conn, server := net.Pipe()
			go func() { _, _ = server.Write([]byte("a\n")) }() // and then silence
			return conn, nil
		})
		retried := retry.Stream(operators.Timeout(feed, 3*time.Millisecond), retry.Forever().WithBackoff(backoff.Constant(0)))
		inner := operators.ConcatMap(observable.Just(0), func(int) observable.Observable[string] { return retried })
		testutil.Record(h, operators.DrainOn(inner, observable.Timer(8*time.Millisecond))).Expect("a--a--a-|")
	})
}

// serveForHours sends heartbeats, one line, and half of another. It then closes or hangs.
func serveForHours(conn net.Conn, number int, failed chan<- time.Time) {
	for range 6 * 60 * 3 {
		_, _ = io.WriteString(conn, "ping\n")
		time.Sleep(20 * time.Second)
	}
	_, _ = fmt.Fprintf(conn, "%d\r\ncut sh", number)
	if number%2 == 0 {
		_, _ = conn.Read(make([]byte, 1)) // until the client closes it
	}
	failed <- time.Now()
	_ = conn.Close()
}

func TestFeedLastsForWeeks(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var want []string
		failed := make(chan time.Time, 1)
		dial := func(context.Context) (net.Conn, error) {
			if len(want) > 0 {
				assert.Less(t, time.Since(<-failed), time.Second, "the backoff starts over")
			}
			conn, server := net.Pipe()
			go serveForHours(server, len(want), failed)
			want = append(want, strconv.Itoa(len(want)))
			return conn, nil
		}

		got, err := operators.Take(feed(dial), 57).ToSlice(h.Context())

		require.NoError(t, err)
		assert.Equal(t, want, got)
		assert.Greater(t, h.Elapsed(), 14*24*time.Hour)
	})
}

func priced(amounts, rates observable.Observable[int], firstRate int) observable.Observable[int] {
	return operators.WithLatestFrom(amounts, operators.StartWith(rates, firstRate), func(amount, rate int) int { return amount * rate })
}

func TestEveryAmountIsPricedOnce(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		digits := func(marbles string) ints {
			return operators.TryMap(testutil.Marbles(h, marbles).Observable(), strconv.Atoi)
		}
		testutil.Record(h, priced(digits("1-2---3|"), digits("---2-3"), 1)).Expect("1-2---9|")

		prices, err := priced(observable.Just(1, 2), observable.Never[int](), 5).ToSlice(h.Context())
		require.NoError(t, err)
		assert.Equal(t, []int{5, 10}, prices, "values that come at once get the first rate too")
	})
}

type Page struct{ Links []string }

// crawl fetches each page within depth links of start, once, with n fetches at a time.
func crawl(start string, depth, n int, fetch func(context.Context, string) (Page, error)) observable.Observable[Page] {
	return observable.Defer(func() observable.Observable[Page] {
		seen, found := map[string]bool{start: true}, []string{start}
		level := observable.Defer(func() observable.Observable[Page] {
			urls := observable.FromSlice(found)
			found = nil
			return operators.MapUnordered(urls, n, fetch)
		})
		return operators.Tap(operators.Repeat(level, depth+1), func(page Page) {
			for _, url := range page.Links {
				if !seen[url] {
					seen[url], found = true, append(found, url)
				}
			}
		})
	})
}

func TestCrawlKeepsItsLimit(t *testing.T) {
	testutil.Run(t, func(t *testing.T, h *testutil.Harness) {
		var mu sync.Mutex
		running, most, fetches := 0, 0, map[string]int{}
		pages := crawl("/", 3, 4, func(_ context.Context, url string) (Page, error) {
			mu.Lock()
			fetches[url]++
			running++
			most = max(most, running)
			mu.Unlock()
			time.Sleep(time.Second)
			mu.Lock()
			defer mu.Unlock()
			running--
			return Page{Links: []string{"/", url, url + "a", url + "b", url + "c", url + "c"}}, nil
		})
		for run := 1; run <= 2; run++ {
			got, err := pages.ToSlice(h.Context())
			require.NoError(t, err)
			assert.Len(t, got, 1+3+9+27)
			for url, times := range fetches {
				assert.Equal(t, run, times, url)
			}
		}
		assert.Equal(t, 4, most)
	})
}

func numbers(lines observable.Observable[string], reject func(context.Context, string, error) error) observable.Observable[int] {
	parse := func(_ context.Context, line string) (int, error) { return strconv.Atoi(line) }
	results := retry.Each(lines, retry.MaxRetries(0), retry.EachOptions[string]{DeadLetter: reject}, parse)
	return operators.FilterMap(results, func(r retry.Result[string, int]) (int, bool) { return r.Value, r.Err == nil })
}

func TestBadValuesAreSetAside(t *testing.T) {
	testutil.Explore(t, 20, func(t *testing.T, h *testutil.Harness) {
		var rejected []string
		got, err := numbers(observable.Just("1", "two", "3", "4", "", "6"), func(_ context.Context, line string, err error) error {
			assert.ErrorIs(t, err, strconv.ErrSyntax)
			time.Sleep(time.Second)
			rejected = append(rejected, line)
			return nil
		}).ToSlice(h.Context())

		require.NoError(t, err)
		assert.Equal(t, []int{1, 3, 4, 6}, got)
		assert.Equal(t, []string{"two", ""}, rejected)
	})
}
