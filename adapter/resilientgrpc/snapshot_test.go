package resilientgrpc_test

import (
	"context"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	pb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/holdfast/holdfast/adapter/resilientgrpc"
	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline/pipelinetest"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/telemetry"
)

func TestAClientCanBeSteeredInEveryShapeOfCall(t *testing.T) {
	for name, call := range shapes {
		bubble(t, name, func(t *testing.T) {
			s, i := failing(errDown), interceptors(t, resilientgrpc.Options{Idempotent: always, HoldPermits: true})
			client := pb.NewTestServiceClient(connection(t, "memory", s, i))
			apply := func(c inspect.Command) error { return i.Snapshot().Pipelines[0].Apply(t.Context(), c) }
			assert.Empty(t, i.Snapshot().Pipelines[0].Warnings)

			require.NoError(t, apply(inspect.Command{Action: inspect.RetriesOff}))
			require.Error(t, call(t.Context(), client))
			assert.Equal(t, 1, s.count())
			require.NoError(t, apply(inspect.Command{Action: inspect.RetriesOn}))

			var unknown *inspect.UnknownKeyError
			require.ErrorAs(t, apply(inspect.Command{Action: inspect.HoldOpen, Key: "memor"}), &unknown)
			require.NoError(t, apply(inspect.Command{Action: inspect.HoldOpen, Key: unknown.Near[0]}))
			require.ErrorIs(t, call(t.Context(), client), outcome.ErrRejected)
			assert.Equal(t, 1, s.count())

			require.NoError(t, apply(inspect.Command{Action: inspect.Release, Key: unknown.Near[0]}))
			require.Error(t, call(t.Context(), client))
			assert.Equal(t, 5, s.count())
		})
	}
}

func TestServerDefaultsHaveNoWarnings(t *testing.T) {
	for _, opts := range []resilientgrpc.ServerOptions{{}, resilientgrpc.ServerDefaults()} {
		i, err := resilientgrpc.NewServerInterceptors(opts)
		require.NoError(t, err)
		assert.Empty(t, i.Snapshot().Pipelines[0].Warnings)
	}
}

func TestAServerShowsItsLoadAndShedsNothingInADryRun(t *testing.T) {
	for name, call := range shapes {
		for dryRun, event := range map[bool]string{false: limiter.OnRateLimiterRejected, true: limiter.OnLimiterWouldReject} {
			events := new(pipelinetest.Recorder)
			i, err := resilientgrpc.NewServerInterceptors(resilientgrpc.ServerOptions{
				Limiter: oneAtATime(), DryRun: dryRun, Listeners: []telemetry.Listener{events},
			})
			require.NoError(t, err)
			l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
			require.NoError(t, err)
			entered, leave := make(chan struct{}), make(chan struct{})
			serve(t, l, handling(func(_ context.Context, n int32) error {
				if n == 1 {
					close(entered)
					<-leave
				}
				return nil
			}), i.ServerOptions()...)
			client := dial(t, l.Addr().String(), own(nil))

			var wg sync.WaitGroup
			wg.Go(func() { assert.NoError(t, shapes["unary"](t.Context(), client)) })
			<-entered
			err = call(t.Context(), client)
			layer := i.Snapshot().Pipelines[0].Layers[0]
			close(leave)
			wg.Wait()

			assert.Equal(t, dryRun, err == nil, "%s: %v", name, err)
			assert.Equal(t, []any{dryRun, "full"}, []any{layer.DryRun, layer.States[0].Status})
			assert.Len(t, events.Named(event), 1, name)
		}
	}
}
