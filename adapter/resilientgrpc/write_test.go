package resilientgrpc_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/holdfast/holdfast/adapter/resilientgrpc"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/retry"
)

func TestAWriteThroughAMiddleServiceRunsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := failing(errDown)
		c := connect(t, relaying(connect(t, backend, resilientgrpc.Options{})), resilientgrpc.Options{})
		err := retry.Do(t.Context(), func(ctx context.Context) error {
			_, err := c.UnaryCall(ctx, &request{})
			return err
		})
		require.ErrorIs(t, err, outcome.ErrUnknown)
		assert.Equal(t, codes.Unavailable, status.Code(err))
		assert.Equal(t, 1, backend.count())
	})
}

func TestABackendsRetryInfoDoesNotRepeatTheMiddleServicesWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		later, err := status.New(codes.Unavailable, "later").WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(time.Millisecond)})
		require.NoError(t, err)
		middle := relaying(connect(t, failing(later.Err()), resilientgrpc.Options{}))
		c := connect(t, middle, resilientgrpc.Options{}, shedding(t, resilientgrpc.ServerOptions{})...)
		for _, call := range shapes {
			assert.Equal(t, codes.Unavailable, status.Code(call(t.Context(), c)))
		}
		assert.Equal(t, len(shapes), middle.count())
	})
}

var registerShop = sync.OnceValue(func() error {
	method := func(name string, level descriptorpb.MethodOptions_IdempotencyLevel) *descriptorpb.MethodDescriptorProto {
		empty := new(".google.protobuf.Empty")
		return &descriptorpb.MethodDescriptorProto{Name: &name, InputType: empty, OutputType: empty, Options: &descriptorpb.MethodOptions{IdempotencyLevel: &level}}
	}
	file, err := protodesc.NewFile(&descriptorpb.FileDescriptorProto{
		Name: new("shop.proto"), Package: new("shop"), Dependency: []string{"google/protobuf/empty.proto"},
		Service: []*descriptorpb.ServiceDescriptorProto{{Name: new("Shop"), Method: []*descriptorpb.MethodDescriptorProto{
			method("Get", descriptorpb.MethodOptions_NO_SIDE_EFFECTS), method("Put", descriptorpb.MethodOptions_IDEMPOTENT),
			method("Buy", descriptorpb.MethodOptions_IDEMPOTENCY_UNKNOWN),
		}}},
	}, protoregistry.GlobalFiles)
	if err != nil {
		return err
	}
	return protoregistry.GlobalFiles.RegisterFile(file)
})

func TestAMethodsIdempotencyLevelLetsItRepeat(t *testing.T) {
	require.NoError(t, registerShop())
	for method, want := range map[string]int{
		"/shop.Shop/Get": 4, "/shop.Shop/Put": 4, "/shop.Shop/Buy": 1, "/shop.Shop/Unlisted": 1, "/grpc.health.v1.Health/Check": 4,
	} {
		bubble(t, method, func(t *testing.T) {
			calls := 0
			down := grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error { calls++; return errDown })
			cc := connection(t, "memory", new(service), interceptors(t, resilientgrpc.Options{}), down)
			require.ErrorIs(t, cc.Invoke(t.Context(), method, new(emptypb.Empty), new(emptypb.Empty)), errDown)
			assert.Equal(t, want, calls)
		})
	}
}

func TestHealthChecksStayExemptBesideAnExemptOfTheUsersOwn(t *testing.T) {
	shed, err := resilientgrpc.NewServerInterceptors(resilientgrpc.ServerOptions{
		Limiter: oneAtATime(), Exempt: func(_ context.Context, method string) bool { return method == "/shop.Shop/Watch" },
	})
	require.NoError(t, err)
	call := func(method string, handler func()) error {
		_, err := shed.Unary(t.Context(), nil, &grpc.UnaryServerInfo{FullMethod: method}, func(context.Context, any) (any, error) { handler(); return nil, nil })
		return err
	}
	require.NoError(t, call("/shop.Shop/Buy", func() {
		assert.NoError(t, call("/grpc.health.v1.Health/Check", func() {}))
		assert.NoError(t, call("/shop.Shop/Watch", func() {}))
		assert.Equal(t, codes.ResourceExhausted, status.Code(call("/shop.Shop/Buy", func() {})))
	}))
}

func TestAHandlerSettlesOnItsCallsOwnKey(t *testing.T) {
	tokens := limiter.NewRate(limiter.RateOptions{Limit: 100, Period: time.Hour, Key: pipeline.OperationKey, MaxKeys: 10})
	shed, err := resilientgrpc.NewServerInterceptors(resilientgrpc.ServerOptions{Limiter: tokens})
	require.NoError(t, err)
	var served []bool
	for _, method := range []string{"/a", "/a", "/a", "/b"} {
		_, err := shed.Unary(t.Context(), nil, &grpc.UnaryServerInfo{FullMethod: method}, func(ctx context.Context, _ any) (any, error) {
			tokens.Settle(ctx, 1, 50)
			return nil, nil
		})
		served = append(served, err == nil)
	}
	assert.Equal(t, []bool{true, true, false, true}, served)
}

func TestAStrategyLearnsWhenAStreamBeganAndHowItEnded(t *testing.T) {
	for _, last := range []error{nil, errDown} {
		synctest.Test(t, func(t *testing.T) {
			endings, start := make(chan pipeline.Ending, 1), time.Now()
			watch := pipeline.StrategyFunc[any](func(ctx pipeline.Context, next pipeline.Next[any]) outcome.Outcome[any] {
				out := next.Call(ctx)
				pipeline.LeaseOf(ctx, out).OnEnd(func(e pipeline.Ending) { endings <- e })
				return out
			})
			s := &service{stream: func(ss sender, _ int32) error {
				time.Sleep(time.Second)
				err := send(ss, 1, 0)
				time.Sleep(time.Minute)
				return errors.Join(err, last)
			}}
			_, _ = download(t.Context(), connect(t, s, own(nil, watch)))
			e := <-endings
			assert.Equal(t, time.Second, e.Began.Sub(start))
			assert.Equal(t, status.Code(last), status.Code(e.Err))
			assert.Equal(t, last != nil, outcome.KindOf(e.Err).IsFault())
		})
	}
}
