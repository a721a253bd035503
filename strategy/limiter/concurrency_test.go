package limiter_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/telemetry"
)

func TestConcurrencyRefusesBeyondItsLimitAndQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 2, MaxQueue: 1})
		p := limitedBy(l)
		first, second, third := hold(t.Context(), p), hold(t.Context(), p), hold(t.Context(), p)
		assert.True(t, third.queued())
		assert.Equal(t, map[string]int64{telemetry.GaugeLimit: 2, telemetry.GaugeInFlight: 2, telemetry.GaugeQueued: 1, telemetry.GaugeQueueDelay: 0}, readings(l))

		err := tryCall(t.Context(), p)
		require.ErrorIs(t, err, limiter.ErrAtCapacity)
		require.ErrorIs(t, err, outcome.ErrRejected)
		require.NotErrorIs(t, err, limiter.ErrRateLimited)

		require.NoError(t, errors.Join(first.finish(), second.finish(), third.finish()))
		assert.Equal(t, map[string]int64{telemetry.GaugeLimit: 2, telemetry.GaugeInFlight: 0, telemetry.GaugeQueued: 0, telemetry.GaugeQueueDelay: 0}, readings(l))
	})
}

func TestConcurrencyAdmitsInOrderOfArrival(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := limitedBy(limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1, MaxQueue: 20}))
		var calls []*heldCall
		for range 20 {
			calls = append(calls, hold(t.Context(), p))
		}
		for i, c := range calls {
			require.True(t, c.started.Load(), i)
			for _, later := range calls[i+1:] {
				require.True(t, later.queued())
			}
			require.NoError(t, c.finish())
		}
	})
}

func TestConcurrencyLetsNoNewcomerPassTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1, MaxQueue: 1, MaxWait: time.Second})
		permit, err := l.Acquire(pipeline.From(t.Context()))
		require.NoError(t, err)
		queued := hold(t.Context(), limitedBy(l))

		permit.Release(outcome.KindAnswered)
		_, err = l.Acquire(pipeline.From(t.Context()))
		require.ErrorIs(t, err, limiter.ErrAtCapacity)
		require.NoError(t, queued.finish())
	})
}

func TestConcurrencyRefusesAfterMaxWaitOnThePipelinesClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := clockwork.NewFakeClock()
		l := limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1, MaxQueue: 1, MaxWait: time.Second})
		p := limitedOn(pipeline.Options{Clock: fake}, l)
		hold(t.Context(), p)
		queued := hold(t.Context(), p)

		fake.Advance(time.Second - 1)
		time.Sleep(time.Hour)
		assert.True(t, queued.queued())
		fake.Advance(1)
		require.ErrorIs(t, queued.finish(), limiter.ErrAtCapacity)
		assert.Zero(t, readings(l)[telemetry.GaugeQueued])
	})
}

func TestConcurrencyReportsADeadlineInTheQueueAsSuch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := limitedBy(limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1, MaxQueue: 1}))
		hold(t.Context(), p)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()

		err := tryCall(ctx, p)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.NotErrorIs(t, err, outcome.ErrRejected)
	})
}

func TestConcurrencyPassesOnAPermitThatMeetsACancellation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1, MaxQueue: 2})
		p := limitedBy(l)
		for range 200 {
			permit, err := l.Acquire(pipeline.From(t.Context()))
			require.NoError(t, err)
			leaving, staying := hold(t.Context(), p), hold(t.Context(), p)

			leaving.cancel()
			permit.Release(outcome.KindAnswered)
			require.ErrorIs(t, leaving.finish(), context.Canceled)
			require.False(t, leaving.started.Load())
			require.NoError(t, staying.finish())
			require.Zero(t, readings(l)[telemetry.GaugeInFlight])
		}
	})
}

func TestConcurrencyHoldsWhenDeadlinesWaitsAndReleasesCoincide(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 3, MaxQueue: 8, MaxWait: 2 * time.Second})
		p := limitedBy(l)
		var running, excess, served atomic.Int64
		var callers sync.WaitGroup
		for i := range 16 {
			callers.Go(func() {
				for range 100 {
					ctx, cancel := context.WithTimeout(t.Context(), time.Duration(1+i%3)*time.Second)
					_, _ = p.Execute(ctx, func(context.Context) (int, error) {
						if running.Add(1) > 3 {
							excess.Add(1)
						}
						defer running.Add(-1)
						time.Sleep(time.Second)
						return int(served.Add(1)), nil
					})
					cancel()
					time.Sleep(time.Second)
				}
			})
		}
		callers.Wait()
		assert.Zero(t, excess.Load())
		assert.Greater(t, served.Load(), int64(100))
		assert.Equal(t, map[string]int64{telemetry.GaugeLimit: 3, telemetry.GaugeInFlight: 0, telemetry.GaugeQueued: 0, telemetry.GaugeQueueDelay: 0}, readings(l))
	})
}

func TestConcurrencyConfigureKeepsPermitsAndPlaces(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1, MaxQueue: 2})
		p := limitedBy(l)
		first, second, third := hold(t.Context(), p), hold(t.Context(), p), hold(t.Context(), p)

		require.NoError(t, l.Configure(limiter.ConcurrencyOptions{Limit: 2}))
		synctest.Wait()
		assert.True(t, second.started.Load())
		assert.True(t, third.queued())

		require.NoError(t, l.Configure(limiter.ConcurrencyOptions{Limit: 1}))
		require.NoError(t, first.finish())
		assert.True(t, third.queued())
		require.NoError(t, second.finish())
		require.NoError(t, third.finish())
	})
}
