package guard

import "time"

// Request describes the attempt that wants to start.
type Request struct {
	Role     Role
	Follows  Past
	Since    time.Duration // the work's first failure, if it has had one
	Deadline time.Time     // by which the attempt must start; zero if there is none
}

// Role is an attempt's part in a call to the service.
type Role uint8

// The roles.
const (
	Caller      Role = iota // it makes a call of its own, or leads a batch
	HalfLeader              // it leads half of a batch that failed, which costs as a retry does
	BatchMember             // it shares a call that was admitted for another item
	Copy                    // it is a hedge's copy, which waits for nothing
)

// Past is what an attempt follows.
type Past uint8

// The pasts.
const (
	NoFailure      Past = iota
	ExcusedFailure      // the attempt is not one of the policy's retries
	ChargedFailure      // it is
)

// Admission is a guard's answer. The zero Admission lets the attempt start.
type Admission struct {
	Verdict Verdict
	Reason  Reason // for Refused
	Refund  int    // earlier failures that turn out to use up no retry
	Hold    *Hold  // for Held; the permit may use it again for its next answer
}

// Verdict is the heart of an Admission.
type Verdict uint8

// The verdicts. The first two let the attempt start.
const (
	Admitted Verdict = iota
	Probe            // it tests a service that may be down
	Held
	Refused
)

// Reason is why work gives up that could have been tried again.
type Reason uint8

// The reasons.
const (
	NoReason Reason = iota
	Exhausted
	NoBudget
	Open
	NoTime
	Reasons // their number
)

// Hold is a pause that a guard imposes, and may cut short.
type Hold struct {
	By      Guard
	For     Awaited
	AtMost  time.Duration // until the work should ask again
	AtLeast time.Duration // how long it is sure to last
	Spacing time.Duration // the least time between the ends of two such holds
	Since   time.Duration // for Service and Proof: when the trouble began
	Known   bool          // for Proof: the item's error is known to mean an outage
}

// Awaited is what held work waits for.
type Awaited uint8

// What work can wait for.
const (
	Service Awaited = iota // for an open breaker to close
	Proof                  // that the service works, which an item needs before it gives up
	Token
	Turn
	Room // in a breaker's slow start
)

// InLine reports whether all other work under the same guards has to wait behind.
func (a Awaited) InLine() bool { return a >= Turn }

// Outcome is how an attempt went. The zero Outcome is a success.
type Outcome struct {
	Err   error
	Hint  time.Duration // from After, within WithMaxHint
	Fault Fault

	Skipped  bool // it is a success that says nothing of the service
	TimedOut bool
	Refused  bool // a guard inside the attempt turned a call away, which says nothing either
	Last     bool // the work gives up, unless a guard excuses the failure
	Quiet    bool // another item's report speaks for the call that this one shared
	Shared   bool // the call failed as a whole, so the item is not to blame
}

// Fault is where the cause of a failure lies.
type Fault uint8

// The faults.
const (
	Unknown Fault = iota
	Outage        // in the service: the error is known to mean that
	Answer        // in the work itself: the error is Permanent, or If rejects it
	Bug           // in the program: a panic, or a misuse of the library
)

// Ruling is what a guard makes of a failure.
type Ruling uint8

// The rulings. The last that any guard gives counts.
const (
	Charged   Ruling = iota // it uses up a retry
	Excused                 // it does not, and no backoff follows
	Undecided               // the next Admit says whether there is to be another attempt
)
