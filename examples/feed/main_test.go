package main

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
)

func TestEveryEventArrivesOnceInOrder(t *testing.T) {
	server := droppingServer(0)
	defer server.Close()
	stop := make(chan struct{})
	var logged strings.Builder
	seen := 0
	err := follow(server.URL, stop, slog.New(slog.NewTextHandler(&logged, nil))).ForEach(t.Context(), func(batch []event) error {
		for _, e := range batch {
			seen++
			require.Equal(t, event{strconv.Itoa(seen), fmt.Sprint("reading ", seen)}, e)
			if seen == 200 {
				close(stop)
			}
		}
		return nil
	})
	require.NoError(t, err, "a graceful shutdown is a completion")
	assert.GreaterOrEqual(t, seen, 200)
	for _, failure := range []string{"the stream completed", "unexpected EOF", "503"} {
		assert.Contains(t, logged.String(), failure)
	}
}

func TestDrainEndsTheFeedAsAnInnerStreamWithoutAnError(t *testing.T) {
	server := droppingServer(5 * time.Millisecond)
	defer server.Close()
	stop, shutDown := context.WithCancel(t.Context())
	defer shutDown()
	feeds := operators.ConcatMap(observable.Just(server.URL), func(url string) observable.Observable[event] { return connect(url, "") })
	events, err := operators.DrainOn(operators.Tap(feeds, func(event) { shutDown() }), observable.FromChan(stop.Done())).ToSlice(t.Context())
	require.NoError(t, err)
	assert.NotEmpty(t, events)
}
