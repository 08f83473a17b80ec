package grpc_test

import (
	"context"
	"net"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/rebound-go/rebound/retry"
)

type response = healthpb.HealthCheckResponse

// handler answers the nth call, counted from 1.
type handler func(ctx context.Context, n int) (*response, error)

// service is a gRPC server and a client of it.
type service struct {
	healthpb.UnimplementedHealthServer
	handle handler
	calls  atomic.Int32
	client healthpb.HealthClient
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

func serve(t *testing.T, policy retry.Policy, handle handler) *service {
	s := &service{handle: handle}
	listener := bufconn.Listen(1 << 16)
	server := grpc.NewServer(grpc.WaitForHandlers(true))
	healthpb.RegisterHealthServer(server, s)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)

	target, credentials := "passthrough:///bufconn", grpc.WithTransportCredentials(insecure.NewCredentials())
	dialer := grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) })
	interceptor := retrying(policy, healthpb.Health_Check_FullMethodName)
	conn, err := grpc.NewClient(target, credentials, dialer, grpc.WithUnaryInterceptor(interceptor), grpc.WithDisableRetry())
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

// inTurn gives each call to the next handler, and the remaining calls to the last.
func inTurn(handlers ...handler) handler {
	return func(ctx context.Context, n int) (*response, error) { return handlers[min(n, len(handlers))-1](ctx, n) }
}
