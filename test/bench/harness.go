package main

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/rebound-go/rebound/testutil"
)

// hostTest is the test under which the virtual clocks run.
var hostTest *testing.T

var harnessWorkloads = []workload{
	{id: "harness", title: "100,000 timed events on virtual time, per event", size: 100_000, want: identity, contenders: []contender{
		{"Rebound", recordedEvents}, {"synctest timers", bareTimers},
	}},
}

func recordedEvents(n int) (seen int) {
	testutil.Run(hostTest, func(_ *testing.T, h *testutil.Harness) {
		script := make([]testutil.Event[int], n)
		for i := range script {
			script[i] = testutil.Next(time.Duration(i)*time.Millisecond, i)
		}
		rec := testutil.Record(h, testutil.Cold(h, script...).Observable())
		h.Advance(time.Duration(n) * time.Millisecond)
		seen = len(rec.Events())
	})
	return seen
}

func bareTimers(n int) (seen int) {
	synctest.Test(hostTest, func(*testing.T) {
		fired := make(chan struct{}, n)
		for i := range n {
			time.AfterFunc(time.Duration(i)*time.Millisecond, func() { fired <- struct{}{} })
		}
		time.Sleep(time.Duration(n) * time.Millisecond)
		seen = len(fired)
	})
	return seen
}
