package grpc_test

import (
	"context"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rebound-go/rebound/internal/pipenet"
	"github.com/rebound-go/rebound/retry"
)

type response = healthpb.HealthCheckResponse

// handler answers the nth call, counted from 1.
type handler func(ctx context.Context, n int) (*response, error)

// service is a gRPC server and a client of it.
type service struct {
	healthpb.UnimplementedHealthServer
	handle  handler
	calls   atomic.Int32
	client  healthpb.HealthClient
	network *pipenet.Listener
	log     strings.Builder
}

func (s *service) Check(ctx context.Context, _ *healthpb.HealthCheckRequest) (*response, error) {
	return s.handle(ctx, int(s.calls.Add(1)))
}

func (s *service) List(ctx context.Context, _ *healthpb.HealthListRequest) (*healthpb.HealthListResponse, error) {
	_, err := s.Check(ctx, nil)
	return nil, err
}

func (s *service) call(ctx context.Context, opts ...grpc.CallOption) (*response, error) {
	return s.client.Check(ctx, &healthpb.HealthCheckRequest{Service: "orders"}, opts...)
}

func serve(t *testing.T, policy retry.Policy, handle handler, opts ...grpc.DialOption) *service {
	s := &service{handle: handle, network: pipenet.Listen()}
	server := grpc.NewServer(grpc.WaitForHandlers(true))
	healthpb.RegisterHealthServer(server, s)
	go func() { _ = server.Serve(s.network) }()
	t.Cleanup(server.Stop)

	target, logger := "passthrough:///pipe", slog.New(slog.NewTextHandler(&s.log, nil))
	opts = append(opts, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithContextDialer(s.network.Dial))
	interceptor := retrying(policy, logger, healthpb.Health_Check_FullMethodName)
	conn, err := grpc.NewClient(target, append(opts, grpc.WithUnaryInterceptor(interceptor), grpc.WithDisableRetry())...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	s.client = healthpb.NewHealthClient(conn)
	return s
}

func serving(context.Context, int) (*response, error) {
	return &response{Status: healthpb.HealthCheckResponse_SERVING}, nil
}

func hanging(ctx context.Context, _ int) (*response, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func failing(code codes.Code, pushback ...string) handler {
	return func(ctx context.Context, _ int) (*response, error) {
		_ = grpc.SetTrailer(ctx, metadata.MD{"grpc-retry-pushback-ms": pushback})
		return nil, status.Error(code, "from the server")
	}
}

// hinting is failing, with a RetryInfo among the status's details.
func hinting(code codes.Code, delay time.Duration, pushback ...string) handler {
	return func(ctx context.Context, n int) (*response, error) {
		_, err := failing(code, pushback...)(ctx, n)
		detailed, err := status.Convert(err).WithDetails(&errdetails.ErrorInfo{}, &errdetails.RetryInfo{RetryDelay: durationpb.New(delay)})
		if err != nil {
			return nil, err
		}
		return nil, detailed.Err()
	}
}

func slowly(handle handler) handler {
	return func(ctx context.Context, n int) (*response, error) {
		time.Sleep(5 * time.Second)
		return handle(ctx, n)
	}
}

// inTurn gives each call to the next handler, and the remaining calls to the last.
func inTurn(handlers ...handler) handler {
	return func(ctx context.Context, n int) (*response, error) { return handlers[min(n, len(handlers))-1](ctx, n) }
}
