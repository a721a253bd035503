package resilientgrpc_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/holdfast/holdfast/adapter/resilientgrpc"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/registry"
	"github.com/holdfast/holdfast/strategy/standard"
)

const pipelinesFile = `
version: 1
pipelines:
  backend:
    - retry: {max_retry_attempts: 1, delay: 1ms}
    - breaker: {consecutive_failures: 3, break_duration: 1h}
    - timeout: {timeout: 1s}
`

func fromFile(t *testing.T) *pipeline.Pipeline[any] {
	path := filepath.Join(t.TempDir(), "pipelines.yaml")
	require.NoError(t, os.WriteFile(path, []byte(pipelinesFile), 0o600))
	r, err := registry.New(pipeline.Options{})
	require.NoError(t, err)
	require.NoError(t, r.LoadFile(t.Context(), path))
	p, err := registry.Get(r, "backend", resilientgrpc.Handling())
	require.NoError(t, err)
	return p
}

func fromStandardDefaults(*testing.T) *pipeline.Pipeline[any] {
	stack := resilientgrpc.StandardDefaults()
	stack.AttemptTimeout = time.Second
	return pipeline.Must(pipeline.New(pipeline.Options{}, standard.New(stack)))
}

func TestOneCallTeachesAPipelineGRPC(t *testing.T) {
	for name, build := range map[string]func(*testing.T) *pipeline.Pipeline[any]{"file": fromFile, "standard": fromStandardDefaults} {
		bubble(t, name+" leaves an answer alone", func(t *testing.T) {
			s := failing(status.Error(codes.NotFound, "no"))
			_, err := connect(t, s, resilientgrpc.Options{Pipeline: build(t), Idempotent: always}).UnaryCall(t.Context(), &request{})
			assert.Equal(t, codes.NotFound, status.Code(err))
			assert.Equal(t, 1, s.count())
		})
		bubble(t, name+" waits for pushback outside the attempt's timeout", func(t *testing.T) {
			s, arrivals := timed(func(ctx context.Context, n int32) error {
				if n == 1 {
					return pushBack(ctx, "5000", errDown)
				}
				return nil
			})
			_, err := connect(t, s, resilientgrpc.Options{Pipeline: build(t)}).UnaryCall(t.Context(), &request{})
			require.NoError(t, err)
			require.Len(t, arrivals(), 2)
			assert.InDelta(t, 5500, arrivals()[1], 500)
		})
		bubble(t, name+" has a circuit for each target", func(t *testing.T) {
			i := interceptors(t, resilientgrpc.Options{Pipeline: build(t)})
			down := pb.NewTestServiceClient(connection(t, "down", failing(errDown), i))
			up := pb.NewTestServiceClient(connection(t, "up", failing(nil), i))
			var err error
			for n := 0; !errors.Is(err, outcome.ErrRejected); n++ {
				require.Less(t, n, 1000, "the circuit never opened")
				time.Sleep(20 * ms)
				_, err = down.UnaryCall(t.Context(), &request{})
				_, upErr := up.UnaryCall(t.Context(), &request{})
				require.NoError(t, upErr)
			}
		})
	}
}
