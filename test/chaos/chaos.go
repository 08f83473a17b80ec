// Package chaos runs consumers of a real cluster under faults that it draws at
// random, and then accounts for every message. It knows no broker: each broker's
// module has a command that gives [Main] a [Cluster] and a member.
//
// The driver starts the brokers and the members as processes of their own. It
// publishes numbered messages all the while, and it plays the service that the
// members call, so it knows what was handled. Each message stands for several rows.
// Some members store whole messages in batches, and the others are flows, which store
// the rows separately.
package chaos

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
)

// Nodes is the number of brokers in a cluster. At most one is at fault at a time.
const Nodes = 3

// Cluster is a broker's side of a run. The driver repeats a call that fails, until
// its patience runs out. Publish is called while the other methods run.
type Cluster interface {
	// Command returns what runs a node in the foreground, anew for each start. The
	// driver signals that process itself, so a script must end in exec.
	Command(node int) *exec.Cmd
	// Prepare creates the streams or topics, and returns the address for members.
	Prepare(ctx context.Context) (address string, err error)
	// Whole returns nil when every node is up and has caught up.
	Whole(ctx context.Context) error
	// Publish returns nil once the cluster has confirmed the message. Only a [Log] has
	// a use for partition.
	Publish(ctx context.Context, partition int, key string, payload []byte) error
	// Settled returns nil when no message, parked or not, waits for the members.
	Settled(ctx context.Context) error
	// DeadLetters returns the payloads of all the dead letters. It fails if one of
	// them does not name its true origin.
	DeadLetters(ctx context.Context) ([][]byte, error)
	// Close closes the clients.
	Close()
}

// Log is a Cluster with partitions, which it numbers from 0 across its topics. Its draw
// has more kinds of fault. The driver makes one of these calls at a time, and begins with AddGroup.
type Log interface {
	Cluster
	// AddGroup creates a topic, which the members then read in a group that is new too.
	AddGroup(ctx context.Context) (partitions []int, err error)
	// AddPartitions adds partitions to a topic that is being read.
	AddPartitions(ctx context.Context) (partitions []int, err error)
}

// Main is the whole of a chaos command. In the driver's process it calls open with
// an empty directory for the nodes' data. In a member's process it calls consume,
// which must wait for a cluster that is away, and return only after [Member.Stop].
func Main(open func(ctx context.Context, dir string) (Cluster, error), consume func(context.Context, *Member) error) {
	log.SetFlags(log.Ltime | log.Lmicroseconds)
	var err error
	if member, ok := memberOfThisProcess(); ok {
		err = consume(context.Background(), member)
	} else {
		err = drive(open)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// settings are the command's flags.
type settings struct {
	seed                  uint64
	faults, members, rate int
	hold, patience        time.Duration
}

func drive(open func(context.Context, string) (Cluster, error)) error {
	var s settings
	flag.Uint64Var(&s.seed, "seed", rand.Uint64(), "the seed of the draw")
	flag.IntVar(&s.faults, "faults", 20, "how many faults to draw")
	flag.IntVar(&s.members, "members", 3, "how many members consume; every other one is a flow, beginning with the first")
	flag.IntVar(&s.rate, "rate", 200, "the messages to publish in a second, at most")
	flag.DurationVar(&s.hold, "hold", 4*time.Second, "how long a fault lasts, at most")
	flag.DurationVar(&s.patience, "patience", 3*time.Minute, "how long to wait for the cluster or a member")
	flag.Parse()
	if s.faults < 0 || s.members < 1 || s.rate < 1 || s.hold <= 0 || s.patience <= 0 {
		return errors.New("-faults must not be negative, and -members, -rate, -hold and -patience must be positive")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	dir, err := os.MkdirTemp("", "rebound-chaos")
	if err != nil {
		return err
	}
	log.Printf("seed %d; the logs and the data are in %s until the run has passed", s.seed, dir)
	cluster, err := open(ctx, dir)
	if err != nil {
		return err
	}
	defer cluster.Close()
	r := &run{settings: s, dir: dir, cluster: cluster, ledger: newLedger()}
	r.log, _ = cluster.(Log)
	err = r.play(ctx)
	// A run that broke off has not read the dead letters, so its account would be wrong.
	if r.ledger.dead != nil {
		account := r.ledger.account()
		fmt.Printf("%d faults, %v\n", r.inflicted, account)
		err = errors.Join(err, account.check())
	}
	if err != nil {
		return fmt.Errorf("seed %d failed, see %s: %w", s.seed, dir, err)
	}
	return os.RemoveAll(dir)
}
