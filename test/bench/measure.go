package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"testing"
	"time"
)

const (
	childVariable = "REBOUND_BENCH_CHILD"
	runTime       = 300 * time.Millisecond
	waitingCalls  = 1_000_000
)

// sample is a cost for each unit of work: nanoseconds and allocations, or bytes
// and goroutines held.
type sample struct{ cost, count float64 }

type result struct {
	workload
	medians []sample
}

// measure gives every run a process of its own, so that none inherits another's
// heap, and has the contenders take turns, so that noise falls on all alike.
func measure(w workload, rounds int) (result, error) {
	samples := make([][]sample, len(w.contenders))
	for range rounds {
		for i, c := range w.contenders {
			cmd := exec.CommandContext(context.Background(), os.Args[0])
			cmd.Env, cmd.Stderr = append(os.Environ(), childVariable+"="+w.id+"/"+c.name), os.Stderr
			var s sample
			out, err := cmd.Output()
			if err == nil {
				_, err = fmt.Sscan(string(out), &s.cost, &s.count)
			}
			if err != nil {
				return result{}, fmt.Errorf("%s/%s: %w\n%s", w.id, c.name, err, out)
			}
			samples[i] = append(samples[i], s)
		}
	}
	r := result{workload: w}
	for _, s := range samples {
		slices.SortFunc(s, func(a, b sample) int { return cmp.Compare(a.cost, b.cost) })
		r.medians = append(r.medians, s[len(s)/2])
	}
	return r, nil
}

// child takes one sample. It runs as a test because the harness needs one.
func child(task string) {
	run := func(t *testing.T) {
		hostTest = t
		for _, w := range workloads {
			for _, c := range w.contenders {
				if task == w.id+"/"+c.name {
					s := w.sample(c)
					fmt.Println(s.cost, s.count)
				}
			}
		}
	}
	testing.Main(func(string, string) (bool, error) { return true, nil }, []testing.InternalTest{{Name: "Sample", F: run}}, nil, nil)
}

var started struct {
	at    time.Time
	stats runtime.MemStats
}

// startTiming begins a run. A contender that must first make its input calls it again.
var startTiming = func() {
	runtime.GC()
	runtime.ReadMemStats(&started.stats)
	started.at = time.Now()
}

func (w workload) sample(c contender) sample {
	if w.held {
		return w.sampleHeld(c)
	}
	for n := cmp.Or(w.size, 1000); ; n *= 2 {
		var after runtime.MemStats
		startTiming()
		got := c.run(n)
		took := time.Since(started.at)
		runtime.ReadMemStats(&after)
		w.verify(c, n, got)
		if took >= runTime || w.size > 0 {
			return sample{float64(took) / float64(n), float64(after.Mallocs-started.stats.Mallocs) / float64(n)}
		}
	}
}

func (w workload) sampleHeld(c contender) sample {
	inUse := func() sample {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return sample{float64(stats.HeapAlloc + stats.StackInuse), float64(runtime.NumGoroutine())}
	}
	before := inUse()
	w.verify(c, waitingCalls, c.run(waitingCalls))
	after := inUse()
	return sample{(after.cost - before.cost) / waitingCalls, (after.count - before.count) / waitingCalls}
}

func (w workload) verify(c contender, n, got int) {
	if want := w.want(n); got != want {
		log.Fatalf("%s/%s computed %d for n = %d, want %d", w.id, c.name, got, n, want)
	}
}
