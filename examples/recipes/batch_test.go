package recipes

import (
	"context"
	"io"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/batch"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
)

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func thousandIDs(yield func(int) bool) {
	for id := 0; id < 1000 && yield(id); id++ {
	}
}

func TestBatchWaitsOutAnOutageAndReportsTheBadItem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		var sent atomic.Int64
		failures, err := runBatch(t.Context(), thousandIDs, func(ctx context.Context, id int) error {
			if at := time.Since(began); id == 7 || at > time.Second && at < 2*time.Minute {
				return io.EOF
			}
			sent.Add(1)
			return sleep(ctx, 50*time.Millisecond)
		})

		require.NoError(t, err)
		require.Len(t, failures, 1)
		assert.Equal(t, 7, failures[0].Item)
		assert.EqualValues(t, 999, sent.Load())
		assert.InDelta(t, 130, time.Since(began).Seconds(), 10)
	})
}

func TestBatchListsWhatADrainLeftUnsent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, drain := pipeline.WithDrain(t.Context())
		time.AfterFunc(2*time.Second, drain)
		var sent atomic.Int64
		failures, err := runBatch(ctx, thousandIDs, func(ctx context.Context, _ int) error {
			sent.Add(1)
			return sleep(ctx, 50*time.Millisecond)
		})

		require.ErrorIs(t, err, outcome.ErrDrained)
		assert.InDelta(t, 300, sent.Load(), 2, "the quota is a burst of 100, and 100 a second")
		assert.Len(t, failures, 1000-int(sent.Load()))
		for _, f := range failures {
			require.ErrorIs(t, f.Err, batch.ErrNotStarted)
		}
	})
}
