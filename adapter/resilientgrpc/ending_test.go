package resilientgrpc_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	pb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/holdfast/holdfast/adapter/resilientgrpc"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter"
)

func TestALeaseSaysWhoEndedAStalledStream(t *testing.T) {
	for name, c := range map[string]struct {
		idle, deadline, cancel time.Duration
		want                   error
	}{
		"idle":     {time.Second, time.Hour, time.Hour, context.DeadlineExceeded},
		"deadline": {0, time.Second, time.Hour, context.DeadlineExceeded},
		"left":     {0, time.Hour, time.Second, context.Canceled},
	} {
		for _, receives := range []bool{true, c.idle > 0} {
			bubble(t, name, func(t *testing.T) {
				endings := make(chan error, 1)
				opts := own(nil, pipeline.StrategyFunc[any](func(ctx pipeline.Context, next pipeline.Next[any]) outcome.Outcome[any] {
					out := next.Call(ctx)
					pipeline.LeaseOf(ctx, out).OnEnd(func(e pipeline.Ending) { endings <- e.Err })
					return out
				}))
				opts.IdleTimeout = c.idle
				ctx, cancel := context.WithTimeout(t.Context(), c.deadline)
				defer cancel()
				defer time.AfterFunc(c.cancel, cancel).Stop()
				stream, err := connect(t, failing(nil), opts).FullDuplexCall(ctx)
				require.NoError(t, err)
				if receives {
					_, err = stream.Recv()
					require.Error(t, err)
				}
				ending := <-endings
				require.ErrorIs(t, ending, c.want)
				assert.Equal(t, outcome.KindOf(c.want), outcome.KindOf(ending))
				assert.Equal(t, c.idle > 0, errors.As(ending, new(*outcome.TimeoutError)))
			})
		}
	}
}

// gRPC gives a connection its window back whether or not a handler reads, so nothing is read ahead.
func TestWaitingUploadsDoNotStarveTheAdmittedOnes(t *testing.T) {
	l, queue := listen(t), limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 2, MaxQueue: 100})
	s := &service{unary: func(context.Context, int32) (*response, error) { return &response{}, nil }}
	serve(t, l, s, shedding(t, resilientgrpc.ServerOptions{Limiter: queue})...)
	c, payload := dial(t, l.Addr().String(), own(nil)), &pb.Payload{Body: make([]byte, 2<<20)}
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			_, err := c.UnaryCall(ctx, &request{Payload: payload})
			assert.NoError(t, err)
		})
		wg.Go(func() {
			stream, err := c.FullDuplexCall(ctx)
			if !assert.NoError(t, err) {
				return
			}
			assert.NoError(t, stream.Send(&pb.StreamingOutputCallRequest{Payload: payload}))
			echo, err := stream.Recv()
			assert.Len(t, echo.GetPayload().GetBody(), len(payload.GetBody()))
			assert.NoError(t, errors.Join(err, stream.CloseSend()))
		})
	}
	wg.Wait()
}
