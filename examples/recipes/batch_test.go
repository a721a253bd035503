package recipes

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func TestBatchWaitsOutAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		var running, succeeded atomic.Int64
		item := func(ctx context.Context) error {
			assert.LessOrEqual(t, running.Add(1), int64(8))
			defer running.Add(-1)
			if at := time.Since(began); at > time.Second && at < time.Minute {
				return io.EOF
			}
			succeeded.Add(1)
			return sleep(ctx, 50*time.Millisecond)
		}
		errs := runBatch(t.Context(), slices.Repeat([]func(context.Context) error{item}, 1000))

		failed := len(slices.DeleteFunc(errs, func(err error) bool { return err == nil }))
		assert.Less(t, failed, 50)
		assert.EqualValues(t, 1000-failed, succeeded.Load())
	})
}

func TestBatchStartsNothingOnceCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(1500*time.Millisecond, cancel)
		var started atomic.Int64
		item := func(ctx context.Context) error {
			started.Add(1)
			return sleep(ctx, time.Second)
		}
		errs := runBatch(ctx, slices.Repeat([]func(context.Context) error{item}, 100))

		assert.EqualValues(t, 16, started.Load())
		require.NoError(t, errors.Join(errs[:8]...))
		for _, err := range errs[8:] {
			require.ErrorIs(t, err, context.Canceled)
		}
	})
}
