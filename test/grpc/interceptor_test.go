package grpc_test

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/rebound-go/rebound/backoff"
	"github.com/rebound-go/rebound/retry"
)

var twice = retry.MaxRetries(2).WithBackoff(backoff.Constant(time.Second))

// run gives a case the virtual clock of synctest, which gRPC's timers follow too.
func run(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func TestWhichCodesAreRetried(t *testing.T) {
	for code := codes.Canceled; code <= codes.Unauthenticated; code++ {
		run(t, code.String(), func(t *testing.T) {
			s := serve(t, twice, failing(code))
			_, err := s.call(t.Context())
			assert.Equal(t, code, status.Code(err))
			if code == codes.Unavailable || code == codes.DeadlineExceeded {
				assert.EqualValues(t, 3, s.calls.Load())
				assert.ErrorIs(t, err, retry.ErrExhausted)
			} else {
				assert.EqualValues(t, 1, s.calls.Load())
				assert.Equal(t, "from the server", status.Convert(err).Message())
			}
		})
	}
}

func TestOtherMethodsAreCalledOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serve(t, twice, failing(codes.Unavailable))
		_, err := s.client.List(t.Context(), &healthpb.HealthListRequest{})
		assert.Equal(t, codes.Unavailable, status.Code(err))
		assert.EqualValues(t, 1, s.calls.Load())
	})
}

func TestPushback(t *testing.T) {
	for _, code := range []codes.Code{codes.Unavailable, codes.ResourceExhausted} {
		run(t, code.String(), func(t *testing.T) {
			s := serve(t, twice, inTurn(failing(code, "20000"), serving))
			start := time.Now()
			_, err := s.call(t.Context())
			require.NoError(t, err)
			assert.WithinRange(t, time.Now(), start.Add(20*time.Second), start.Add(22*time.Second))
		})
	}
	for name, final := range map[string]handler{
		"negative":        failing(codes.Unavailable, "-1"),
		"not a number":    failing(codes.Unavailable, "soon"),
		"given twice":     failing(codes.Unavailable, "1", "2"),
		"on a final code": failing(codes.NotFound, "1"),
	} {
		run(t, name, func(t *testing.T) {
			s := serve(t, twice, final)
			_, err := s.call(t.Context())
			assert.Equal(t, "from the server", status.Convert(err).Message())
			assert.EqualValues(t, 1, s.calls.Load())
		})
	}
}

func TestRetryInfo(t *testing.T) {
	const wait = 20 * time.Second
	for name, first := range map[string]handler{
		"Unavailable":             hinting(codes.Unavailable, wait),
		"ResourceExhausted":       hinting(codes.ResourceExhausted, wait),
		"with a shorter pushback": hinting(codes.Unavailable, wait, "1"),
		"with a longer pushback":  hinting(codes.Unavailable, time.Second, "20000"),
	} {
		run(t, name, func(t *testing.T) {
			start := time.Now()
			_, err := serve(t, twice, inTurn(first, serving)).call(t.Context())
			require.NoError(t, err)
			assert.WithinRange(t, time.Now(), start.Add(wait), start.Add(wait+wait/10))
		})
	}
	for name, final := range map[string]handler{
		"on a final code":          hinting(codes.NotFound, wait),
		"with a negative pushback": hinting(codes.Unavailable, wait, "-1"),
	} {
		run(t, name, func(t *testing.T) {
			s := serve(t, twice, final)
			_, err := s.call(t.Context())
			assert.Equal(t, "from the server", status.Convert(err).Message())
			assert.EqualValues(t, 1, s.calls.Load())
		})
	}
}

