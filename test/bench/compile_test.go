//go:build go1.27

package main

import (
	"crypto/rand"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// forms are the files of testdata/compile that have one pipeline, as functions and as methods.
var forms = []string{"functions", "methods"}

func goTool(tb testing.TB, form string, args ...string) (output string, cpu time.Duration) {
	args = append(args, "testdata/compile/main.go", "testdata/compile/"+form+".go")
	cmd := exec.CommandContext(tb.Context(), "go", args...)
	out, err := cmd.CombinedOutput()
	require.NoError(tb, err, "%s", out)
	return string(out), cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
}

func TestBothFormsAreTheSameProgram(t *testing.T) {
	for _, form := range forms {
		out, _ := goTool(t, form, "run")
		assert.Equal(t, "stored [{1} {2}]: 2\n<nil>\n", out, form)
	}
}

// BenchmarkCompile gives the median CPU time to compile each form, without the link. The
// libraries come from the build cache, and a flag that differs each time keeps the program out of it.
func BenchmarkCompile(b *testing.B) {
	times := map[string][]time.Duration{}
	for b.Loop() {
		for _, form := range forms {
			_, cpu := goTool(b, form, "list", "-export", "-gcflags=-D="+rand.Text())
			times[form] = append(times[form], cpu)
		}
	}
	for form, all := range times {
		slices.Sort(all)
		b.ReportMetric(all[len(all)/2].Seconds(), form+"-s")
	}
}
