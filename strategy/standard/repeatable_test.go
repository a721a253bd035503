package standard_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/hedge"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/strategy/standard"
)

func repeatingStacks() map[string][]pipeline.Strategy[int] {
	return map[string][]pipeline.Strategy[int]{
		"retry":       {retry.New(retry.Defaults[int]())},
		"two retries": {retry.New(retry.Defaults[int]()), retry.New(retry.Defaults[int]())},
		"hedge":       {hedge.New(hedge.Defaults[int]())},
		"standard":    {standard.New(standard.Defaults[int]())},
		"adapted":     {pipeline.Adapt[int](standard.New(standard.Defaults[any]()))},
	}
}

func TestNoLayerRepeatsAnUnrepeatableOperation(t *testing.T) {
	errLost := errors.New("the answer was lost")
	for name, stack := range repeatingStacks() {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var calls atomic.Int32
				p := pipeline.Must(pipeline.New(pipeline.Options{}, stack...))
				_, err := p.Execute(t.Context(), func(ctx context.Context) (int, error) {
					calls.Add(1)
					assert.True(t, pipeline.SetRepeatable(ctx, false))
					time.Sleep(5 * time.Second) // past the hedge's delay
					return 0, errLost
				})
				assert.Same(t, errLost, err)
				assert.EqualValues(t, 1, calls.Load())
			})
		})
	}
}

func TestAnOperationCanBecomeRepeatableAgain(t *testing.T) {
	for name, stack := range repeatingStacks() {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var calls atomic.Int32
				p := pipeline.Must(pipeline.New(pipeline.Options{}, stack...))
				n, err := p.Execute(t.Context(), func(ctx context.Context) (int, error) {
					pipeline.SetRepeatable(ctx, false)
					if n := calls.Add(1); n > 1 {
						return int(n), nil
					}
					time.Sleep(5 * time.Second)
					pipeline.SetRepeatable(ctx, true)
					return 0, errors.New("never sent")
				})
				require.NoError(t, err)
				assert.Equal(t, 2, n)
			})
		})
	}
}
