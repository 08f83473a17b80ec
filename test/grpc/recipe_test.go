// Package grpc_test holds the interceptor of docs/grpc.md, and tests it on a real server.
package grpc_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rebound-go/rebound/retry"
)

// retrying runs the given methods under policy. They must be safe to repeat.
func retrying(policy retry.Policy, logger *slog.Logger, methods ...string) grpc.UnaryClientInterceptor {
	policies := map[string]retry.Policy{}
	for _, method := range methods {
		policies[method] = policy.WithLogger(logger.With("method", method))
	}
	return func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		policy, ok := policies[method]
		if !ok {
			return invoke(ctx, method, req, reply, cc, opts...)
		}
		var mu sync.Mutex // A hedge's copies run at once.
		var sent, ended atomic.Int32
		succeeded := false
		err := retry.Run(ctx, policy, func(ctx context.Context) error {
			a := answer{reply: reply.(proto.Message).ProtoReflect().New().Interface()}
			sent.Add(1)
			err := invoke(ctx, method, req, a.reply, cc, a.redirect(opts)...)
			othersRun := ended.Add(1) < sent.Load()
			if err != nil && ctx.Err() != nil {
				return ctx.Err() // gRPC's status for this does not match the context's error.
			}
			if othersRun && slices.Contains(conflicts, status.Code(err)) {
				return status.Errorf(codes.Unavailable, "another copy is under way: %v", err)
			}
			mu.Lock()
			defer mu.Unlock()
			if !succeeded {
				a.copyTo(reply.(proto.Message), opts)
				succeeded = err == nil
			}
			return mark(err, a.trailer.Get("grpc-retry-pushback-ms"), sent.Load() > 1)
		})
		return withStatus(ctx, err)
	}
}

// conflicts are the refusals that another copy of the same call can cause.
var conflicts = []codes.Code{codes.Aborted, codes.AlreadyExists, codes.FailedPrecondition, codes.NotFound}

// mark tells the policy whether to retry err, how soon, and whether it means an outage.
func mark(err error, pushback []string, repeated bool) error {
	var hints []time.Duration
	for _, detail := range status.Convert(err).Details() {
		if info, ok := detail.(*errdetails.RetryInfo); ok {
			hints = append(hints, info.GetRetryDelay().AsDuration())
		}
	}
	if len(pushback) > 0 {
		ms, bad := strconv.ParseUint(pushback[0], 10, 32)
		if bad != nil || len(pushback) > 1 {
			return retry.Permanent(err)
		}
		hints = append(hints, time.Duration(ms)*time.Millisecond)
	}
	code := status.Code(err)
	if code == codes.Unavailable {
		err = retry.Outage(err)
	}
	passing := code == codes.Unavailable || code == codes.DeadlineExceeded || code == codes.Aborted && repeated
	switch {
	case len(hints) > 0 && (passing || code == codes.ResourceExhausted):
		return retry.After(err, slices.Max(hints))
	case passing:
		return err
	}
	return retry.Permanent(err)
}

// withStatus gives err a code, if the server did not have the last word.
func withStatus(ctx context.Context, err error) error {
	_, hasStatus := status.FromError(err)
	switch {
	case err == nil || hasStatus && ctx.Err() == nil:
		return err
	case errors.Is(err, retry.ErrOpen):
		return fmt.Errorf("%w: %w", status.Error(codes.Unavailable, "not sent"), err)
	}
	return fmt.Errorf("%w: %w", status.Error(status.FromContextError(err).Code(), "no reply"), err)
}

// answer is all that one call writes, kept apart from the caller's variables.
type answer struct {
	reply           proto.Message
	header, trailer metadata.MD
	peer            peer.Peer
}

func (a *answer) redirect(opts []grpc.CallOption) []grpc.CallOption {
	own := []grpc.CallOption{grpc.Header(&a.header), grpc.Trailer(&a.trailer), grpc.Peer(&a.peer)}
	for _, opt := range opts {
		switch opt.(type) {
		case grpc.HeaderCallOption, grpc.TrailerCallOption, grpc.PeerCallOption:
		default:
			own = append(own, opt)
		}
	}
	return own
}

func (a *answer) copyTo(reply proto.Message, opts []grpc.CallOption) {
	proto.Reset(reply)
	proto.Merge(reply, a.reply)
	for _, opt := range opts {
		switch opt := opt.(type) {
		case grpc.HeaderCallOption:
			*opt.HeaderAddr = a.header
		case grpc.TrailerCallOption:
			*opt.TrailerAddr = a.trailer
		case grpc.PeerCallOption:
			*opt.PeerAddr = a.peer
		}
	}
}
