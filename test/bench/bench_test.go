package main

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestContendersComputeTheSameResult(t *testing.T) {
	hostTest = t
	for _, w := range workloads {
		for _, c := range w.contenders {
			assert.Equal(t, w.want(500), c.run(500), "%s/%s", w.id, c.name)
		}
	}
}

func TestPublishRewritesOnlyTheFigures(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "performance.md")
	require.NoError(t, os.WriteFile(path, []byte("before\n<!-- figures -->\nstale\n<!-- /figures -->\nafter"), 0o600))
	r := result{workload{title: "a & b", contenders: []contender{{name: "Rebound"}, {name: "peer"}}}, []sample{{10, 0}, {1234, 2}}}
	require.NoError(t, publish(dir, []result{r}, 5))

	page := string(must(os.ReadFile(path)))
	assert.Regexp(t, `(?s)^before\n.*\| peer \| 1,234 ns \| 123× \| 2.0 \|.*after$`, page)
	assert.NotContains(t, page, "stale")
	var svg struct {
		Text []string `xml:"text"`
	}
	require.NoError(t, xml.Unmarshal(must(os.ReadFile(filepath.Join(dir, "performance.svg"))), &svg))
	assert.Subset(t, svg.Text, []string{"a & b", "1,234 ns"})
}

// BenchmarkWorkloads is for profiling: go test -bench 'Workloads/chain/Rebound' -cpuprofile cpu.out
func BenchmarkWorkloads(b *testing.B) {
	for _, w := range workloads {
		if w.held || w.id == "harness" {
			continue
		}
		for _, c := range w.contenders {
			b.Run(w.id+"/"+c.name, func(b *testing.B) {
				b.ReportAllocs()
				startTiming = b.ResetTimer
				w.verify(c, b.N, c.run(b.N))
			})
		}
	}
}
