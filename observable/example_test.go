package observable_test

import (
	"bufio"
	"context"
	"fmt"
	"net"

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

// A read that takes no context is interrupted by closing the connection.
func ExampleCreate() {
	conn, server := net.Pipe()
	go func() { _, _ = fmt.Fprintln(server, "hello") }() // and then silence

	lines := observable.Create(func(ctx context.Context, emit func(string) error) error {
		context.AfterFunc(ctx, func() { _ = conn.Close() })
		scanner := bufio.NewScanner(conn)
		for scanner.Scan() {
			if err := emit(scanner.Text()); err != nil {
				return err
			}
		}
		return scanner.Err()
	})
	fmt.Println(operators.Take(lines, 1).ToSlice(context.Background()))
	// Output: [hello] <nil>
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
