package testutil

import (
	"testing"

	"github.com/rebound-go/rebound/internal/audit"
	"github.com/rebound-go/rebound/internal/check"
	"github.com/rebound-go/rebound/observable"
)

// CheckOperator puts op through the contract in package observable's documentation, with
// the experiments that test the built-in operators. It subscribes more than once; it
// cancels, pauses and drains at every instant; and it makes the source fail, panic, and
// send a flood of values. Each experiment is a subtest on virtual time, so call
// CheckOperator outside [Run]. It stops at the first breach, and names the rule.
//
// The sources give 1, 2, 3…, at once or a second or two apart. op is called many times,
// and must give the same values for the same input; its times may be random.
//
// CheckOperator cannot know what op is for, so test its values with [Recorder.Expect].
// It assumes only this much:
//
//   - An operator that passes on every value unchanged when left alone must also do so
//     before an error, and in a drain, unless it emits only at the end.
//   - It queues at most 10,000 values. A window that it emits all at once may have more.
//   - It may retry after an error, or fall back, but not just complete in silence.
//   - It ends once its source has, unless it has timers that keep it going until a drain.
//   - It stops within two seconds of a cancellation.
func CheckOperator(t *testing.T, op func(observable.Observable[int]) observable.Observable[int]) {
	t.Helper()
	check.NotNil("testutil.CheckOperator", "op", op != nil)
	audit.Unknown(t, Run, func(src audit.Stream) audit.Stream { return audit.Stream(op(observable.Observable[int](src))) })
}
