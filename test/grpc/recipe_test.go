// Package grpc_test holds the interceptor of docs/grpc.md, and tests it on a real server.
package grpc_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rebound-go/rebound/retry"
)

// retrying runs the given methods under policy. They must be safe to repeat.
func retrying(policy retry.Policy, methods ...string) grpc.UnaryClientInterceptor {
	return func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		if !slices.Contains(methods, method) {
			return invoke(ctx, method, req, reply, cc, opts...)
		}
		var mu sync.Mutex // A hedge's copies run at once.
		succeeded := false
		err := retry.Run(ctx, policy, func(ctx context.Context) error {
			a := answer{reply: reply.(proto.Message).ProtoReflect().New().Interface()}
			err := invoke(ctx, method, req, a.reply, cc, a.redirect(opts)...)
			if err != nil && ctx.Err() != nil {
				return ctx.Err() // gRPC's status for this does not match the context's error.
			}
			mu.Lock()
			defer mu.Unlock()
			if !succeeded {
				a.copyTo(reply.(proto.Message), opts)
				succeeded = err == nil
			}
			return mark(err, a.trailer.Get("grpc-retry-pushback-ms"))
		})
		return withStatus(ctx, err)
	}
}

// mark tells the policy whether to retry err, and how soon.
func mark(err error, pushback []string) error {
	code := status.Code(err)
	passing := code == codes.Unavailable || code == codes.DeadlineExceeded
	if len(pushback) == 0 && passing {
		return err
	}
	if len(pushback) == 1 && (passing || code == codes.ResourceExhausted) {
		if ms, bad := strconv.ParseUint(pushback[0], 10, 32); bad == nil {
			return retry.After(err, time.Duration(ms)*time.Millisecond)
		}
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
