// This program is built with one of the two other files here, to compare their compile times.
package main

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/retry"
)

type (
	message struct{ ID, Version int }
	row     struct{ id int }
)

var (
	feed   = observable.Just(`{"ID":1}`, `{"ID":1}`, `{"ID":2}`, `{}`)
	policy = retry.MaxRetries(3)
	opts   = retry.EachOptions[[]row]{Workers: 4}
)

func decode(line string) (m message, err error) {
	err = json.Unmarshal([]byte(line), &m)
	return m, err
}

func valid(m message) bool { return m.ID > 0 }
func id(m message) int     { return m.ID }
func toRow(m message) row  { return row{m.ID} }

func store(_ context.Context, rows []row) (int, error) { return len(rows), nil }

func report(r retry.Result[[]row, int]) error {
	fmt.Printf("stored %v: %d\n", r.Input, r.Value)
	return r.Err
}

func main() { fmt.Println(run(context.Background())) }
