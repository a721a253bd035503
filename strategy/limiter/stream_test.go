package limiter_test

import (
	"context"
	"sync"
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

// ownPermit wraps l as a limiter that counts or logs would.
func ownPermit(l limiter.Limiter) limiter.Limiter {
	return acquireFunc(func(ctx pipeline.Context) (limiter.Permit, error) {
		permit, err := l.Acquire(ctx)
		return limiter.NewPermit(permit.Release), err
	})
}

// eachArrangement runs check in a bubble, for each way in which a pipeline can have an Adaptive.
func eachArrangement(t *testing.T, check func(*testing.T, *limiter.Adaptive, *pipeline.Pipeline[int])) {
	type layers = []limiter.Limiter
	other := func() limiter.Limiter { return limiter.NewAdaptive(limiter.AdaptiveDefaults()) }
	for name, arrange := range map[string]func(limiter.Limiter) layers{
		"alone": func(a limiter.Limiter) layers { return layers{a} },
		"in All": func(a limiter.Limiter) layers {
			return layers{limiter.All(other(), a, other(), concurrencyOf(1000, 0))}
		},
		"outside another layer": func(a limiter.Limiter) layers { return layers{a, limiter.All(other())} },
		"behind a wrapper":      func(a limiter.Limiter) layers { return layers{acquireFunc(a.Acquire)} },
		"behind another permit": func(a limiter.Limiter) layers { return layers{ownPermit(a)} },
		"deep inside":           func(a limiter.Limiter) layers { return layers{ownPermit(limiter.All(other(), ownPermit(a)))} },
		"behind a wrapper that bounds the wait": func(a limiter.Limiter) layers {
			return layers{acquireFunc(func(ctx pipeline.Context) (limiter.Permit, error) {
				waiting, cancel := context.WithTimeout(ctx, time.Hour)
				defer cancel()
				permit, err := a.Acquire(ctx.WithContext(waiting))
				return permit.WithRefund(func() {}), err
			})}
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				a := limiter.NewAdaptive(limiter.AdaptiveDefaults())
				var strategies []pipeline.Strategy[int]
				for _, l := range arrange(a) {
					strategies = append(strategies, limiter.New(limiter.Options[int]{Limiter: l}))
				}
				check(t, a, pipeline.Must(pipeline.New(pipeline.Options{}, strategies...)))
			})
		})
	}
}

func TestBeginEndsACallsLatency(t *testing.T) {
	eachArrangement(t, func(t *testing.T, a *limiter.Adaptive, p *pipeline.Pipeline[int]) {
		stall(t.Context(), t, limitedBy(a))
		stream := &limiter.Stream{Context: t.Context()}
		first, second := hold(stream, p), hold(t.Context(), p)
		time.Sleep(10 * time.Millisecond)
		require.True(t, second.queued())

		stream.Begin()
		stream.Begin()
		synctest.Wait()
		assert.True(t, second.running())
		assert.NotContains(t, statesIn(limitedBy(a))[0].Reason, "none of them is answered")
		assert.EqualValues(t, 2, readings(a)[telemetry.GaugeInFlight], "the stream still counts toward MaxLimit")
		require.NoError(t, first.finish())
		assert.EqualValues(t, 1, readings(a)[telemetry.GaugeInFlight])
	})
}

func TestTheReturnOfACallThatKeepsItsPermitEndsItsLatency(t *testing.T) {
	eachArrangement(t, func(t *testing.T, a *limiter.Adaptive, p *pipeline.Pipeline[int]) {
		stall(t.Context(), t, limitedBy(a))
		lease := new(pipeline.Lease)
		first, second := hold(t.Context(), p.WithLease(func(int) *pipeline.Lease { return lease })), hold(t.Context(), p)
		time.Sleep(10 * time.Millisecond)
		require.True(t, second.queued())

		require.NoError(t, first.finish())
		assert.True(t, second.running())
		assert.NotContains(t, statesIn(limitedBy(a))[0].Reason, "none of them is answered")
		assert.EqualValues(t, 2, readings(a)[telemetry.GaugeInFlight])
		lease.Release()
		assert.EqualValues(t, 1, readings(a)[telemetry.GaugeInFlight])
	})
}

func TestACallerWhoLeavesIsCountedAlthoughTheHandlerRunsOn(t *testing.T) {
	eachArrangement(t, func(t *testing.T, a *limiter.Adaptive, p *pipeline.Pipeline[int]) {
		traffic{p, always(t.Context()), takes(100*time.Millisecond, nil)}.run(200, 2)
		var handlers sync.WaitGroup
		defer handlers.Wait()
		// These are too few to count as a pile.
		for i := 0; i < 100 && readings(a)[telemetry.GaugeLimit] > 1000; i++ {
			ctx, leave := context.WithCancel(t.Context())
			handlers.Go(func() { _, _ = p.Execute(ctx, takes(time.Hour, nil)) })
			time.Sleep(time.Second)
			leave()
		}
		assert.Contains(t, statesIn(limitedBy(a))[0].Reason, "were given up")
	})
}

func TestBeginAfterAPermitIsBackTouchesNoOtherCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := limiter.NewAdaptive(limiter.AdaptiveDefaults())
		p := limitedBy(a)
		stall(t.Context(), t, p)
		stream := &limiter.Stream{Context: t.Context()}
		hold(stream, limitedBy(acquireFunc(func(ctx pipeline.Context) (limiter.Permit, error) {
			permit, err := a.Acquire(ctx)
			permit.Release(outcome.KindRejected)
			return permit, err
		})))
		calls := holdMany(t.Context(), p, 2)
		stream.Begin()
		synctest.Wait()
		assert.True(t, calls[1].queued())
	})
}

func TestBeginMayRaceWithTheReturn(t *testing.T) {
	eachArrangement(t, func(t *testing.T, a *limiter.Adaptive, p *pipeline.Pipeline[int]) {
		var callers sync.WaitGroup
		for range 4 {
			callers.Go(func() {
				for range 100 {
					stream := &limiter.Stream{Context: t.Context()}
					_, err := p.Execute(stream, func(context.Context) (int, error) { callers.Go(stream.Begin); return 1, nil })
					assert.NoError(t, err)
				}
			})
		}
		callers.Wait()
		assert.Zero(t, readings(a)[telemetry.GaugeInFlight])
	})
}
