package resilientgrpc_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast/holdfast/adapter/resilientgrpc"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/strategy/fallback"
	"github.com/holdfast/holdfast/strategy/hedge"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/strategy/standard"
	"github.com/holdfast/holdfast/strategy/waiter"
	"github.com/holdfast/holdfast/telemetry"
)

func TestStatusReachesTheCallerWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		want, err := status.New(codes.Unavailable, "down").WithDetails(&response{Username: "detail"})
		require.NoError(t, err)
		s := failing(want.Err())
		c := connect(t, s, resilientgrpc.Options{Idempotent: always})
		for i := range 100 { // on into an empty budget and an open circuit
			before := s.count()
			_, err := c.UnaryCall(t.Context(), &request{})
			require.Equal(t, codes.Unavailable, status.Code(err))
			if s.count() > before {
				require.True(t, proto.Equal(want.Proto(), status.Convert(err).Proto()), "got %v", err)
			}
			if i == 0 {
				require.Equal(t, 4, s.count())
			}
		}
	})
}

func TestApplicationStatusIsNoFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := failing(status.Error(codes.NotFound, "no such user"))
		c := connect(t, s, resilientgrpc.Options{Idempotent: always})
		for range 50 {
			_, err := c.UnaryCall(t.Context(), &request{})
			require.Equal(t, codes.NotFound, status.Code(err))
			time.Sleep(20 * time.Millisecond)
		}
		assert.Equal(t, 50, s.count())
	})
}

func TestTimedOutCallRepeatsOnlyIfIdempotent(t *testing.T) {
	for name, idempotent := range map[string]func(string) bool{"idempotent": always, "other": nil} {
		bubble(t, name, func(t *testing.T) {
			s := &service{unary: func(ctx context.Context, n int32) (*response, error) {
				deadline, _ := ctx.Deadline()
				assert.Equal(t, time.Second, time.Until(deadline))
				if n == 1 {
					<-ctx.Done()
					return nil, ctx.Err()
				}
				return &response{}, nil
			}}
			_, err := connect(t, s, oneSecondAttempts(idempotent)).UnaryCall(t.Context(), &request{})
			if idempotent != nil {
				require.NoError(t, err)
				assert.Equal(t, 2, s.count())
				return
			}
			require.ErrorIs(t, err, context.DeadlineExceeded)
			assert.Equal(t, codes.DeadlineExceeded, status.Code(err))
			assert.Equal(t, 1, s.count())
		})
	}
}

func TestWithIdempotentMarksOneCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := failing(status.Error(codes.DeadlineExceeded, "early"))
		c := connect(t, s, resilientgrpc.Options{})
		_, _ = c.UnaryCall(resilientgrpc.WithIdempotent(t.Context()), &request{})
		assert.Equal(t, 2, s.count(), "a full budget pays for one retry after a timeout")
		_, _ = c.UnaryCall(t.Context(), &request{})
		assert.Equal(t, 3, s.count())
	})
}

func TestTargetKeyNamesTheConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var key string
		c := connect(t, failing(errDown), own(nil, pipeline.StrategyFunc[any](func(ctx pipeline.Context, next pipeline.Next[any]) outcome.Outcome[any] {
			key = resilientgrpc.TargetKey(ctx)
			return next.Call(ctx)
		})))
		_, _ = c.UnaryCall(t.Context(), &request{})
		assert.Equal(t, "passthrough:///memory", key)
		assert.Empty(t, resilientgrpc.TargetKey(t.Context()))
	})
}

func TestEarlyDeadlineExceededIsATimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := failing(status.Error(codes.DeadlineExceeded, "early"))
		_, err := connect(t, s, oneSecondAttempts(always)).UnaryCall(t.Context(), &request{})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, 2, s.count(), "a full budget pays for one retry after a timeout")
	})
}

