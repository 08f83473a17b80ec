package testutil_test

import (
	"io"
	"testing"
	"time"

	"github.com/rebound-go/rebound/observable"
	"github.com/rebound-go/rebound/operators"
	"github.com/rebound-go/rebound/testutil"
)

func TestHotPlaysOnceForWhoeverIsThere(t *testing.T) {
	testutil.Explore(t, 10, func(_ *testing.T, h *testutil.Harness) {
		hot := testutil.HotMarbles(h, "a-b-c-#")
		first := testutil.Record(h, hot.Observable())
		h.Advance(2 * time.Millisecond)
		second := testutil.Record(h, hot.Observable())
		h.Advance(6 * time.Millisecond)
		testutil.Record(h, hot.Observable()).ExpectOf("8ms #", testutil.Legend[string]{Err: testutil.ErrMarble})
		first.Expect("a-b-c-#")
		second.Expect("----c-#")
		hot.ExpectSubscriptions("^-----!", "--^---!", "8ms (^!)")
	})
}

func TestHotNeverRepeatsAnEventForAResubscriber(t *testing.T) {
	testutil.Explore(t, 20, func(_ *testing.T, h *testutil.Harness) {
		hot := testutil.HotMarbles(h, "-a-b-c").Observable()
		testutil.Record(h, operators.Repeat(operators.Take(hot, 1), 3)).Expect("-a-b-(c|)")
	})
}

func TestHotCountsFromTheStartOfTheTest(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		h.Advance(2 * time.Millisecond)
		legend := testutil.Legend[int]{Values: map[rune]int{'a': 10, 'b': 20}, Err: io.EOF}
		testutil.Record(h, testutil.HotMarblesOf(h, "a--b#", legend).Observable()).ExpectOf("---b#", legend)
		testutil.Hot(h, testutil.Next(time.Hour, 1)) // What is left of a script does not fail the test.
	})
}

func TestHotDeliversWhatWasDueBeforeADrain(t *testing.T) {
	testutil.Run(t, func(_ *testing.T, h *testutil.Harness) {
		hot := testutil.HotMarbles(h, "-ab--c").Observable()
		inner := operators.ConcatMap(observable.Just(1), func(int) observable.Observable[string] { return hot })
		rec := testutil.Record(h, operators.DrainOn(inner, observable.Timer(4*time.Millisecond)))
		h.Advance(0)
		rec.Pause()
		h.Advance(7 * time.Millisecond)
		rec.Resume()
		rec.Expect("7ms (ab|)")
	})
}
