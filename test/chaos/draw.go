package chaos

import (
	"fmt"
	"math/rand/v2"
	"time"
)

type kind int

const (
	killMember kind = iota
	stallMember
	deploy
	killBroker
	restartBroker
	stallBroker
	outage
	firstStart // This and the later kinds need a Log.
	newPartitions
	idlePartitions
	logKinds
	queueKinds = firstStart
)

// fault is one thing that goes wrong, and is then put right.
type fault struct {
	kind   kind
	target int           // the member or the node
	after  time.Duration // since the fault before it began
	hold   time.Duration
}

func (f fault) onBroker() bool { return f.kind >= killBroker && f.kind <= stallBroker }

func (f fault) String() string {
	hold := f.hold.Round(time.Millisecond)
	switch f.kind {
	case outage:
		return fmt.Sprintf("take the service down for %v", hold)
	case firstStart:
		return "start a new group on a new topic"
	case newPartitions:
		return "add partitions"
	case idlePartitions:
		return fmt.Sprintf("leave half the partitions idle, and deploy member %d for %v", f.target, hold)
	}
	action := map[kind]string{
		killMember: "kill member", stallMember: "stall member", deploy: "deploy member",
		killBroker: "kill broker", restartBroker: "restart broker", stallBroker: "stall broker",
	}
	return fmt.Sprintf("%s %d for %v", action[f.kind], f.target, hold)
}

// draw returns the faults of a seed. It deals the first kinds like cards, so that a short
// draw has them all. Faults last longer than the gaps between them, so they overlap.
func draw(s settings, kinds kind) []fault {
	random := rand.New(rand.NewPCG(s.seed, 0))
	faults := make([]fault, s.faults)
	var deck []int
	for i := range faults {
		if len(deck) == 0 {
			deck = random.Perm(int(kinds))
		}
		f := fault{kind: kind(deck[0]), target: random.IntN(s.members)}
		if f.onBroker() {
			f.target = random.IntN(Nodes)
		}
		f.after = time.Duration(random.Int64N(int64(s.hold))) / 2
		f.hold = time.Duration(random.Int64N(int64(s.hold)))
		faults[i], deck = f, deck[1:]
	}
	return faults
}
