package natsretry

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// settingsTime is how long the settings of a target's stream are remembered.
	settingsTime = time.Second
	// unknownTime is how long a stream that stores, but cannot be looked up, is left unasked.
	unknownTime = time.Minute
	// recordOverhead is at least what a stream counts for a message beside its contents.
	recordOverhead = 64
)

// target is a subject on which copies of messages must be kept. A stream confirms
// some messages that it drops, so target looks at its settings first. It is safe for
// concurrent use.
type target struct {
	js      jetstream.JetStream
	subject string

	mu      sync.Mutex
	stream  jetstream.Stream // nil if it could not be looked up
	expires time.Time
}

// veto returns why the stream that stores a target's subject is the wrong place for a message.
type veto func(*jetstream.StreamConfig) error

// store publishes msg, unless the stream is known to drop it, or is vetoed. A user who
// may publish and not look up streams has only the confirmation to go by.
func (t *target) store(ctx context.Context, msg *nats.Msg, misplaced veto) (*jetstream.PubAck, error) {
	stream, known := t.lookUp(ctx)
	if err := t.objection(ctx, stream, msg, misplaced); err != nil {
		return nil, err
	}
	ack, err := publish(ctx, t.js, msg, t.subject)
	if err != nil || known {
		return ack, err
	}
	// The server may have been away at the first look.
	stream, known = t.lookUp(ctx)
	if !known && ctx.Err() == nil {
		t.remember(nil, unknownTime)
	}
	return ack, t.objection(ctx, stream, msg, misplaced)
}

func (t *target) lookUp(ctx context.Context) (_ jetstream.Stream, known bool) {
	t.mu.Lock()
	stream, expires := t.stream, t.expires
	t.mu.Unlock()
	if time.Now().Before(expires) {
		return stream, true
	}
	stream, err := within(ctx, t.find)
	if err != nil {
		return nil, false
	}
	if stream.CachedInfo().Config.Retention != jetstream.InterestPolicy {
		t.remember(stream, settingsTime)
	}
	return stream, true
}

func (t *target) find(ctx context.Context) (jetstream.Stream, error) {
	name, err := t.js.StreamNameBySubject(ctx, t.subject)
	if err != nil {
		return nil, err
	}
	return t.js.Stream(ctx, name)
}

// settle waits for the server to say which stream stores the subject, so that store can object
// before it publishes. It is for a target of one message, and returns nil if it cannot tell.
func (t *target) settle(ctx context.Context) jetstream.Stream {
	stream, err := ask(ctx, t.js, t.find)
	if err == nil || errors.Is(err, nats.ErrPermissionViolation) {
		t.remember(stream, unknownTime)
	}
	return stream
}

func (t *target) remember(stream jetstream.Stream, d time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stream, t.expires = stream, time.Now().Add(d)
}

func (t *target) objection(ctx context.Context, stream jetstream.Stream, msg *nats.Msg, misplaced veto) error {
	if stream == nil {
		return nil
	}
	config := &stream.CachedInfo().Config
	switch {
	case config.NoAck:
		return fmt.Errorf("stream %s has NoAck, so it confirms nothing", config.Name)
	case config.MaxBytes > 0 && int64(msg.Size()+recordOverhead) > config.MaxBytes:
		return fmt.Errorf("stream %s would drop the message, which is larger than its MaxBytes", config.Name)
	case config.Retention == jetstream.InterestPolicy && t.isUnread(ctx, stream):
		return fmt.Errorf("stream %s would drop the message: it has Interest retention, and no consumer of that subject", config.Name)
	}
	return misplaced(config)
}

// isUnread reports whether the stream is known to have no consumer of the subject.
func (t *target) isUnread(ctx context.Context, stream jetstream.Stream) bool {
	info := stream.CachedInfo()
	subject, known := transformed(info.Config.SubjectTransform, t.subject)
	if info.State.Consumers == 0 || !known {
		return info.State.Consumers == 0
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	consumers, read := stream.ListConsumers(ctx), false
	for info := range consumers.Info() {
		read = read || reads(&info.Config, subject)
	}
	return !read && consumers.Err() == nil
}
