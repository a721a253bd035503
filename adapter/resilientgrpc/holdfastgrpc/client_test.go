package holdfastgrpc_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/holdfast/holdfast/adapter/resilientgrpc"
	"github.com/holdfast/holdfast/adapter/resilientgrpc/holdfastgrpc"
	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/priority"
	"github.com/holdfast/holdfast/registry"
)

func TestACallGetsTheEntryOfItsTargetAndMethod(t *testing.T) {
	s := open(t, `
clients:
  users/: {headers: {X-Entry: host}}
  users:443/: {headers: {X-Entry: port}}
  POST users:1/grpc.testing.TestService/UnaryCall: {headers: {X-Entry: method}}
  GET other/: {headers: {X-Entry: get}}`)
	for host, want := range map[string][]string{"USERS:2": {"host"}, "users:443": {"port"}, "users": {"port"}, "users:1": {"method"}, "other:1": nil} {
		b := new(backend)
		require.NoError(t, unary(t.Context(), dial(t, s, host, b, grpc.WithAuthority("users:2"))))
		assert.Equal(t, want, b.header("x-entry"), host)
	}
}

func TestHeadersBecomeMetadata(t *testing.T) {
	t.Setenv("TOKEN", "secret")
	s := open(t, `clients: {users/: {propagate: true, headers: {Authorization: {env: TOKEN, prefix: "Bearer "}, X-Debug: [], Host: front}}}`)
	eachShape(t, func(t *testing.T, call caller) {
		b := new(backend)
		ctx := priority.With(with(t.Context(), "authorization", "mine", "x-debug", "1", "x-kept", "1"), priority.Critical)
		require.NoError(t, call(ctx, dial(t, s, "users", b)))
		for name, want := range map[string][]string{
			"authorization": {"Bearer secret"}, "x-debug": nil, "x-kept": {"1"}, ":authority": {"front"}, "holdfast-priority": {"1"},
		} {
			assert.Equal(t, want, b.header(name), name)
		}
	})
}

// asking is per-RPC credentials that make a call of their own.
type asking func(context.Context)

func (a asking) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	a(ctx)
	return map[string]string{}, nil
}

func (asking) RequireTransportSecurity() bool { return false }

func TestAnInnerCallInheritsNeitherHeadersNorIdempotence(t *testing.T) {
	s := open(t, `
pipelines: {p: [retry: {delay: 1ms}]}
clients: {users/: {headers: {X-Private: a}}, tokens/: {pipeline: p}}`)
	eachShape(t, func(t *testing.T, call caller) {
		tokens := failing(status.Error(codes.Unavailable, "down"))
		inner := dial(t, s, "tokens", tokens)
		ask := asking(func(ctx context.Context) { _ = unary(with(ctx, "x-private", "own"), inner) })
		require.NoError(t, call(resilientgrpc.WithIdempotent(t.Context()), dial(t, s, "users", new(backend), grpc.WithPerRPCCredentials(ask))))
		assert.Equal(t, 1, tokens.take())
		assert.Equal(t, []string{"own"}, tokens.header("x-private"))
	})
}

func TestAPlainConnectionGetsNoHeadersFromAnInnerContext(t *testing.T) {
	s := open(t, `clients: {users/: {headers: {X-Private: a}}}`)
	users, audit := new(backend), new(backend)
	plain := connect(t, serve(t, audit))
	report := func(ctx context.Context) {
		assert.Equal(t, codes.OK, status.Code(unary(context.WithoutCancel(ctx), plain)))
		assert.Empty(t, audit.header("x-private"))
	}
	c := dial(t, s, "users", users,
		grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoker grpc.UnaryInvoker, opts ...grpc.CallOption) error {
			report(ctx)
			return invoker(ctx, method, req, reply, cc, opts...)
		}),
		grpc.WithChainStreamInterceptor(func(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, streamer grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
			report(ctx)
			return streamer(ctx, desc, cc, method, opts...)
		}))
	eachShape(t, func(t *testing.T, call caller) {
		require.NoError(t, call(t.Context(), c))
		assert.Equal(t, 1, audit.take())
		assert.Equal(t, []string{"a"}, users.header("x-private"))
	})

	watch, err := c.StreamingOutputCall(t.Context(), &pb.StreamingOutputCallRequest{Payload: &pb.Payload{}})
	require.NoError(t, err)
	_, err = watch.Recv()
	require.NoError(t, err)
	report(watch.Context())
}

