package redislimiter_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/pipeline"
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

func TestTurnMustLeaveTimeForAnAnswerOnceOneWasLate(t *testing.T) {
	// Redis sees no time pass, so the turns are an hour apart.
	o := hourly(startServer(t).client(), 1)
	o.MaxQueue = 10
	clock := skippingClock{clockwork.NewFakeClockAt(time.Now())}
	r := newRig(o, pipeline.Options{Clock: clock})
	call := func(key string, timeLeft, lasts time.Duration) error {
		ctx, cancel := clockwork.WithTimeout(tenant.With(t.Context(), key), clock.FakeClock, timeLeft)
		defer cancel()
		return pipeline.Run(ctx, r.p, func(ctx context.Context) error {
			if lasts == 0 {
				return nil
			}
			clock.Advance(lasts)
			<-ctx.Done()
			return ctx.Err()
		})
	}
	require.NoError(t, call("a", time.Hour, 0))
	require.ErrorIs(t, call("a", 70*time.Minute, 11*time.Minute), context.DeadlineExceeded)

	require.ErrorIs(t, call("a", 130*time.Minute, 0), limiter.ErrRateLimited)
	require.NoError(t, call("a", 150*time.Minute, 0))

	require.NoError(t, call("b", time.Hour, 0))
	require.NoError(t, call("b", 61*time.Minute, 0), "another key has learned nothing")
}

// skippingClock lets each wait pass at once.
type skippingClock struct{ *clockwork.FakeClock }

func (c skippingClock) NewTimer(d time.Duration) clockwork.Timer {
	defer c.Advance(d)
	return c.FakeClock.NewTimer(d)
}