func TestLocalErrorsGetACode(t *testing.T) {
	for code, cause := range map[codes.Code]error{
		codes.Unavailable:       &breaker.OpenError{},
		codes.ResourceExhausted: limiter.ErrAtCapacity,
		codes.DeadlineExceeded:  &outcome.TimeoutError{Err: errDown},
		codes.Canceled:          &outcome.CanceledError{Err: context.Canceled, Last: errDown},
		codes.Internal:          errors.New("injected"),
	} {
		bubble(t, code.String(), func(t *testing.T) {
			c := connect(t, failing(nil), own(nil, pipeline.StrategyFunc[any](func(pipeline.Context, pipeline.Next[any]) outcome.Outcome[any] {
				return outcome.Outcome[any]{Err: cause}
			})))
			_, unary := c.UnaryCall(t.Context(), &request{})
			_, stream := download(t.Context(), c)
			for _, err := range []error{unary, stream} {
				require.ErrorIs(t, err, cause)
				assert.Equal(t, code, status.Code(err))
			}
		})
	}
}

func TestPushback(t *testing.T) {
	for value, wait := range map[string]time.Duration{"250": 250 * time.Millisecond, "0": 0, "-1": -1, "soon": -1, "30001": -1, "99999999999999999999": -1} {
		exact := standard.Defaults[any]()
		exact.Retry.Delay, exact.Retry.UseJitter = 0, false // A backoff or jitter would lengthen the wait.
		for name, opts := range map[string]resilientgrpc.Options{
			"standard": {Standard: &exact},
			"tuned":    {Standard: &standard.Options[any]{Retry: &retry.Options[any]{MaxRetryAttempts: 1, DelayGenerator: func(predicate.Arguments[any]) (time.Duration, bool) { return 0, true }}, AttemptTimeout: 100 * time.Millisecond}},
			"no hints": own(nil, retry.New(retry.Options[any]{MaxRetryAttempts: 1})),
			"hedge":    own(always, hedge.New(hedge.Options[any]{MaxHedgedAttempts: 1, Delay: time.Hour, Unbudgeted: true})),
			"own":      own(always, retry.New(retry.Options[any]{MaxRetryAttempts: 1, DelayGenerator: resilientgrpc.RetryAfter})),
		} {
			bubble(t, name+" "+value, func(t *testing.T) {
				s := &service{unary: func(ctx context.Context, n int32) (*response, error) {
					if n > 1 {
						return &response{}, nil
					}
					return nil, cmp.Or(grpc.SetTrailer(ctx, metadata.Pairs("grpc-retry-pushback-ms", value)), errDown)
				}}
				start := time.Now()
				_, err := connect(t, s, opts).UnaryCall(t.Context(), &request{})
				assert.Equal(t, max(wait, 0), time.Since(start))
				if wait >= 0 {
					require.NoError(t, err)
					return
				}
				require.ErrorIs(t, err, errDown)
				assert.Equal(t, 1, s.count())
			})
		}
	}
}

func TestNoPipelineSendsAnUnsafeCallTwice(t *testing.T) {
	for name, strategy := range map[string]pipeline.Strategy[any]{"hedge": hedgeAtOnce(), "custom": thrice(), "retry": retry.New(retry.Defaults[any]())} {
		for _, want := range []error{nil, status.Error(codes.Aborted, "half done")} {
			bubble(t, name+" "+status.Code(want).String(), func(t *testing.T) {
				s := &service{
					unary:  func(context.Context, int32) (*response, error) { return &response{Username: "ann"}, want },
					stream: func(ss sender, _ int32) error { return cmp.Or(send(ss, 2, time.Second), want) },
				}
				c := connect(t, s, own(nil, strategy))
				reply, err := c.UnaryCall(t.Context(), &request{})
				require.ErrorIs(t, err, want)
				assert.Equal(t, want == nil, reply.GetUsername() == "ann")
				body, err := download(t.Context(), c)
				require.ErrorIs(t, err, want)
				assert.Equal(t, "xx", body)
				assert.Equal(t, 2, s.count())
			})
		}
	}
}

func TestRefusedHedgeDoesNotCancelTheCallInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &service{
			unary:  func(context.Context, int32) (*response, error) { time.Sleep(time.Second); return &response{}, nil },
			stream: func(ss sender, _ int32) error { return send(ss, 2, time.Second) },
		}
		late := pipeline.StrategyFunc[any](func(ctx pipeline.Context, next pipeline.Next[any]) outcome.Outcome[any] {
			time.Sleep(time.Millisecond) // so that all attempts have started
			return next.Call(ctx)
		})
		c := connect(t, s, own(nil, hedge.New(hedge.Options[any]{MaxHedgedAttempts: 2, Unbudgeted: true, ShouldHandle: resilientgrpc.Transient}), late))
		_, err := c.UnaryCall(t.Context(), &request{})
		require.NoError(t, err)
		body, err := download(t.Context(), c)
		require.NoError(t, err)
		assert.Equal(t, "xx", body)
		assert.Equal(t, 2, s.count())
	})
}