func TestCallThatMeetsItsOwnCopy(t *testing.T) {
	timed := twice.WithAttemptTimeout(time.Minute)
	hedged, aborted := timed.WithHedge(time.Second, 1), failing(codes.Aborted)
	for name, c := range map[string]struct {
		policy retry.Policy
		calls  []handler
		want   codes.Code
	}{
		"Aborted after a timeout":      {timed, []handler{hanging, aborted, serving}, codes.OK},
		"NotFound after a timeout":     {timed, []handler{hanging, failing(codes.NotFound)}, codes.NotFound},
		"a hedge's Aborted":            {hedged, []handler{slowly(serving), aborted}, codes.OK},
		"a hedge's AlreadyExists":      {hedged, []handler{slowly(serving), failing(codes.AlreadyExists)}, codes.OK},
		"a hedge's NotFound":           {hedged, []handler{slowly(serving), failing(codes.NotFound)}, codes.OK},
		"a hedge's FailedPrecondition": {hedged, []handler{slowly(serving), failing(codes.FailedPrecondition)}, codes.OK},
		"a hedge's InvalidArgument":    {hedged, []handler{hanging, failing(codes.InvalidArgument)}, codes.InvalidArgument},
		"the work is refused":          {hedged, []handler{slowly(failing(codes.FailedPrecondition)), aborted}, codes.FailedPrecondition},
		"the work's reply is lost":     {hedged, []handler{slowly(failing(codes.Unavailable)), aborted, serving}, codes.OK},
	} {
		run(t, name, func(t *testing.T) {
			s := serve(t, c.policy, inTurn(c.calls...))
			_, err := s.call(t.Context())
			assert.Equal(t, c.want, status.Code(err))
			assert.NotErrorIs(t, err, retry.ErrExhausted)
			assert.EqualValues(t, len(c.calls), s.calls.Load())
		})
	}
}

func TestRefusalDoesNotSpeakForACopyThatTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		policy := retry.MaxRetries(0).WithAttemptTimeout(time.Minute).WithHedge(time.Second, 1)
		_, err := serve(t, policy, inTurn(hanging, failing(codes.AlreadyExists))).call(t.Context())
		assert.Equal(t, codes.Unavailable, status.Code(err))
		assert.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestLogNamesTheMethod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serve(t, twice.WithMaxRetries(1), failing(codes.Unavailable))
		_, err := s.call(t.Context())
		require.Error(t, err)
		assert.Regexp(t, `^.* msg=retrying method=/grpc.health.v1.Health/Check .*\n.* msg="giving up" method=/grpc.health.v1.Health/Check .*\n$`, s.log.String())
	})
}

func TestKeepaliveReplacesASilentConnection(t *testing.T) {
	pings := grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 5 * time.Second})
	for want, opts := range map[codes.Code][]grpc.DialOption{codes.DeadlineExceeded: nil, codes.OK: {pings}} {
		run(t, want.String(), func(t *testing.T) {
			s := serve(t, twice.WithAttemptTimeout(10*time.Second), serving, opts...)
			_, err := s.call(t.Context())
			require.NoError(t, err)
			s.network.Silence()
			_, err = s.call(t.Context())
			assert.Equal(t, want, status.Code(err))
		})
	}
}

func TestAttemptTimeout(t *testing.T) {
	policy := twice.WithAttemptTimeout(time.Minute)
	run(t, "is retried", func(t *testing.T) {
		reply, err := serve(t, policy, inTurn(hanging, serving)).call(t.Context())
		require.NoError(t, err)
		assert.Equal(t, healthpb.HealthCheckResponse_SERVING, reply.GetStatus())
	})
	run(t, "has its code", func(t *testing.T) {
		s := serve(t, policy, hanging)
		_, err := s.call(t.Context())
		assert.Equal(t, codes.DeadlineExceeded, status.Code(err))
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.EqualValues(t, 3, s.calls.Load())
	})
}

func TestTheCallerLeaves(t *testing.T) {
	for name, handle := range map[string]handler{"in a call": hanging, "in a wait": failing(codes.Unavailable)} {
		run(t, name, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(time.Millisecond, cancel)
			_, err := serve(t, twice, handle).call(ctx)
			assert.Equal(t, codes.Canceled, status.Code(err))
			assert.ErrorIs(t, err, context.Canceled)
		})
	}
	run(t, "at its deadline", func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := serve(t, twice, hanging).call(ctx)
		assert.Equal(t, codes.DeadlineExceeded, status.Code(err))
	})
}

