package resilientgrpc_test

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/holdfast/holdfast/adapter/resilientgrpc"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/hedge"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/standard"
)

type (
	request  = pb.SimpleRequest
	response = pb.SimpleResponse
	chunk    = pb.StreamingOutputCallResponse
	sender   = grpc.ServerStreamingServer[chunk]
)

var errDown = status.Error(codes.Unavailable, "down")

// service hands each call, with its number from 1, to a test's function.
type service struct {
	pb.UnimplementedTestServiceServer
	calls  atomic.Int32
	unary  func(ctx context.Context, n int32) (*response, error)
	stream func(ss sender, n int32) error
}

func (s *service) UnaryCall(ctx context.Context, _ *request) (*response, error) {
	return s.unary(ctx, s.calls.Add(1))
}

func (s *service) StreamingOutputCall(_ *pb.StreamingOutputCallRequest, ss sender) error {
	return s.stream(ss, s.calls.Add(1))
}

// FullDuplexCall echoes.
func (s *service) FullDuplexCall(ss grpc.BidiStreamingServer[pb.StreamingOutputCallRequest, chunk]) error {
	s.calls.Add(1)
	for {
		m, err := ss.Recv()
		if err != nil {
			return errDown
		}
		if err := ss.Send(&chunk{Payload: m.GetPayload()}); err != nil {
			return err
		}
	}
}

func (s *service) count() int { return int(s.calls.Load()) }

func failing(err error) *service {
	return &service{
		unary:  func(context.Context, int32) (*response, error) { return nil, err },
		stream: func(sender, int32) error { return err },
	}
}

func serve(t *testing.T, l net.Listener, s *service, opts ...grpc.ServerOption) {
	server := grpc.NewServer(append(opts, grpc.WaitForHandlers(true))...)
	pb.RegisterTestServiceServer(server, s)
	go func() { _ = server.Serve(l) }()
	t.Cleanup(server.Stop)
}

func interceptors(t *testing.T, opts resilientgrpc.Options) *resilientgrpc.ClientInterceptors {
	i, err := resilientgrpc.NewClientInterceptors(opts)
	require.NoError(t, err)
	return i
}

func newConn(t *testing.T, target string, i *resilientgrpc.ClientInterceptors, more ...grpc.DialOption) *grpc.ClientConn {
	more = append(more, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	cc, err := grpc.NewClient("passthrough:///"+target, i.DialOptions(more...)...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = cc.Close() })
	return cc
}

func dial(t *testing.T, target string, opts resilientgrpc.Options, more ...grpc.DialOption) pb.TestServiceClient {
	return pb.NewTestServiceClient(newConn(t, target, interceptors(t, opts), more...))
}

// connection serves s in memory.
func connection(t *testing.T, target string, s *service, i *resilientgrpc.ClientInterceptors, server ...grpc.ServerOption) *grpc.ClientConn {
	l := bufconn.Listen(1 << 16)
	serve(t, l, s, server...)
	return newConn(t, target, i, grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return l.DialContext(ctx) }))
}

func connect(t *testing.T, s *service, opts resilientgrpc.Options, server ...grpc.ServerOption) pb.TestServiceClient {
	return pb.NewTestServiceClient(connection(t, "memory", s, interceptors(t, opts), server...))
}

// bubble runs a subtest on fake time. It fails if a goroutine is left behind.
func bubble(t *testing.T, name string, f func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, f) })
}

func always(string) bool { return true }

func oneSecondAttempts(idempotent func(string) bool) resilientgrpc.Options {
	stack := standard.Defaults[any]()
	stack.AttemptTimeout = time.Second
	return resilientgrpc.Options{Standard: &stack, Idempotent: idempotent}
}

func own(idempotent func(string) bool, strategies ...pipeline.Strategy[any]) resilientgrpc.Options {
	return resilientgrpc.Options{Pipeline: pipeline.Must(pipeline.New(pipeline.Options{}, strategies...)), Idempotent: idempotent}
}

func hedgeAtOnce() pipeline.Strategy[any] {
	return hedge.New(hedge.Options[any]{MaxHedgedAttempts: 2, Unbudgeted: true})
}

// thrice is a strategy that ignores every rule.
func thrice() pipeline.Strategy[any] {
	return pipeline.StrategyFunc[any](func(ctx pipeline.Context, next pipeline.Next[any]) outcome.Outcome[any] {
		next.Discard(next.Call(ctx))
		next.Discard(next.Call(ctx))
		return next.Call(ctx)
	})
}

func oneAtATime() *limiter.Concurrency {
	return limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1})
}

func send(ss sender, n int, pause time.Duration) error {
	for range n {
		time.Sleep(pause)
		if err := ss.Send(&chunk{Payload: &pb.Payload{Body: []byte("x")}}); err != nil {
			return err
		}
	}
	return nil
}

// download returns the bytes of a server stream, and its status.
func download(ctx context.Context, c pb.TestServiceClient, opts ...grpc.CallOption) (body string, err error) {
	s, err := c.StreamingOutputCall(ctx, &pb.StreamingOutputCallRequest{}, opts...)
	for err == nil {
		var m *chunk
		m, err = s.Recv()
		body += string(m.GetPayload().GetBody())
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return body, err
}

// shapes are the kinds of call that can be sent again.
var shapes = map[string]func(context.Context, pb.TestServiceClient) error{
	"unary": func(ctx context.Context, c pb.TestServiceClient) error {
		_, err := c.UnaryCall(ctx, &request{})
		return err
	},
	"stream": func(ctx context.Context, c pb.TestServiceClient) error {
		_, err := download(ctx, c)
		return err
	},
}

// handling serves calls of both shapes with f.
func handling(f func(ctx context.Context, n int32) error) *service {
	return &service{
		unary:  func(ctx context.Context, n int32) (*response, error) { return &response{}, f(ctx, n) },
		stream: func(ss sender, n int32) error { return f(ss.Context(), n) },
	}
}

func pushBack(ctx context.Context, ms string, err error) error {
	return cmp.Or(grpc.SetTrailer(ctx, metadata.Pairs("grpc-retry-pushback-ms", ms)), err)
}
