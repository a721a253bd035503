package resilientgrpc_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast/holdfast/adapter/resilientgrpc"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/retry"
)

func TestDrainEndsTheWaitForPushback(t *testing.T) {
	for name, opts := range map[string]func() resilientgrpc.Options{
		"the default stack":            func() resilientgrpc.Options { return resilientgrpc.Options{Idempotent: always} },
		"a retry that follows no hint": func() resilientgrpc.Options { return own(always, retry.New(retry.Options[any]{MaxRetryAttempts: 3})) },
	} {
		bubble(t, name, func(t *testing.T) {
			s := handling(func(ctx context.Context, _ int32) error { return pushBack(ctx, "20000", errDown) })
			client := connect(t, s, opts())
			ctx, drain := pipeline.WithDrain(t.Context())
			time.AfterFunc(time.Second, drain)
			began := time.Now()
			for range 2 {
				_, err := client.UnaryCall(ctx, &request{})
				require.ErrorIs(t, err, outcome.ErrDrained)
				assert.Equal(t, codes.Unavailable, status.Code(err))
			}
			assert.Equal(t, time.Second, time.Since(began))
			assert.Equal(t, 1, s.count())
		})
	}
}

func TestAStreamThatHasOpenedOutlastsADrain(t *testing.T) {
	bubble(t, "stream", func(t *testing.T) {
		client := connect(t, &service{stream: func(ss sender, _ int32) error { return send(ss, 3, time.Second) }}, resilientgrpc.Options{})
		want, err := download(t.Context(), client)
		require.NoError(t, err)
		ctx, drain := pipeline.WithDrain(t.Context())
		time.AfterFunc(time.Millisecond, drain)
		got, err := download(ctx, client)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	})
}

func TestAWriteThatADrainingServerRefusesIsSentAgain(t *testing.T) {
	bubble(t, "server", func(t *testing.T) {
		shed, err := resilientgrpc.NewServerInterceptors(resilientgrpc.ServerOptions{})
		require.NoError(t, err)
		arrivals := 0
		drainsOnce := grpc.ChainUnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
			ctx, drain := pipeline.WithDrain(ctx)
			defer drain()
			arrivals++
			if arrivals == 1 {
				drain()
			}
			return handler(ctx, req)
		})
		s := handling(func(context.Context, int32) error { return nil })
		_, err = connect(t, s, resilientgrpc.Options{}, drainsOnce, grpc.ChainUnaryInterceptor(shed.Unary)).UnaryCall(t.Context(), &request{})
		require.NoError(t, err)
		assert.Equal(t, 2, arrivals)
		assert.Equal(t, 1, s.count())
	})
}
