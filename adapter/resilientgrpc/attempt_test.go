package resilientgrpc_test

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/holdfast/holdfast/adapter/resilientgrpc"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/balancer"
	"github.com/holdfast/holdfast/strategy/hedge"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/strategy/waiter"
)

func TestWriteIsRepeatedOnlyIfTheServerAsks(t *testing.T) {
	errFull := status.Error(codes.ResourceExhausted, "full")
	for name, tc := range map[string]struct {
		fail  func(context.Context) error
		calls int
	}{
		"unavailable":               {func(context.Context) error { return errDown }, 1},
		"unavailable with pushback": {func(ctx context.Context) error { return pushBack(ctx, "1", errDown) }, 4},
		"pushback":                  {func(ctx context.Context) error { return pushBack(ctx, "1", errFull) }, 4},
		"unavailable after headers": {func(ctx context.Context) error { return cmp.Or(grpc.SendHeader(ctx, nil), errDown) }, 1},
		"pushback after headers":    {func(ctx context.Context) error { return cmp.Or(grpc.SendHeader(ctx, nil), pushBack(ctx, "1", errFull)) }, 1},
	} {
		for shape, call := range shapes {
			bubble(t, shape+" "+name, func(t *testing.T) {
				s := handling(func(ctx context.Context, _ int32) error { return tc.fail(ctx) })
				require.Error(t, call(t.Context(), connect(t, s, resilientgrpc.Options{})))
				assert.Equal(t, tc.calls, s.count())
			})
		}
	}
}

func TestWriteThatWasNeverSentIsRepeated(t *testing.T) {
	for shape, call := range shapes {
		bubble(t, shape, func(t *testing.T) {
			s, l := handling(func(context.Context, int32) error { return nil }), bufconn.Listen(1<<16)
			serve(t, l, s)
			var dialed atomic.Bool
			c := dial(t, "memory", own(nil, retry.New(retry.Options[any]{MaxRetryAttempts: 1, Delay: time.Minute})),
				grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
					if !dialed.Swap(true) {
						return nil, errors.New("connection refused")
					}
					return l.DialContext(ctx)
				}))
			require.NoError(t, call(t.Context(), c))
			assert.Equal(t, 1, s.count())
		})
	}
}

// answerStreams speaks enough HTTP/2 on conn to call answer for each request.
func answerStreams(conn net.Conn, answer func(f *http2.Framer, stream uint32) error) {
	defer func() { _ = conn.Close() }()
	f := http2.NewFramer(conn, conn)
	_, err := io.CopyN(io.Discard, conn, int64(len(http2.ClientPreface)))
	for err = cmp.Or(err, f.WriteSettings()); err == nil; {
		var frame http2.Frame
		if frame, err = f.ReadFrame(); err == nil && frame.Header().Type == http2.FrameData {
			err = answer(f, frame.Header().StreamID)
		}
	}
}

func TestWriteThatHTTP2TurnedAwayIsRepeated(t *testing.T) {
	for name, answer := range map[string]func(*http2.Framer, uint32) error{
		"refused stream": func(f *http2.Framer, id uint32) error { return f.WriteRSTStream(id, http2.ErrCodeRefusedStream) },
		"going away":     func(f *http2.Framer, _ uint32) error { return f.WriteGoAway(0, http2.ErrCodeNo, nil) },
	} {
		for shape, call := range shapes {
			bubble(t, shape+" "+name, func(t *testing.T) {
				l := bufconn.Listen(1 << 16)
				defer func() { _ = l.Close() }()
				go func() {
					for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
						go answerStreams(conn, answer)
					}
				}()
				retries := 0
				opts := retry.Options[any]{MaxRetryAttempts: 2, Delay: time.Second, OnRetry: func(retry.Retrying[any]) { retries++ }}
				c := dial(t, "memory", own(nil, retry.New(opts)),
					grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return l.DialContext(ctx) }))
				err := call(t.Context(), c)
				assert.Equal(t, codes.Unavailable, status.Code(err))
				assert.Equal(t, 2, retries, err)
			})
		}
	}
}

// previousAttempts returns a service that ends every call with err, and the counts that it saw.
func previousAttempts(err error) (*service, *[]string) {
	var mu sync.Mutex
	var seen []string
	return handling(func(ctx context.Context, _ int32) error {
		mu.Lock()
		seen = append(seen, strings.Join(metadata.ValueFromIncomingContext(ctx, "grpc-previous-rpc-attempts"), ","))
		mu.Unlock()
		time.Sleep(time.Second)
		return err
	}), &seen
}