func TestAListOfCodes(t *testing.T) {
	s := open(t, `
pipelines:
  p:
    - retry: {max_retry_attempts: 2, delay: 1ms, should_handle: {codes: [ABORTED, UNAVAILABLE, INTERNAL]}}
clients:
  reads/: {pipeline: p, idempotent: true, max_retry_after: 1s}
  writes/: {pipeline: p, max_retry_after: 1s}`)
	for _, c := range []struct {
		code          codes.Code
		pushback      string
		reads, writes int
	}{
		{codes.Aborted, "", 3, 1},
		{codes.Aborted, "1", 3, 1},
		{codes.Aborted, "-1", 1, 1},
		{codes.Aborted, "2000", 1, 1},
		{codes.Internal, "", 3, 1},
		{codes.Unavailable, "", 3, 1},
		{codes.Unavailable, "1", 3, 3}, // The server says that it has not acted.
		{codes.ResourceExhausted, "1", 1, 1},
		{codes.DeadlineExceeded, "", 1, 1},
		{codes.NotFound, "", 1, 1},
	} {
		t.Run(c.code.String()+c.pushback, func(t *testing.T) {
			b := &backend{handle: func(ctx context.Context) error {
				if c.pushback != "" {
					_ = grpc.SetTrailer(ctx, metadata.Pairs("grpc-retry-pushback-ms", c.pushback)) // The counts show a failure.
				}
				return status.Error(c.code, "no")
			}}
			eachShape(t, func(t *testing.T, call caller) {
				for host, want := range map[string]int{"reads": c.reads, "writes": c.writes} {
					assert.Equal(t, c.code, status.Code(call(t.Context(), dial(t, s, host, b))))
					assert.Equal(t, want, b.take(), host)
				}
			})
		})
	}
}

func TestAListHasNoSayInLocalFailures(t *testing.T) {
	var attempts atomic.Int32
	file := `
pipelines:
  p:
    - retry: {max_retry_attempts: 2, delay: 1ms, should_handle: {codes: [ABORTED, RESOURCE_EXHAUSTED]}}
    - %s
clients: {/: {pipeline: p, idempotent: true}}`
	count := grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoker grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		attempts.Add(1)
		return invoker(ctx, method, req, reply, cc, opts...)
	})

	s := open(t, fmt.Sprintf(file, "timeout: {timeout: 20ms}"))
	assert.Equal(t, codes.DeadlineExceeded, status.Code(unary(t.Context(), dial(t, s, "slow", &backend{handle: stall}, count))))
	assert.EqualValues(t, 3, attempts.Swap(0), "a timeout is retried")

	load(t, s, fmt.Sprintf(file, "timeout: {timeout: 1m}"))
	refuse := grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return nil, net.ErrClosed })
	assert.Equal(t, codes.Unavailable, status.Code(unary(t.Context(), connect(t, "passthrough:///down", holdfastgrpc.DialOptions(s, count, refuse)...))))
	assert.EqualValues(t, 3, attempts.Swap(0), "a refused connection is retried")

	code := resilientgrpc.Handling().Code
	aborted := status.Error(codes.Aborted, "no")
	assert.Equal(t, "ABORTED", code(aborted))
	assert.Empty(t, code(fmt.Errorf("%w after %w", outcome.ErrRejected, aborted)))
	assert.Empty(t, code(fmt.Errorf("%w: %w", aborted, outcome.ErrUnknown)))
	assert.Empty(t, code(net.ErrClosed))
}

func TestAListedCodeOpensACircuit(t *testing.T) {
	s := open(t, `
pipelines: {p: [breaker: {consecutive_failures: 2, break_duration: 1h, should_handle: {codes: [NOT_FOUND]}}]}
clients: {/: {pipeline: p}}`)
	c := dial(t, s, "users", failing(status.Error(codes.NotFound, "no")))
	for range 2 {
		assert.Equal(t, codes.NotFound, status.Code(unary(t.Context(), c)))
	}
	require.ErrorIs(t, unary(t.Context(), c), outcome.ErrRejected)
}

func TestAClientsKeyIsFromItsOutgoingMetadata(t *testing.T) {
	s := open(t, `
pipelines: {p: [rate_limiter: {limit: 1, period: 1h, key: {header: X-Tenant}}]}
clients: {/: {pipeline: p}}`)
	c := dial(t, s, "users", new(backend))
	handler := metadata.NewIncomingContext(t.Context(), metadata.Pairs("x-tenant", "a"))
	require.NoError(t, unary(with(handler, "x-tenant", "a"), c))
	require.ErrorIs(t, stream(with(handler, "x-tenant", "a"), c), outcome.ErrRejected)
	require.NoError(t, unary(with(handler, "x-tenant", "b"), c))
	require.NoError(t, unary(handler, c))
}

