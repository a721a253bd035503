package limiter_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/telemetry"
)

// stall shows the limiter of p calls of 10 ms, then timeouts until it limits them.
func stall(ctx context.Context, t require.TestingT, p *pipeline.Pipeline[int]) {
	for range 100 {
		_, _ = p.Execute(ctx, takes(10*time.Millisecond, nil))
	}
	for i := 0; i < 200 && statesIn(p)[0].Status != "limiting"; i++ {
		_, _ = p.Execute(ctx, takes(time.Second, context.DeadlineExceeded))
	}
	require.Equal(t, "limiting", statesIn(p)[0].Status)
}

func takes(d time.Duration, err error) func(context.Context) (int, error) {
	return func(context.Context) (int, error) { time.Sleep(d); return 0, err }
}

// stalledAdaptive returns a limiter whose dependency has stopped answering, with one call in flight.
func stalledAdaptive(t *testing.T, change func(*limiter.AdaptiveOptions)) (*limiter.Adaptive, *pipeline.Pipeline[int], *heldCall) {
	opts := limiter.AdaptiveDefaults()
	change(&opts)
	a := limiter.NewAdaptive(opts)
	p := limitedBy(a)
	stall(t.Context(), t, p)
	require.EqualValues(t, 1, readings(a)[telemetry.GaugeLimit])
	return a, p, hold(t.Context(), p)
}

func TestAdaptiveQueuesACallUntilThereIsRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, p, first := stalledAdaptive(t, func(*limiter.AdaptiveOptions) {})
		second := hold(t.Context(), p)
		require.True(t, second.queued())
		assert.EqualValues(t, 1, readings(a)[telemetry.GaugeQueued])

		time.Sleep(10 * time.Millisecond)
		require.NoError(t, first.finish())
		require.NoError(t, second.finish())
		assert.Equal(t, 10*time.Millisecond, second.waited)
	})
}

func TestAdaptiveRefusesACallThatHasWaitedForMaxWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, p, _ := stalledAdaptive(t, func(o *limiter.AdaptiveOptions) { o.MaxWait = 5 * time.Millisecond })
		began := time.Now()
		require.ErrorIs(t, tryCall(t.Context(), p), limiter.ErrAtCapacity)
		assert.Equal(t, 5*time.Millisecond, time.Since(began))
	})
}

func TestAdaptiveMaxWaitBoundsOverloadWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, p, _ := stalledAdaptive(t, func(o *limiter.AdaptiveOptions) { o.MaxWait, o.OverloadWait = 5*time.Millisecond, time.Hour })
		began := time.Now()
		require.ErrorIs(t, tryCall(t.Context(), p), limiter.ErrAtCapacity)
		assert.Equal(t, 5*time.Millisecond, time.Since(began))
	})
}

func TestAdaptiveRefusesACallWhileItHasTimeLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, p, _ := stalledAdaptive(t, func(*limiter.AdaptiveOptions) {})
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
		defer cancel()
		require.ErrorIs(t, tryCall(ctx, p), limiter.ErrAtCapacity)
		assert.NoError(t, ctx.Err())
	})
}

func TestAdaptiveQueueIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, p, _ := stalledAdaptive(t, func(o *limiter.AdaptiveOptions) { o.MaxQueue = 5 })
		refused := 0
		calls := make([]*heldCall, 50)
		for i := range calls {
			calls[i] = hold(t.Context(), p)
		}
		for _, c := range calls {
			if !c.queued() {
				require.ErrorIs(t, c.finish(), limiter.ErrAtCapacity)
				refused++
			}
		}
		assert.Equal(t, 45, refused)
		assert.EqualValues(t, 5, readings(a)[telemetry.GaugeQueued])
	})
}

func TestAdaptiveCallThatIsCancelledInTheQueueIsARejection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, p, _ := stalledAdaptive(t, func(*limiter.AdaptiveOptions) {})
		waiting := hold(t.Context(), p)
		waiting.cancel()
		err := waiting.finish()
		require.ErrorIs(t, err, context.Canceled)
		assert.Equal(t, outcome.KindRejected, outcome.KindOf(err))
		assert.Zero(t, readings(a)[telemetry.GaugeQueued])
		assert.EqualValues(t, 1, readings(a)[telemetry.GaugeInFlight])
	})
}

func TestAdaptivePassesOverACallWithNoTimeLeftUnlessOverloadWaitKeepsItsTurn(t *testing.T) {
	for overloadWait, wantNewest := range map[time.Duration]bool{0: true, time.Hour: false} {
		synctest.Test(t, func(t *testing.T) {
			p := limitedBy(limiter.NewAdaptive(limiter.AdaptiveOptions{MinLimit: 1, MaxLimit: 1, MaxQueue: 2, MaxLatency: time.Second, OverloadWait: overloadWait}))
			first, oldest := hold(t.Context(), p), hold(t.Context(), p)
			time.Sleep(time.Minute)
			newest := hold(t.Context(), p)
			require.NoError(t, first.finish())
			assert.Equal(t, wantNewest, newest.running())
			assert.Equal(t, wantNewest, oldest.queued())
		})
	}
}

func TestAdaptiveAdmitsWaitingCallsWhenConfiguredWithRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, p, _ := stalledAdaptive(t, func(*limiter.AdaptiveOptions) {})
		second, third := hold(t.Context(), p), hold(t.Context(), p)
		opts := limiter.AdaptiveDefaults()
		opts.MinLimit = 3
		require.NoError(t, a.Configure(opts))
		synctest.Wait()
		assert.True(t, second.started.Load())
		assert.True(t, third.started.Load())
	})
}

func TestAdaptiveKeepsACallForAsLongAsItsCallerWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, p, _ := stalledAdaptive(t, func(*limiter.AdaptiveOptions) {})
		calls := holdMany(t.Context(), p, 500)
		time.Sleep(30 * time.Second)
		synctest.Wait()
		require.Positive(t, count(calls, (*heldCall).queued))
		for range calls {
			finishOne(t, calls)
		}
		assert.Zero(t, count(calls, (*heldCall).refused))
	})
}

func TestAdaptiveReportsNoLimitThatEndedBeforeTheNextCall(t *testing.T) {
	for _, watched := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			a, _, first := stalledAdaptive(t, func(*limiter.AdaptiveOptions) {})
			first.cancel()
			time.Sleep(time.Hour)
			if watched {
				a.Gauges()
			}
			p, events := recorded(a)
			require.NoError(t, errors.Join(tryCall(t.Context(), p), tryCall(t.Context(), p)))
			assert.Empty(t, events.Named(limiter.OnLimitImposed))
			assert.Empty(t, events.Named(limiter.OnLimitLifted))
		})
	}
}