func TestBreaker(t *testing.T) {
	afterTenCalls := func(t *testing.T, bad handler) (*service, *retry.Breaker) {
		breaker := retry.NewBreaker(retry.BreakerOptions{})
		policy := retry.MaxRetries(0).WithAttemptTimeout(time.Second).WithBreaker(breaker)
		s := serve(t, policy, func(ctx context.Context, n int) (*response, error) {
			if n <= 10 {
				return bad(ctx, n)
			}
			return serving(ctx, n)
		})
		for range 10 {
			_, err := s.call(t.Context())
			require.Error(t, err)
		}
		return s, breaker
	}
	for name, down := range map[string]handler{"opens on Unavailable": failing(codes.Unavailable), "opens on timeouts": hanging} {
		run(t, name, func(t *testing.T) {
			s, breaker := afterTenCalls(t, down)
			_, err := s.call(t.Context())
			assert.ErrorIs(t, err, retry.ErrOpen)
			assert.Equal(t, codes.Unavailable, status.Code(err))
			assert.EqualValues(t, 10, s.calls.Load())

			time.Sleep(time.Minute)
			_, err = s.call(t.Context())
			assert.NoError(t, err)
			assert.False(t, breaker.IsOpen())
		})
	}
	run(t, "stays closed on NotFound", func(t *testing.T) {
		_, breaker := afterTenCalls(t, failing(codes.NotFound))
		assert.False(t, breaker.IsOpen())
	})
}

// Ten failures overrule a health check that passes only if they are known to mean an outage.
func TestUnavailableIsKnownToMeanAnOutage(t *testing.T) {
	for name, c := range map[string]struct {
		handle handler
		known  bool
	}{
		"Unavailable":             {failing(codes.Unavailable), true},
		"Unavailable with a hint": {hinting(codes.Unavailable, time.Second), true},
		"ResourceExhausted":       {hinting(codes.ResourceExhausted, time.Second), false},
	} {
		run(t, name, func(t *testing.T) {
			breaker := retry.NewBreaker(retry.BreakerOptions{Check: func(context.Context) error { return nil }})
			s := serve(t, retry.MaxRetries(0).WithBreaker(breaker), c.handle)
			for range 10 {
				_, err := s.call(t.Context())
				require.Error(t, err)
			}
			assert.Equal(t, c.known, breaker.IsOpen())
		})
	}
}

// numbered puts the call's number in its reply, header and trailer.
func numbered(ctx context.Context, n int) (*response, error) {
	number := metadata.Pairs("call", strconv.Itoa(n))
	_ = grpc.SetHeader(ctx, number)
	_ = grpc.SetTrailer(ctx, number)
	return &response{Status: healthpb.HealthCheckResponse_ServingStatus(n)}, nil
}

func TestHedge(t *testing.T) {
	policy := twice.WithHedge(time.Second, 3)
	run(t, "a copy overtakes a call that hangs", func(t *testing.T) {
		start := time.Now()
		reply, err := serve(t, policy, inTurn(hanging, numbered)).call(t.Context())
		require.NoError(t, err)
		assert.EqualValues(t, 2, reply.GetStatus())
		assert.Equal(t, time.Second, time.Since(start))
	})
	run(t, "copies that answer together are not mixed", func(t *testing.T) {
		s := serve(t, policy, func(ctx context.Context, n int) (*response, error) {
			time.Sleep(time.Until(time.Now().Truncate(time.Minute).Add(time.Minute)))
			return numbered(ctx, n)
		})
		for range 50 {
			var header, trailer metadata.MD
			var from peer.Peer
			reply, err := s.call(t.Context(), grpc.Header(&header), grpc.Trailer(&trailer), grpc.Peer(&from))
			require.NoError(t, err)
			number := []string{strconv.Itoa(int(reply.GetStatus()))}
			assert.Equal(t, number, header.Get("call"))
			assert.Equal(t, number, trailer.Get("call"))
			assert.NotNil(t, from.Addr)
		}
		assert.EqualValues(t, 200, s.calls.Load())
	})
}

func TestCallOptions(t *testing.T) {
	run(t, "reach the call", func(t *testing.T) {
		_, err := serve(t, twice, serving).call(t.Context(), grpc.MaxCallRecvMsgSize(1))
		assert.Equal(t, codes.ResourceExhausted, status.Code(err))
	})
	run(t, "get the trailer of a failure", func(t *testing.T) {
		var trailer metadata.MD
		_, err := serve(t, twice, inTurn(failing(codes.Unavailable, "1"), failing(codes.Unavailable, "2"))).call(t.Context(), grpc.Trailer(&trailer))
		require.Error(t, err)
		assert.Equal(t, []string{"2"}, trailer.Get("grpc-retry-pushback-ms"))
	})
}
