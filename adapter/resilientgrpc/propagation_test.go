package resilientgrpc_test

import (
	"context"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/holdfast/holdfast/adapter/resilientgrpc"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/priority"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/retry"
)

const priorityKey = "holdfast-priority"

func everyCall(context.Context, string) bool { return true }

func shedding(t *testing.T, opts resilientgrpc.ServerOptions) []grpc.ServerOption {
	shed, err := resilientgrpc.NewServerInterceptors(opts)
	require.NoError(t, err)
	return shed.ServerOptions()
}

func listen(t *testing.T) net.Listener {
	l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	return l
}

// answering returns a service that answers both kinds of call with a text.
func answering(text func(context.Context) (string, error)) *service {
	return &service{
		unary: func(ctx context.Context, _ int32) (*response, error) {
			s, err := text(ctx)
			return &response{Username: s}, err
		},
		stream: func(ss sender, _ int32) error {
			s, err := text(ss.Context())
			if err != nil {
				return err
			}
			return ss.Send(&chunk{Payload: &pb.Payload{Body: []byte(s)}})
		},
	}
}

// describing answers with the priority of the handler, and with the metadata that it can see.
func describing() *service {
	return answering(func(ctx context.Context) (string, error) {
		return strings.Join(append([]string{priority.Of(ctx).String()}, metadata.ValueFromIncomingContext(ctx, priorityKey)...), " "), nil
	})
}

func relaying(next pb.TestServiceClient) *service {
	return answering(func(ctx context.Context) (string, error) {
		reply, err := next.UnaryCall(ctx, &request{})
		return reply.GetUsername(), err
	})
}

func assertBothAnswer(ctx context.Context, t *testing.T, c pb.TestServiceClient, want string) {
	t.Helper()
	reply, err := c.UnaryCall(ctx, &request{})
	require.NoError(t, err)
	assert.Equal(t, want, reply.GetUsername())
	body, err := download(ctx, c)
	require.NoError(t, err)
	assert.Equal(t, want, body)
}

func TestPriorityPassesThroughAService(t *testing.T) {
	start := func(s *service) pb.TestServiceClient {
		l, opts := listen(t), resilientgrpc.ServerDefaults()
		opts.Trusted = everyCall
		serve(t, l, s, shedding(t, opts)...)
		return dial(t, l.Addr().String(), resilientgrpc.Options{Propagate: everyCall})
	}
	assertBothAnswer(priority.With(t.Context(), priority.Sheddable), t, start(relaying(start(describing()))), "sheddable -2")
}

func TestPriorityIsNeitherSentNorTrustedUnlessAskedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := metadata.AppendToOutgoingContext(priority.With(t.Context(), priority.Critical), priorityKey, "1")
		trusting := shedding(t, resilientgrpc.ServerOptions{Trusted: everyCall})
		assertBothAnswer(ctx, t, connect(t, describing(), resilientgrpc.Options{}, trusting...), "normal")
		assertBothAnswer(ctx, t, connect(t, describing(), resilientgrpc.Options{Propagate: everyCall}, shedding(t, resilientgrpc.ServerDefaults())...), "normal")
	})
}

func TestPriorityMetadataIsClampedOrIgnored(t *testing.T) {
	shed, err := resilientgrpc.NewServerInterceptors(resilientgrpc.ServerOptions{
		Trusted: everyCall, Priority: func(context.Context, string) priority.Level { return priority.Low },
	})
	require.NoError(t, err)
	for values, want := range map[string]priority.Level{
		"0": priority.Normal, "critical": priority.Critical, "9": priority.Critical, "-9": priority.Sheddable,
		"": priority.Low, "urgent": priority.Low, "1|1": priority.Low,
	} {
		ctx := metadata.NewIncomingContext(t.Context(), metadata.MD{priorityKey: strings.Split(values, "|")})
		got, err := shed.Unary(ctx, nil, &grpc.UnaryServerInfo{}, func(ctx context.Context, _ any) (any, error) { return priority.Of(ctx), nil })
		require.NoError(t, err)
		assert.Equal(t, want, got, values)
	}
}

func TestRetriesDoNotMultiplyBehindSendNoRetry(t *testing.T) {
	for send, want := range map[bool]int{false: 27, true: 3} {
		synctest.Test(t, func(t *testing.T) {
			retrying, last := own(always, retry.New(retry.Options[any]{MaxRetryAttempts: 2})), failing(errDown)
			c := connect(t, last, retrying)
			for range 2 {
				c = connect(t, relaying(c), retrying, shedding(t, resilientgrpc.ServerOptions{SendNoRetry: send})...)
			}
			_, err := c.UnaryCall(t.Context(), &request{})
			assert.Equal(t, codes.Unavailable, status.Code(err))
			assert.Equal(t, want, last.count())
			_, err = download(t.Context(), c)
			assert.Equal(t, codes.Unavailable, status.Code(err))
			assert.Equal(t, 2*want, last.count())
		})
	}
}

func TestClientObeysEnvoysRateLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := answering(func(ctx context.Context) (string, error) {
			assert.NoError(t, grpc.SetTrailer(ctx, metadata.Pairs("x-envoy-ratelimited", "true")))
			return "", errDown
		})
		_, err := connect(t, s, resilientgrpc.Options{}).UnaryCall(t.Context(), &request{})
		require.ErrorIs(t, err, errDown)
		assert.Equal(t, 1, s.count())
	})
}

// ownStream is the stream of an outer interceptor.
type ownStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s *ownStream) Context() context.Context { return s.ctx }

func TestClientsThatEndTheirStreamsAreNoSignOfOverload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := resilientgrpc.ServerDefaults()
		shed, err := resilientgrpc.NewServerInterceptors(opts)
		require.NoError(t, err)
		for range 100 {
			_, err = shed.Unary(t.Context(), nil, &grpc.UnaryServerInfo{}, func(context.Context, any) (any, error) {
				time.Sleep(10 * time.Millisecond)
				return &response{}, nil
			})
			require.NoError(t, err)
		}
		for range 20 {
			ctx, leave := context.WithCancel(t.Context())
			time.AfterFunc(time.Second, leave)
			own := &ownStream{ctx: ctx}
			require.Error(t, shed.Stream(nil, own, &grpc.StreamServerInfo{}, func(any, grpc.ServerStream) error {
				<-ctx.Done()
				return status.FromContextError(ctx.Err()).Err()
			}))
		}
		assert.EqualValues(t, limiter.AdaptiveDefaults().MaxLimit, opts.Limiter.(*limiter.Adaptive).Gauges()[0].Value)
	})
}

func TestHealthChecksPassAFullServerByDefault(t *testing.T) {
	l, opts := listen(t), resilientgrpc.ServerDefaults()
	opts.Limiter = oneAtATime()
	_, err := opts.Limiter.Acquire(pipeline.From(t.Context()))
	require.NoError(t, err)
	server := grpc.NewServer(shedding(t, opts)...)
	healthpb.RegisterHealthServer(server, health.NewServer())
	pb.RegisterTestServiceServer(server, describing())
	go func() { _ = server.Serve(l) }()
	defer server.Stop()

	cc := newConn(t, l.Addr().String(), interceptors(t, own(nil)))
	_, err = pb.NewTestServiceClient(cc).UnaryCall(t.Context(), &request{})
	assert.Equal(t, codes.ResourceExhausted, status.Code(err))
	_, err = healthpb.NewHealthClient(cc).Check(t.Context(), &healthpb.HealthCheckRequest{})
	assert.NoError(t, err)
}
