package kafkaretry_test

import (
	"context"
	"log/slog"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rebound-go/rebound/retry"
)

// logBook is a slog.Handler that keeps its lines.
type logBook struct {
	slog.Handler
	mu    sync.Mutex
	lines []slog.Record
}

// of returns p with the book as its logger.
func (b *logBook) of(p retry.Policy) retry.Policy {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.Handler = slog.DiscardHandler
	return p.WithLogger(slog.New(b))
}

func (*logBook) Enabled(context.Context, slog.Level) bool { return true }

func (b *logBook) Handle(_ context.Context, r slog.Record) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.lines = append(b.lines, r.Clone())
	return nil
}

func (b *logBook) levels() (levels []slog.Level) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, line := range b.lines {
		levels = append(levels, line.Level)
	}
	return levels
}

// losses returns the text of each loss that was logged as an error.
func (b *logBook) losses() (texts []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, line := range b.lines {
		if line.Level == slog.LevelError && line.Message == "messages are lost" {
			for attr := range line.Attrs {
				texts = append(texts, attr.Value.String())
			}
		}
	}
	return texts
}

func (b *logBook) hasOnlyLoss(t *testing.T, text string) {
	t.Helper()
	require.Len(t, b.losses(), 1)
	assert.Contains(t, b.losses()[0], text)
}