func TestEachTargetHasItsOwnCircuit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := interceptors(t, resilientgrpc.Options{})
		down := pb.NewTestServiceClient(connection(t, "down", failing(errDown), i))
		up := pb.NewTestServiceClient(connection(t, "up", &service{unary: func(context.Context, int32) (*response, error) { return &response{}, nil }}, i))
		var err error
		for n := 0; !errors.Is(err, outcome.ErrRejected); n++ {
			require.Less(t, n, 1000, "the circuit never opened")
			time.Sleep(20 * time.Millisecond)
			_, err = down.UnaryCall(t.Context(), &request{})
			_, upErr := up.UnaryCall(t.Context(), &request{})
			require.NoError(t, upErr)
		}
	})
}

type jsonCodec struct{}

func (jsonCodec) Name() string                       { return "json" }
func (jsonCodec) Marshal(v any) ([]byte, error)      { return json.Marshal(v) }
func (jsonCodec) Unmarshal(data []byte, v any) error { return json.Unmarshal(data, v) }

func TestOtherCodecsAreRetriedAndHedged(t *testing.T) {
	for name, opts := range map[string]resilientgrpc.Options{"retry": {Idempotent: always}, "hedge": own(always, hedgeAtOnce())} {
		bubble(t, name, func(t *testing.T) {
			s := &service{unary: func(_ context.Context, n int32) (*response, error) {
				if n == 1 {
					return nil, errDown
				}
				return &response{Username: "ann"}, nil
			}, stream: func(ss sender, _ int32) error { return send(ss, 1, 0) }}
			cc := connection(t, "memory", s, interceptors(t, opts), grpc.ForceServerCodec(jsonCodec{}))
			var reply struct {
				Username string
				Payload  struct{ Body []byte }
			}
			require.NoError(t, cc.Invoke(t.Context(), pb.TestService_UnaryCall_FullMethodName, struct{}{}, &reply, grpc.ForceCodec(jsonCodec{})))
			assert.Equal(t, "ann", reply.Username)

			stream, err := cc.NewStream(t.Context(), &grpc.StreamDesc{ServerStreams: true}, pb.TestService_StreamingOutputCall_FullMethodName, grpc.ForceCodec(jsonCodec{}))
			require.NoError(t, err)
			require.NoError(t, stream.SendMsg(struct{}{}))
			require.NoError(t, stream.RecvMsg(&reply))
			assert.Equal(t, "x", string(reply.Payload.Body))
			require.ErrorIs(t, stream.RecvMsg(&reply), io.EOF)
		})
	}
}

func TestHedgedCallsKeepTheirOwnReplies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &service{unary: func(ctx context.Context, n int32) (*response, error) {
			time.Sleep(time.Second)
			md := metadata.Pairs("n", strconv.Itoa(int(n)))
			reply := &response{Username: metadata.ValueFromIncomingContext(ctx, "user")[0], ServerId: md["n"][0]}
			return reply, cmp.Or(grpc.SetHeader(ctx, md), grpc.SetTrailer(ctx, md))
		}}
		c := connect(t, s, own(always, hedgeAtOnce()))
		var wg sync.WaitGroup
		for i := range 20 {
			wg.Go(func() {
				var header, trailer metadata.MD
				var p peer.Peer
				user, finished := strconv.Itoa(i), 0
				reply, err := c.UnaryCall(metadata.AppendToOutgoingContext(t.Context(), "user", user), &request{},
					grpc.Header(&header), grpc.Trailer(&trailer), grpc.Peer(&p), grpc.OnFinish(func(error) { finished++ }))
				assert.Equal(t, codes.OK, status.Code(err), err)
				assert.Equal(t, user, reply.GetUsername())
				assert.Equal(t, []string{reply.GetServerId()}, header["n"])
				assert.Equal(t, header["n"], trailer["n"])
				assert.NotNil(t, p.Addr)
				assert.Equal(t, 1, finished)
			})
		}
		wg.Wait()
		assert.Equal(t, 60, s.count())
	})
}

