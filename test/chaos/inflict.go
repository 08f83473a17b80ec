package chaos

import (
	"context"
	"fmt"
	"log"
	"sync"
	"syscall"
	"time"
)

// inflictAll plays the draw, and returns once the last fault has been put right. Faults
// overlap, but each member, the service, the cluster and the partitions have one at a time.
func (r *run) inflictAll(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	var cluster, service, partitions sync.Mutex
	members := make([]sync.Mutex, r.members)
	kinds := queueKinds
	if r.log != nil {
		kinds = logKinds
	}
	for _, f := range draw(r.settings, kinds) {
		time.Sleep(f.after)
		victim := &members[f.target%r.members]
		switch {
		case f.onBroker():
			victim = &cluster
		case f.kind == outage:
			victim = &service
		case f.kind == firstStart || f.kind == newPartitions:
			victim = &partitions
		}
		victim.Lock()
		if ctx.Err() != nil {
			return
		}
		r.inflicted++
		log.Printf("fault %d: %v", r.inflicted, f)
		running.Go(func() {
			defer victim.Unlock()
			err := r.inflict(ctx, f)
			if err == nil && f.onBroker() {
				err = r.await(ctx, "waiting for the cluster", r.cluster.Whole)
			}
			if err != nil {
				r.fail(fmt.Errorf("%v: %w", f, err))
			}
		})
	}
}

func (r *run) inflict(ctx context.Context, f fault) error {
	switch f.kind {
	case killMember:
		r.consumers[f.target].kill()
		time.Sleep(f.hold)
		return r.startMember(f.target)
	case stallMember:
		return r.consumers[f.target].stall(f.hold)
	case deploy:
		return r.deploy(f)
	case killBroker:
		r.brokers[f.target].kill()
		time.Sleep(f.hold)
		return r.startBroker(f.target)
	case restartBroker:
		return r.restartBroker(f)
	case stallBroker:
		return r.brokers[f.target].stall(f.hold)
	case firstStart:
		return r.extend(ctx, r.hold, r.log.AddGroup)
	case newPartitions:
		return r.extend(ctx, r.hold, r.log.AddPartitions)
	case idlePartitions:
		defer r.traffic.wake(r.traffic.rest(), r.hold)
		return r.deploy(f)
	default:
		r.service.down.Store(true)
		time.Sleep(f.hold)
		r.service.down.Store(false)
		return nil
	}
}

// deploy runs a new member beside the old one, and then stops the old one. That
// stop may end in an error, because the cluster may be away for its last commit.
func (r *run) deploy(f fault) error {
	old := r.consumers[f.target]
	if err := r.startMember(f.target); err != nil {
		old.kill()
		return err
	}
	time.Sleep(f.hold)
	return old.stop(old.stdin.Close, r.patience)
}

func (r *run) restartBroker(f fault) error {
	p := r.brokers[f.target]
	if err := p.stop(func() error { return p.cmd.Process.Signal(syscall.SIGTERM) }, r.patience); err != nil {
		return err
	}
	time.Sleep(f.hold)
	return r.startBroker(f.target)
}
