package redislimiter_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/strategy/limiter"
)

func TestRefusalForLackOfTimeIsADeadline(t *testing.T) {
	for queue, want := range map[int]bool{0: false, 1: true} {
		o := hourly(startServer(t).client(), 1)
		o.MaxQueue = queue
		r := newRig(o)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		require.NoError(t, r.call(ctx))
		err := r.call(ctx)
		cancel()
		require.ErrorIs(t, err, limiter.ErrRateLimited)
		assert.Equal(t, want, errors.Is(err, context.DeadlineExceeded), "with a queue of %d", queue)
	}
}
