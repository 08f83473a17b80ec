package observable_test

import (
	"context"
	"log/slog"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
)

func TestPanicThatNoCallerGetsIsLogged(t *testing.T) {
	crash := func() {
		panic(&url.Error{Op: "Get", URL: "https://example.com/?token=secret", Err: context.DeadlineExceeded})
	}
	crashing := operators.Tap(observable.Just(1), func(int) { crash() })
	crashesAsItStops := operators.Finally(observable.Just(1, 2), func(error) { crash() })
	subscribe := func(src observable.Observable[int]) { <-src.Subscribe(t.Context(), func(int) {}).Done() }
	for name, c := range map[string]struct {
		run   func()
		lines int
	}{
		"Subscribe":      {func() { subscribe(crashing) }, 1},
		"behind a Share": {func() { subscribe(operators.Share(crashing)) }, 1},
		"a loop that has left": {func() {
			for _, err := range crashesAsItStops.All(t.Context()) {
				assert.NoError(t, err)
				break
			}
		}, 1},
		"ForEach that has failed": {func() { _ = crashesAsItStops.ForEach(t.Context(), func(int) error { return assert.AnError }) }, 1},
		"ToSlice returns it":      {func() { _, _ = crashing.ToSlice(t.Context()) }, 0},
		"ForEach returns it":      {func() { _ = crashing.ForEach(t.Context(), func(int) error { return nil }) }, 0},
		"an ordinary error":       {func() { subscribe(observable.Fail[int](assert.AnError)) }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			var logged strings.Builder
			defer slog.SetDefault(slog.Default())
			slog.SetDefault(slog.New(slog.NewTextHandler(&logged, nil)))
			c.run()
			for _, part := range []string{"\n", "level=ERROR", "https://example.com", "stack="} {
				assert.Equal(t, c.lines, strings.Count(logged.String(), part), part)
			}
			assert.NotContains(t, logged.String(), "secret")
		})
	}
}