func TestServerLearnsHowManyAttemptsCameBefore(t *testing.T) {
	once := retry.New(retry.Options[any]{MaxRetryAttempts: 1})
	for name, opts := range map[string]resilientgrpc.Options{
		"retry":          {Idempotent: always},
		"hedge":          own(always, hedge.New(hedge.Options[any]{MaxHedgedAttempts: 3, Delay: time.Millisecond, Unbudgeted: true})),
		"nested retries": own(always, once, once),
	} {
		for shape, call := range shapes {
			bubble(t, shape+" "+name, func(t *testing.T) {
				s, seen := previousAttempts(errDown)
				copied := metadata.AppendToOutgoingContext(t.Context(), "grpc-previous-rpc-attempts", "7")
				require.ErrorIs(t, call(copied, connect(t, s, opts)), errDown)
				assert.Equal(t, []string{"", "1", "2", "3"}, *seen)
			})
		}
	}
}

func TestPollIsNoRetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, seen := previousAttempts(nil)
		second := waiter.Acceptor[any]{State: waiter.Success, Matcher: func(a predicate.Arguments[any]) bool { return a.Attempt == 1 }}
		c := connect(t, s, own(always, waiter.New(waiter.Options[any]{MaxAttempts: 3, Acceptors: []waiter.Acceptor[any]{second}})))
		_, err := c.UnaryCall(t.Context(), &request{})
		require.NoError(t, err)
		assert.Equal(t, []string{"", ""}, *seen)
	})
}

func TestErrorTypeIsTheStatusCode(t *testing.T) {
	for code, want := range map[codes.Code]string{
		codes.NotFound: "NOT_FOUND", codes.Internal: "INTERNAL", codes.Unavailable: "UNAVAILABLE",
		codes.Canceled: "CANCELLED", codes.DeadlineExceeded: "DEADLINE_EXCEEDED", 99: "UNKNOWN",
	} {
		for shape, call := range shapes {
			bubble(t, shape+" "+want, func(t *testing.T) {
				var client, server errorTypes
				serverOpts := resilientgrpc.ServerDefaults()
				serverOpts.Listeners = server.listeners()
				shed, err := resilientgrpc.NewServerInterceptors(serverOpts)
				require.NoError(t, err)
				c := connect(t, failing(status.Error(code, "no")), resilientgrpc.Options{Listeners: client.listeners()}, shed.ServerOptions()...)
				assert.Equal(t, code, status.Code(call(t.Context(), c)))
				assert.Equal(t, []string{want}, client.distinct())
				assert.Equal(t, []string{want}, server.distinct())
			})
		}
	}
}

func TestDoneContextKeepsItsErrorType(t *testing.T) {
	for want, end := range map[string]func(context.Context) (context.Context, context.CancelFunc){
		"timeout": func(ctx context.Context) (context.Context, context.CancelFunc) {
			return context.WithTimeout(ctx, time.Second)
		},
		"canceled": func(ctx context.Context) (context.Context, context.CancelFunc) {
			ctx, cancel := context.WithCancel(ctx)
			time.AfterFunc(time.Second, cancel)
			return ctx, cancel
		},
	} {
		bubble(t, want, func(t *testing.T) {
			var types errorTypes
			p := pipeline.Must(pipeline.New[any](pipeline.Options{Listeners: types.listeners()}))
			s := handling(func(ctx context.Context, _ int32) error { <-ctx.Done(); return ctx.Err() })
			ctx, cancel := end(t.Context())
			defer cancel()
			_, err := connect(t, s, resilientgrpc.Options{Pipeline: p}).UnaryCall(ctx, &request{})
			require.Error(t, err)
			assert.Equal(t, []string{want}, types.distinct())
		})
	}
}

func TestWriteIsNotRepeatedIfAnInterceptorHidesWhetherItWasSent(t *testing.T) {
	s, l := handling(func(ctx context.Context, _ int32) error { return cmp.Or(grpc.SendHeader(ctx, nil), errDown) }), bufconn.Listen(1<<16)
	serve(t, l, s)
	dropOptions := func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoker grpc.UnaryInvoker, _ ...grpc.CallOption) error {
		return invoker(ctx, method, req, reply, cc)
	}
	c := dial(t, "memory", resilientgrpc.Options{}, grpc.WithChainUnaryInterceptor(dropOptions),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return l.DialContext(ctx) }))
	_, err := c.UnaryCall(t.Context(), &request{})
	require.Error(t, err)
	assert.Equal(t, 1, s.count())
}

func TestAPoolIsLeftToGRPC(t *testing.T) {
	stack := resilientgrpc.StandardDefaults()
	stack.Pool = balancer.NewPool(balancer.PoolDefaults())
	assert.ErrorContains(t, resilientgrpc.Options{Standard: &stack}.Validate(), "its own resolver and balancer")
}
