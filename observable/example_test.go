package observable_test

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"strings"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
)

func ExampleObservable_All() {
	for v, err := range observable.Just("a", "b").All(context.Background()) {
		fmt.Println(v, err)
	}
	// Output:
	// a <nil>
	// b <nil>
}

func ExampleObservable_Subscribe() {
	sub := observable.Range(1, 3).Subscribe(context.Background(), func(v int) { fmt.Print(v, " ") })
	<-sub.Done()
	fmt.Println(sub.Err())
	// Output: 1 2 3 <nil>
}

// A read that takes no context is interrupted by closing the connection. A live feed returns
// nil once its context has ended, since nothing was cut short.
func ExampleCreate() {
	conn, server := net.Pipe()
	go func() { _, _ = fmt.Fprintln(server, "hello") }() // and then silence

	lines := observable.Create(func(ctx context.Context, emit func(string) error) error {
		context.AfterFunc(ctx, func() { _ = conn.Close() })
		scanner := bufio.NewScanner(conn)
		for scanner.Scan() {
			if emit(scanner.Text()) != nil {
				break
			}
		}
		if ctx.Err() != nil {
			return nil
		}
		return scanner.Err()
	})
	fmt.Println(operators.Take(lines, 1).ToSlice(context.Background()))
	// Output: [hello] <nil>
}

// The drain comes with the first word, and the text that was accepted is still read to its end.
func ExampleGenerate() {
	words := func(text string) observable.Observable[string] {
		return observable.Generate(func(_ context.Context, emit func(string) error) error {
			for word := range strings.FieldsSeq(text) {
				if err := emit(word); err != nil {
					return err
				}
			}
			return nil
		})
	}
	texts := make(chan string, 1)
	texts <- "one two three"
	stop, shutDown := context.WithCancel(context.Background())
	defer shutDown()
	read := operators.Tap(operators.ConcatMap(observable.FromChan(texts), words), func(string) { shutDown() })
	fmt.Println(operators.DrainOn(read, observable.FromChan(stop.Done())).ToSlice(context.Background()))
	// Output: [one two three] <nil>
}

func ExampleSubject() {
	ctx := context.Background()
	var prices observable.Subject[int]
	sub := prices.Observable().Subscribe(ctx, func(p int) { fmt.Println("price", p) })
	for _, p := range []int{10, 12} {
		if err := prices.Publish(ctx, p); err != nil {
			fmt.Println(err)
		}
	}
	prices.Complete()
	<-sub.Done()
	// Output:
	// price 10
	// price 12
}

func ExampleNewReplaySubject() {
	ctx := context.Background()
	status := observable.NewReplaySubject[string](1)
	for _, s := range []string{"starting", "ready"} {
		if err := status.Publish(ctx, s); err != nil {
			fmt.Println(err)
		}
	}
	fmt.Println(status.Observable().First(ctx))
	// Output: ready <nil>
}

// Each page names the next one.
func ExampleUnfold() {
	nextOf := map[string]string{"": "p2", "p2": "p3"}
	pages := observable.Unfold("", func(_ context.Context, token string) (string, string, bool, error) {
		next := nextOf[token]
		return "/items?page=" + token, next, next != "", nil
	})
	fmt.Println(pages.ToSlice(context.Background()))
	// Output: [/items?page= /items?page=p2 /items?page=p3] <nil>
}

func ExampleUsing() {
	connect := func(context.Context) (string, error) { return "db", nil }
	query := func(conn string) observable.Observable[string] { return observable.Just("a row of " + conn) }
	disconnect := func(conn string) { fmt.Println("closing", conn) }
	fmt.Println(observable.Using(connect, query, disconnect).ToSlice(context.Background()))
	// Output:
	// closing db
	// [a row of db] <nil>
}
