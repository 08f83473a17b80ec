package chaos

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/retry"
)

// keys is how many different keys the messages have.
const keys = 97

// run is one draw against one cluster.
type run struct {
	settings
	dir     string
	cluster Cluster
	log     Log // the cluster, if it is one
	ledger  *ledger
	traffic traffic

	fail                func(error) // ends the run
	service             *service
	address, serviceURL string
	brokers, consumers  []*process
	inflicted           int
}

// play starts everything, inflicts the faults, waits for the members to finish the
// messages, and ends every process.
func (r *run) play(ctx context.Context) error {
	ctx, r.fail = context.WithCancelCause(ctx)
	defer r.fail(nil)
	r.service = newService(r.ledger)
	server := httptest.NewServer(r.service)
	defer server.Close()
	r.serviceURL = server.URL
	r.brokers, r.consumers = make([]*process, Nodes), make([]*process, r.members)
	defer r.killAll()

	for _, step := range []func(context.Context) error{r.startAll, r.publishUnderFaults, r.settle} {
		err := step(ctx)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *run) startAll(ctx context.Context) error {
	for node := range r.brokers {
		if err := r.startBroker(node); err != nil {
			return err
		}
	}
	err := r.await(ctx, "preparing the cluster", func(ctx context.Context) (err error) {
		r.address, err = r.cluster.Prepare(ctx)
		return err
	})
	if err != nil {
		return err
	}
	if r.log != nil {
		if err := r.extend(ctx, 0, r.log.AddGroup); err != nil {
			return err
		}
	}
	for member := range r.consumers {
		if err := r.startMember(member); err != nil {
			return err
		}
	}
	return r.await(ctx, "waiting for the cluster", r.cluster.Whole)
}

func (r *run) startBroker(node int) error {
	return r.launch(&r.brokers[node], fmt.Sprint("broker-", node), r.cluster.Command(node))
}

// startMember makes every other member a flow, beginning with the first.
func (r *run) startMember(member int) error {
	cmd, err := memberCommand(r.address, r.serviceURL, member%2 == 0)
	if err != nil {
		return err
	}
	return r.launch(&r.consumers[member], fmt.Sprint("member-", member), cmd)
}

func (r *run) launch(place **process, name string, cmd *exec.Cmd) (err error) {
	*place, err = start(name, cmd, filepath.Join(r.dir, name+".log"), r.fail)
	return err
}

func (r *run) killAll() {
	for _, p := range slices.Concat(r.consumers, r.brokers) {
		if p != nil {
			p.kill()
		}
	}
}

func (r *run) publishUnderFaults(ctx context.Context) error {
	var faults sync.WaitGroup
	defer faults.Wait()
	over := make(chan struct{})
	faults.Go(func() {
		defer close(over)
		r.inflictAll(ctx)
	})
	pace := time.NewTicker(max(time.Second/time.Duration(r.rate), 1))
	defer pace.Stop()
	for n := 0; ; n++ {
		err := r.await(ctx, "publishing", func(ctx context.Context) error {
			return r.cluster.Publish(ctx, r.traffic.partitionFor(n), strconv.Itoa(n%keys), []byte(strconv.Itoa(n)))
		})
		if err != nil {
			r.fail(err)
			return err
		}
		r.ledger.note(func() { r.ledger.published++ })
		select {
		case <-over:
			return nil
		case <-pace.C:
		}
	}
}

// settle waits until every message is accounted for and the members have nothing
// left, so that late duplicates are counted too. Then it stops the members.
func (r *run) settle(ctx context.Context) error {
	log.Print("the faults are over; waiting for the last messages")
	err := r.await(ctx, "waiting for the last messages", func(ctx context.Context) error {
		unsettled := r.cluster.Settled(ctx)
		letters, err := r.cluster.DeadLetters(ctx)
		if err != nil {
			return err
		}
		if err := r.ledger.setDeadLetters(letters); err != nil {
			return retry.Permanent(err)
		}
		if lost := r.ledger.account().lost; len(lost) > 0 {
			return errors.Join(unsettled, fmt.Errorf("%d are missing", len(lost)))
		}
		return unsettled
	})
	for _, p := range r.consumers {
		err = errors.Join(err, p.stop(p.stdin.Close, r.patience))
		if !p.cmd.ProcessState.Success() {
			err = errors.Join(err, fmt.Errorf("%s failed at its last stop (%v)", p.name, p.cmd.ProcessState))
		}
	}
	return err
}

// await repeats try until it succeeds or the run's patience is used up.
func (r *run) await(ctx context.Context, what string, try func(context.Context) error) error {
	p := retry.Forever().WithBackoff(backoff.Constant(200 * time.Millisecond)).WithAttemptTimeout(30 * time.Second).WithMaxElapsed(r.patience)
	if err := retry.Run(ctx, p, try); err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}
