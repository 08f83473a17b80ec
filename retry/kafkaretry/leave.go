package kafkaretry

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// lastCommitTimeout outlasts the move of the group to another coordinator.
	lastCommitTimeout = 30 * time.Second
	// politeLeave is how long the client gets to leave the group by itself.
	politeLeave = 250 * time.Millisecond
)

// leave makes the last commit, leaves the group and closes the client.
func (m *member) leave(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, lastCommitTimeout)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	watching.Go(func() {
		defer cancel()
		for reachable := true; reachable; {
			reachable = sleep(ctx, time.Second) && m.ping(ctx) == nil
		}
	})

	for _, a := range m.all() {
		a.dropHeld()
	}
	err := m.insist(ctx, m.all)
	if err == nil {
		m.renew(ctx)
	}
	m.forget(m.all())
	if err == nil && m.lostWork.Load() {
		err = errors.New("the member has lost its place in the group")
	}
	m.disconnect(ctx)
	if err != nil {
		return fmt.Errorf("kafkaretry: the last commit failed, so finished records will come again: %w", err)
	}
	return nil
}

// disconnect does not wait for a rebalance, as the client would, since that may wait
// for a dead member. It then tells the coordinator itself, or the group would go on
// to wait for this one. A static member keeps its place.
func (m *member) disconnect(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	left := make(chan struct{})
	go func() {
		defer close(left)
		_ = m.client.LeaveGroupContext(ctx) // If it fails, the session runs out.
	}()
	select {
	case <-left:
	case <-time.After(politeLeave):
		req := kmsg.NewPtrLeaveGroupRequest()
		req.Group = m.group
		req.MemberID, _ = m.client.GroupMetadata()
		req.Members = []kmsg.LeaveGroupRequestMember{{MemberID: req.MemberID}}
		if req.MemberID != "" && instanceID(m.client) == nil {
			_, _ = req.RequestWith(ctx, m.client)
		}
	}
	cancel()
	m.kill()
	m.client.Close()
	<-left
}
