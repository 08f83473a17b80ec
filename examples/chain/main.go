//go:build go1.27

// Chain imports orders with one pipeline that reads from left to right. It needs Go 1.27.
// The download breaks once and starts over, and each batch fails at its first attempt.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/rebound-go/rebound"
	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
)

type order struct{ ID, Cents int }

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	policy := retry.MaxRetries(3)
	return rebound.From(observable.Generate(download)).
		Retry(policy).
		TryMap(decode).
		Distinct(10_000, func(o order) int { return o.ID }). // A retry repeats the first lines.
		Filter(func(o order) bool { return o.Cents > 0 }).
		Batch(3, time.Second).
		Each(policy, retry.EachOptions[[]order]{Workers: 2}, store).
		ForEach(ctx, func(r retry.Result[[]order, int]) error {
			if r.Err != nil {
				return r.Err
			}
			_, err := fmt.Fprintf(out, "stored %v, worth %d cents, at attempt %d\n", r.Input, r.Value, r.Attempts)
			return err
		})
}

func download(ctx context.Context, emit func(string) error) error {
	for id := range 8 {
		if id == 5 && retry.AttemptFrom(ctx).Number == 1 {
			return io.ErrUnexpectedEOF
		}
		if err := emit(fmt.Sprintf(`{"id": %d, "cents": %d}`, id, 100*id)); err != nil {
			return err
		}
	}
	return nil
}

func decode(line string) (o order, err error) {
	err = json.Unmarshal([]byte(line), &o)
	return o, err
}

func store(ctx context.Context, orders []order) (cents int, err error) {
	if retry.AttemptFrom(ctx).Number == 1 {
		return 0, errors.New("the database is busy")
	}
	for _, o := range orders {
		cents += o.Cents
	}
	return cents, nil
}