func TestTheOptionsOfStreams(t *testing.T) {
	s := open(t, `
pipelines: {none: [], one: [concurrency_limiter: {limit: 1}]}
clients:
  first/: {pipeline: none, first_message_timeout: 10ms}
  idle/: {pipeline: none, idle_timeout: 10ms}
  held/: {pipeline: one, hold_permits: true}`)
	b := &backend{handle: stall}
	require.ErrorContains(t, stream(t.Context(), dial(t, s, "first", b)), "waiting for the first message")
	require.ErrorContains(t, stream(t.Context(), dial(t, s, "idle", b)), "waiting for a message")

	held := dial(t, s, "held", b)
	watch, err := held.StreamingOutputCall(t.Context(), &pb.StreamingOutputCallRequest{Payload: &pb.Payload{}})
	require.NoError(t, err)
	_, err = watch.Recv()
	require.NoError(t, err)
	require.ErrorIs(t, unary(t.Context(), held), outcome.ErrRejected)
}

func named(s inspect.Snapshot, name string) (list []inspect.Pipeline) {
	for _, p := range s.Pipelines {
		if p.Name == name {
			list = append(list, p)
		}
	}
	return list
}

func TestAnEntryForHTTPIsPassedOver(t *testing.T) {
	web := httptest.NewServer(http.NotFoundHandler())
	defer web.Close()
	typed := registry.Pipeline[*http.Response]("typed")
	s := open(t, fmt.Sprintf(`
pipelines: {pool: [balancer: {endpoints: [name: %q]}]}
clients:
  users/: {pipeline: pool, idempotent: true, headers: {X-Private: a}}
  typed/: {pipeline: typed, idempotent: true, headers: {X-Private: a}}`, web.URL), typed)
	before := named(s.Snapshot(), "pool")[0].Layers
	for _, host := range []string{"users", "typed"} {
		b := failing(status.Error(codes.Unavailable, "down"))
		c := dial(t, s, host, b)
		for range 10 {
			require.ErrorIs(t, unary(t.Context(), c), outcome.ErrUnknown)
		}
		assert.Equal(t, 10, b.take())
		assert.Empty(t, b.header("x-private"))
	}
	assert.Equal(t, before, named(s.Snapshot(), "pool")[0].Layers)
}

func TestTheDefaultsAreSharedAndOutlastLoads(t *testing.T) {
	s, other := open(t, ""), open(t, "")
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() { holdfastgrpc.DialOptions(s) })
		wg.Go(func() { holdfastgrpc.ServerOptions(s) })
	}
	wg.Wait()
	require.Len(t, named(s.Snapshot(), "holdfast.grpc.server"), 1)
	require.NoError(t, unary(t.Context(), dial(t, s, "users", new(backend))))
	stacks := named(s.Snapshot(), "holdfast.grpc.client")
	require.Len(t, stacks, 1)
	require.NoError(t, stacks[0].Apply(t.Context(), inspect.Command{Action: inspect.HoldOpen, Key: "passthrough:///users"}))

	load(t, s, "clients: {users/: {idempotent: true}}")
	require.ErrorIs(t, unary(t.Context(), dial(t, s, "users", new(backend))), outcome.ErrRejected)
	require.NoError(t, unary(t.Context(), dial(t, s, "orders", new(backend))))
	require.NoError(t, unary(t.Context(), dial(t, other, "users", new(backend))))
}

func TestNoCallIsLostWhileTheFileChanges(t *testing.T) {
	const file = `
pipelines:
  out%[1]d: [standard: {}]
  in%[1]d: [concurrency_limiter: {limit: 100}]
clients: {127.0.0.1/: {pipeline: out%[1]d, headers: {X-A: "%[1]d", X-B: "%[1]d"}}}
server: {pipeline: in%[1]d}`
	s := open(t, fmt.Sprintf(file, 0))
	b := &backend{handle: func(ctx context.Context) error {
		assert.Equal(t, metadata.ValueFromIncomingContext(ctx, "x-a"), metadata.ValueFromIncomingContext(ctx, "x-b"))
		return nil
	}}
	c := connect(t, serve(t, b, holdfastgrpc.ServerOptions(s)...), holdfastgrpc.DialOptions(s)...)
	busy, stop := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	for _, call := range []caller{unary, stream, unary, stream} {
		wg.Go(func() {
			for busy.Err() == nil {
				assert.NoError(t, call(t.Context(), c))
			}
		})
	}
	for n := range 50 {
		load(t, s, fmt.Sprintf(file, n))
		require.Error(t, s.Registry().Load(t.Context(), []byte("version: 1\nclients: {/: {pipeline: missing}}")))
		require.NoError(t, unary(t.Context(), c))
	}
	stop()
	wg.Wait()
	require.NoError(t, unary(t.Context(), c))
	assert.Equal(t, []string{"49"}, b.header("x-a"))
}