func TestFallbackSuppliesTheReply(t *testing.T) {
	for code, value := range map[codes.Code]any{codes.OK: &response{Username: "guest"}, codes.Internal: "guest"} {
		bubble(t, code.String(), func(t *testing.T) {
			action := func(predicate.Arguments[any]) (any, error) { return value, nil }
			reply, err := connect(t, failing(errDown), own(nil, fallback.New(fallback.Options[any]{Action: action}))).UnaryCall(t.Context(), &request{})
			assert.Equal(t, code, status.Code(err))
			assert.Equal(t, code == codes.OK, reply.GetUsername() == "guest")
		})
	}
}

func TestFallbackDoesNotHideAStreamsStatus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		action := func(predicate.Arguments[any]) (any, error) { return &response{}, nil }
		_, err := download(t.Context(), connect(t, failing(errDown), own(nil, fallback.New(fallback.Options[any]{Action: action}))))
		require.ErrorIs(t, err, errDown)
		assert.Equal(t, codes.Unavailable, status.Code(err))
	})
}

func TestUnsettledWaiterIsNoSuccess(t *testing.T) {
	for calls, idempotent := range map[int]func(string) bool{1: nil, 3: always} {
		bubble(t, strconv.Itoa(calls), func(t *testing.T) {
			s := &service{unary: func(context.Context, int32) (*response, error) { return &response{}, nil }}
			never := waiter.Acceptor[any]{State: waiter.Success, Matcher: func(predicate.Arguments[any]) bool { return false }}
			c := connect(t, s, own(idempotent, waiter.New(waiter.Options[any]{MaxAttempts: 3, Acceptors: []waiter.Acceptor[any]{never}})))
			_, err := c.UnaryCall(t.Context(), &request{})
			require.ErrorAs(t, err, new(*waiter.MaxAttemptsExceededError))
			assert.Equal(t, codes.Internal, status.Code(err))
			assert.Equal(t, calls, s.count())
		})
	}
}

func TestMethodIsTheDefaultOperationKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var keys []string
		listener := telemetry.ListenerFunc(func(_ context.Context, e telemetry.Event) { keys = append(keys, e.OperationKey) })
		c := connect(t, failing(errDown), resilientgrpc.Options{Listeners: []telemetry.Listener{listener}})
		_, _ = c.UnaryCall(t.Context(), &request{})
		_, _ = c.UnaryCall(pipeline.WithOperationKey(t.Context(), "mine"), &request{})
		assert.Equal(t, []string{pb.TestService_UnaryCall_FullMethodName, "mine"}, slices.Compact(keys))
	})
}

func TestInvalidOptionsNameTheField(t *testing.T) {
	p := own(nil).Pipeline
	for field, opts := range map[string]resilientgrpc.Options{
		"MaxRetryAfter":           {MaxRetryAfter: -1},
		"Name":                    {Pipeline: p, Name: "x"},
		"Listeners":               {Pipeline: p, Listeners: make([]telemetry.Listener, 1)},
		"Standard":                {Pipeline: p, Standard: &standard.Options[any]{}},
		"Pipeline":                {Pipeline: new(pipeline.Pipeline[any])},
		"Listeners[0]":            {Listeners: make([]telemetry.Listener, 1)},
		"Standard.AttemptTimeout": {Standard: &standard.Options[any]{TotalTimeout: -1, AttemptTimeout: -1}},
	} {
		_, err := resilientgrpc.NewClientInterceptors(opts)
		require.ErrorContains(t, err, field)
		require.ErrorContains(t, opts.Validate(), field)
	}
	for field, opts := range map[string]resilientgrpc.ServerOptions{
		"Limiter":      {Limiter: (*limiter.Concurrency)(nil)},
		"Listeners[0]": {Listeners: make([]telemetry.Listener, 1)},
	} {
		_, err := resilientgrpc.NewServerInterceptors(opts)
		require.ErrorContains(t, err, field)
		require.ErrorContains(t, opts.Validate(), field)
	}
}
