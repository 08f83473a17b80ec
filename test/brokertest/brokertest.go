// Package brokertest has the helpers that the tests of the broker modules share.
package brokertest

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Patience is how long a test waits for a real server.
const Patience = time.Minute

// Await returns once condition holds.
func Await(t testing.TB, what string, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, Patience, 2*time.Millisecond, "waiting for %s", what)
}

// Journal notes the numbers of the messages that were handled. It is safe for concurrent
// use.
type Journal struct {
	mu   sync.Mutex
	seen []int
}

// Note adds n.
func (j *Journal) Note(n int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.seen = append(j.seen, n)
}

// All returns the numbers in the order noted.
func (j *Journal) All() []int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.seen)
}

// Distinct counts the different numbers.
func (j *Journal) Distinct() int { return len(slices.Compact(slices.Sorted(slices.Values(j.All())))) }

// NoteUntilKilled is [Journal.NoteChild] for a child that must not end by itself.
func (j *Journal) NoteUntilKilled(t *testing.T, env string, enough func() bool) {
	t.Helper()
	require.ErrorContains(t, j.NoteChild(t, env, enough), "killed")
}

// NoteChild runs the test binary again with env added, and notes each number that it
// prints. It sends the child SIGKILL as soon as enough says so, or once it has printed
// nothing for Patience, and returns how the child ended.
func (j *Journal) NoteChild(t testing.TB, env string, enough func() bool) error {
	t.Helper()
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	silence := time.AfterFunc(Patience, func() { cancel(context.DeadlineExceeded) })
	defer silence.Stop()
	child := exec.CommandContext(ctx, os.Args[0])
	child.Env, child.Stderr = append(os.Environ(), env), os.Stderr
	out, err := child.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, child.Start())

	ended := make(chan error, 1)
	go func() {
		for lines := bufio.NewScanner(out); lines.Scan(); {
			n, err := strconv.Atoi(lines.Text())
			assert.NoError(t, err)
			j.Note(n)
			silence.Reset(Patience)
		}
		ended <- child.Wait()
	}()
	for {
		select {
		case err := <-ended:
			assert.NotErrorIs(t, context.Cause(ctx), context.DeadlineExceeded, "waiting for the child")
			return err
		case <-time.After(time.Millisecond):
			if enough() {
				cancel(nil)
			}
		}
	}
}

// ReportRatio reports the medians of two sets of rates, and their ratio.
func ReportRatio(b *testing.B, ours, bare []float64) {
	median := func(rates []float64) float64 { return slices.Sorted(slices.Values(rates))[len(rates)/2] }
	b.ReportMetric(median(ours), "rebound-msgs/s")
	b.ReportMetric(median(bare), "bare-msgs/s")
	b.ReportMetric(median(ours)/median(bare), "ratio")
}
