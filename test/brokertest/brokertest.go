// Package brokertest has the helpers that the tests of the broker modules share.
package brokertest

import (
	"bufio"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Patience is how long a test waits for a real server.
const Patience = time.Minute

// Await returns once condition holds.
func Await(t testing.TB, what string, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, Patience, 2*time.Millisecond, "waiting for %s", what)
}

// Journal notes the numbers of the messages that were handled. It suits any goroutine.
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

// NoteUntilKilled runs the test binary again with env added, notes each number
// that it prints, and sends it SIGKILL as soon as enough says so.
func (j *Journal) NoteUntilKilled(t *testing.T, env string, enough func() bool) {
	t.Helper()
	child := exec.CommandContext(t.Context(), os.Args[0])
	child.Env, child.Stderr = append(os.Environ(), env), os.Stderr
	out, err := child.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, child.Start())
	for lines := bufio.NewScanner(out); lines.Scan(); {
		n, err := strconv.Atoi(lines.Text())
		require.NoError(t, err)
		if j.Note(n); enough() {
			_ = child.Process.Kill()
		}
	}
	require.ErrorContains(t, child.Wait(), "killed")
}

// ReportRatio reports the medians of two sets of rates, and their ratio.
func ReportRatio(b *testing.B, ours, bare []float64) {
	median := func(rates []float64) float64 { return slices.Sorted(slices.Values(rates))[len(rates)/2] }
	b.ReportMetric(median(ours), "rebound-msgs/s")
	b.ReportMetric(median(bare), "bare-msgs/s")
	b.ReportMetric(median(ours)/median(bare), "ratio")
}
