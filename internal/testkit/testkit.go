// Package testkit has the helpers that the tests of several packages share.
package testkit

import (
	"flag"
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// Property checks prop on 2,000 inputs from a fixed seed, unless rapid's own
// flags ask for others.
func Property(t *testing.T, prop func(*rapid.T)) {
	t.Helper()
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "2000", "rapid.nofailfile": "true"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			require.NoError(t, f.Value.Set(value))
		}
	}
	rapid.Check(t, prop)
}

// Mistakes checks that each function panics with a message that has its key in it.
func Mistakes(t *testing.T, mistakes map[string]func()) {
	t.Helper()
	for message, mistake := range mistakes {
		func() {
			defer func() { assert.Contains(t, fmt.Sprint(recover()), message) }()
			mistake()
		}()
	}
}

// LiveHeap returns the bytes that are reachable now.
func LiveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// StackDepth returns the number of frames above the caller, up to 1,000.
func StackDepth() int {
	var frames [1000]uintptr
	return runtime.Callers(2, frames[:])
}
