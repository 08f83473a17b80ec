// Package suspect finds the message that kills the process, from a queue's counts of
// deliveries. A crash costs every held message a delivery, so while a suspect runs, as
// little else as possible is held.
//
// It only decides: it has no lock, timer or clock. docs/brokers.md has the rules.
package suspect

import (
	"math"
	"slices"
)

const (
	// suspectFrom is the delivery from which a message may be what killed the process.
	suspectFrom = 3
	// FewSpares is how many deliveries are left to a message that is near the limit:
	// one to run alone, one to be dead-lettered, and one in reserve.
	FewSpares = 3
)

// Standing is what its deliveries say about a message.
type Standing struct {
	Spare   int // how many more the broker allows
	Suspect bool
}

// Unlimited is the Standing of every message of a queue that has no limit.
var Unlimited = Standing{Spare: math.MaxInt}

// Read returns the Standing of a message at the given delivery, under a limit.
func Read(count, limit int) Standing {
	return Standing{Spare: limit - count, Suspect: count >= suspectFrom}
}

// Condemned reports whether the message must be dead-lettered without running.
func (s Standing) Condemned() bool { return s.Suspect && s.Spare <= 1 }

// Candidate is a message that has been received, and waits to be let in.
type Candidate struct {
	Standing
	Parked   bool // it came from parking
	Unfit    bool // it will not reach the handler
	Finished bool // it only needs its acknowledgement
}

// ChooseFront returns which of the candidates is to go first. That is one that is unfit,
// so that no crash comes before its dead letter. Otherwise parked messages and the others
// take turns, by the count of deliveries: two that always come together would else
// always die together.
func ChooseFront(all []Candidate) int {
	first := slices.IndexFunc(all, func(c Candidate) bool { return c.Suspect && c.Unfit })
	if first < 0 {
		first = slices.IndexFunc(all, func(c Candidate) bool { return !c.Parked })
		if first >= 0 && all[first].Spare%2 == 0 {
			first = slices.IndexFunc(all, func(c Candidate) bool { return c.Parked })
		}
	}
	return max(first, 0)
}

// Surplus returns which of the candidates can be handed back. The first of the parked
// messages and the first of the others stay, since they would only come again at once.
func Surplus(all []Candidate) (surplus []int) {
	seen := map[bool]bool{}
	for i, c := range all {
		if seen[c.Parked] && c.Spare >= FewSpares && !c.Finished {
			surplus = append(surplus, i)
		}
		seen[c.Parked] = true
	}
	return surplus
}
