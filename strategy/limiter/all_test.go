package limiter_test

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/telemetry"
)

func concurrencyOf(limit, queue int) *limiter.Concurrency {
	return limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: limit, MaxQueue: queue})
}

// semaphore is a custom limiter that waits, and is no pointer.
type semaphore struct{ slots chan struct{} }

func (s semaphore) Acquire(ctx pipeline.Context) (limiter.Permit, error) {
	s.slots <- struct{}{}
	time.Sleep(time.Millisecond) // This gives another call the time to take a second limiter first.
	return limiter.NewPermit(func(limiter.Result) { <-s.slots }), ctx.Err()
}

func TestARefusedCallSpendsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var spent int
		own := acquireFunc(func(pipeline.Context) (limiter.Permit, error) {
			spent++
			return limiter.Permit{}.WithRefund(func() { spent-- }), nil
		})
		tokens, slots := limiter.NewRate(tokenOptions(0)), concurrencyOf(1, 0)
		requests := limiter.NewRate(limiter.RateOptions{Limit: 3, Period: time.Hour})
		adaptive := limiter.NewAdaptive(limiter.AdaptiveOptions{MinLimit: 1, MaxLimit: 1})
		p := limitedBy(limiter.All(requests, own, tokens, slots, adaptive))

		running := hold(costing(t, 60), p)
		require.ErrorIs(t, tryCall(costing(t, 10), p), limiter.ErrAtCapacity)
		require.NoError(t, running.finish())
		requireRateLimited(t, tryCall(costing(t, 60), p), 20*time.Second)
		require.ErrorIs(t, tryCall(costing(t, 101), p), limiter.ErrCostAboveBurst)
		running = hold(t.Context(), limitedBy(adaptive))
		require.ErrorIs(t, tryCall(costing(t, 10), p), limiter.ErrAtCapacity)
		require.NoError(t, running.finish())
		refuse := acquireFunc(func(pipeline.Context) (limiter.Permit, error) { return limiter.Permit{}, limiter.ErrAtCapacity })
		layered := pipeline.Must(pipeline.New(pipeline.Options{}, p.AsStrategy(), limitedBy(refuse).AsStrategy()))
		require.ErrorIs(t, tryCall(costing(t, 10), layered), limiter.ErrAtCapacity)

		assert.Equal(t, 1, spent)
		assert.EqualValues(t, 40, tokensOf(tokens))
		assert.Zero(t, readings(slots)[telemetry.GaugeInFlight])
		assert.Equal(t, 2, drain(t.Context(), limitedBy(requests)))
	})
}

func TestACallThatIsCancelledSpendsOnlyIfItBegan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tokens := limiter.NewRate(tokenOptions(5))
		p := limitedBy(limiter.All(concurrencyOf(1, 5), tokens))
		running, forSlot, forTokens := hold(costing(t, 30), p), hold(costing(t, 50), p), hold(costing(t, 50), p)

		for _, c := range []*heldCall{forTokens, forSlot} {
			c.cancel()
			require.ErrorIs(t, c.finish(), context.Canceled)
		}
		running.cancel()
		require.NoError(t, running.finish())
		assert.EqualValues(t, 70, tokensOf(tokens))
	})
}

func TestAPanicGivesEveryPermitBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tokens, slots := limiter.NewRate(tokenOptions(0)), concurrencyOf(1, 0)
		inAcquire := acquireFunc(func(pipeline.Context) (limiter.Permit, error) { panic("acquire") })
		assert.PanicsWithValue(t, "acquire", func() { _ = tryCall(costing(t, 10), limitedBy(limiter.All(tokens, inAcquire, slots))) })
		assert.EqualValues(t, 100, tokensOf(tokens))
		assert.PanicsWithValue(t, "release", func() { _ = tryCall(costing(t, 10), limitedBy(limiter.All(tokens, panicsOnRelease{}, slots))) })
		assert.PanicsWithValue(t, "call", func() {
			_, _ = limitedBy(limiter.All(tokens, slots)).Execute(costing(t, 10), func(context.Context) (int, error) { panic("call") })
		})
		assert.EqualValues(t, 80, tokensOf(tokens), "a call that panics may have been sent")
		assert.Zero(t, readings(slots)[telemetry.GaugeInFlight])
	})
}

func TestTwoInOppositeOrdersDoNotDeadlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rate := limiter.RateOptions{Limit: 1, Period: time.Millisecond, MaxQueue: 100}
		for _, pair := range [][2]limiter.Limiter{
			{concurrencyOf(1, 100), concurrencyOf(1, 100)},
			{semaphore{make(chan struct{}, 1)}, semaphore{make(chan struct{}, 1)}},
			{limiter.NewRate(rate), limiter.NewRate(rate)},
			{limiter.NewRate(rate), concurrencyOf(1, 100)},
		} {
			a, b := pair[0], pair[1]
			contend(t, limiter.All(a, b), limiter.All(b, a), limiter.All(b, limiter.All(a, b), a))
		}
	})
}

type byValue struct{ limiter.Limiter }

type byPointer struct {
	calls atomic.Int64
	inner limiter.Limiter
}

func (w *byPointer) Acquire(ctx pipeline.Context) (limiter.Permit, error) {
	w.calls.Add(1)
	return w.inner.Acquire(ctx)
}

// wrappers are ways in which a user may wrap a limiter.
var wrappers = map[string]func(limiter.Limiter) limiter.Limiter{
	"value":         func(l limiter.Limiter) limiter.Limiter { return byValue{l} },
	"pointer":       func(l limiter.Limiter) limiter.Limiter { return &byPointer{inner: l} },
	"closure":       func(l limiter.Limiter) limiter.Limiter { return acquireFunc(l.Acquire) },
	"around an All": func(l limiter.Limiter) limiter.Limiter { return acquireFunc(limiter.All(l).Acquire) },
	"with its own permit": func(l limiter.Limiter) limiter.Limiter {
		return acquireFunc(func(ctx pipeline.Context) (limiter.Permit, error) {
			permit, err := l.Acquire(ctx)
			if err != nil {
				return limiter.Permit{}, err
			}
			time.Sleep(time.Millisecond) // This gives another call the time to take a second limiter first.
			return limiter.NewPermit(permit.Release).WithRefund(permit.Refund), nil
		})
	},
}

// contend makes calls through each of limiters at once. A deadlock fails the synctest bubble.
func contend(t *testing.T, limiters ...limiter.Limiter) {
	var wg sync.WaitGroup
	for range 10 {
		for _, l := range limiters {
			wg.Go(func() {
				_, err := limitedBy(l).Execute(t.Context(), func(ctx context.Context) (int, error) { return 0, pipeline.From(ctx).Sleep(time.Second) })
				assert.NoError(t, err)
			})
		}
	}
	wg.Wait()
}

func TestWrappedLimitersDoNotDeadlock(t *testing.T) {
	kinds := map[string]func() limiter.Limiter{
		"concurrency": func() limiter.Limiter { return concurrencyOf(1, 100) },
		"rate": func() limiter.Limiter {
			return limiter.NewRate(limiter.RateOptions{Limit: 1, Period: time.Millisecond, MaxQueue: 100})
		},
		"adaptive": func() limiter.Limiter {
			return limiter.NewAdaptive(limiter.AdaptiveOptions{MinLimit: 1, MaxLimit: 1, MaxQueue: 100, MaxWait: time.Hour, OverloadWait: time.Hour})
		},
	}
	for how, wrap := range wrappers {
		for first, newA := range kinds {
			for second, newB := range kinds {
				t.Run(how+"/"+first+"/"+second, func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) {
						a, b := newA(), newB()
						contend(t, limiter.All(a, wrap(b)), limiter.All(wrap(a), b), limiter.All(wrap(b), wrap(a)))
					})
				})
			}
		}
	}
}

func TestAUsersLimitersInAWrappersFieldDoNotDeadlock(t *testing.T) {
	for _, how := range []string{"value", "pointer"} {
		synctest.Test(t, func(t *testing.T) {
			wrap, a, b := wrappers[how], semaphore{make(chan struct{}, 1)}, semaphore{make(chan struct{}, 1)}
			contend(t, limiter.All(a, wrap(b)), limiter.All(wrap(a), b), limiter.All(wrap(b), wrap(a)))
		})
	}
}

func TestAWrapperThatChoosesALimiterForEachCallDoesNotDeadlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b, c := concurrencyOf(1, 100), concurrencyOf(1, 100), concurrencyOf(1, 100)
		either := func(choices ...limiter.Limiter) limiter.Limiter {
			var n atomic.Int64
			return acquireFunc(func(ctx pipeline.Context) (limiter.Permit, error) { return choices[n.Add(1)%2].Acquire(ctx) })
		}
		contend(t, limiter.All(a, either(b, c)), limiter.All(b, either(a, c)), limiter.All(c, either(a, b)))
	})
}

func TestAllKeepsTheOrderThatItHasLearned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tokens := limiter.NewRate(tokenOptions(0))
		own := limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1, Key: tenantOf, MaxKeys: 1})
		counted := &byPointer{inner: concurrencyOf(1, 0)}
		p := limitedBy(limiter.All(tokens, counted, acquireFunc(own.Acquire)))
		require.NoError(t, tryCall(costing(t, 10), p))
		asked := counted.calls.Load()
		require.NoError(t, tryCall(costing(t, 10), p))
		assert.Equal(t, asked+1, counted.calls.Load())
		assert.EqualValues(t, 80, tokensOf(tokens), "a call that is asked again pays once")
	})
}

func TestCallsDoNotPayAWrappedRateBeforeTheyWaitForAPermit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tokens := limiter.NewRate(tokenOptions(0))
		p := limitedBy(limiter.All(byValue{tokens}, concurrencyOf(1, 1)))
		running, waiting := hold(costing(t, 10), p), hold(costing(t, 10), p)
		assert.EqualValues(t, 90, tokensOf(tokens))
		require.NoError(t, running.finish())
		require.NoError(t, waiting.finish())
	})
}

func TestAllTakesWrappersThatAreEmptyOrFormACycle(t *testing.T) {
	cycle := new(byPointer)
	cycle.inner = cycle
	assert.NotPanics(t, func() { limiter.All(cycle, new(byPointer), byValue{(*limiter.Rate)(nil)}, closedDoor{}) })
}

func TestACallThatWaitsForItsOwnRateKeepsNothingFromOtherKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		own := limiter.NewRate(limiter.RateOptions{Limit: 1, Period: time.Minute, MaxQueue: 5, Key: tenantOf, MaxKeys: 5})
		p := limitedBy(limiter.All(concurrencyOf(1, 0), limiter.NewRate(limiter.RateOptions{Limit: 2, Period: time.Second}), own))
		red := tenantKey.With(t.Context(), "red")
		require.NoError(t, tryCall(red, p))
		waiting := hold(red, p)

		require.NoError(t, tryCall(tenantKey.With(t.Context(), "blue"), p))
		assert.Equal(t, []time.Duration{time.Minute}, waits(t, []*heldCall{waiting}))
	})
}

func TestCallsThatWaitForTheirOwnPermitsKeepNoRateFromOtherKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		own := limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1, MaxQueue: 5, Key: tenantOf, MaxKeys: 5})
		p := limitedBy(limiter.All(limiter.NewRate(limiter.RateOptions{Limit: 2, Period: time.Second}), own))
		red := tenantKey.With(t.Context(), "red")
		calls := []*heldCall{hold(red, p), hold(red, p), hold(red, p)}

		require.NoError(t, tryCall(tenantKey.With(t.Context(), "blue"), p))
		time.Sleep(time.Second)
		for _, c := range calls {
			assert.NoError(t, c.finish())
		}
	})
}

func TestACallDoesNotStartInAPauseThatBeganWhileItWaited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := limiter.NewRate(roomyRate(5))
		p := limitedBy(limiter.All(r, concurrencyOf(1, 5)))
		running, waiting := hold(t.Context(), p), hold(t.Context(), p)
		r.Pause(t.Context(), time.Minute)
		require.NoError(t, running.finish())
		assert.Equal(t, []time.Duration{time.Minute}, waits(t, []*heldCall{waiting}))
	})
}

// Calls that have waited for one limiter must not then start in a burst beyond another.
func TestEveryLimitHoldsWhenCallsStart(t *testing.T) {
	seedRapid(t)
	rapid.Check(t, func(rt *rapid.T) {
		type plan struct{ gap, lasts, patience, cost int }
		plans := rapid.SliceOfN(rapid.Custom(func(rt *rapid.T) plan {
			return plan{
				rapid.IntRange(0, 2).Draw(rt, "gap"), rapid.SampledFrom([]int{0, 0, 1, 200}).Draw(rt, "lasts"),
				rapid.IntRange(1, 2000).Draw(rt, "patience"), rapid.IntRange(0, 100).Draw(rt, "cost"),
			}
		}), 1, 30).Draw(rt, "calls")
		type start struct {
			at   float64
			cost int
		}
		var starts []start
		var most, left atomic.Int64
		synctest.Test(t, func(t *testing.T) {
			tokens := limiter.NewRate(tokenOptions(30))
			p := limitedBy(limiter.All(concurrencyOf(2, 30), tokens, limiter.NewRate(limiter.RateOptions{Limit: 2, Period: 20 * time.Second, MaxQueue: 30})))
			var (
				wg       sync.WaitGroup
				mu       sync.Mutex
				inFlight int64
			)
			began := time.Now()
			for _, c := range plans {
				time.Sleep(time.Duration(c.gap) * time.Second)
				wg.Go(func() {
					ctx, cancel := context.WithCancel(costing(t, c.cost))
					defer time.AfterFunc(time.Duration(c.patience)*time.Second, cancel).Stop()
					_, _ = p.Execute(ctx, func(context.Context) (int, error) {
						mu.Lock()
						starts, inFlight = append(starts, start{time.Since(began).Seconds(), c.cost}), inFlight+1
						most.Store(max(most.Load(), inFlight))
						mu.Unlock()
						time.Sleep(time.Duration(c.lasts) * time.Second)
						mu.Lock()
						defer mu.Unlock()
						inFlight--
						return 0, nil
					})
				})
			}
			wg.Wait()
			time.Sleep(100 * time.Second)
			left.Store(tokensOf(tokens))
		})
		require.LessOrEqual(rt, most.Load(), int64(2))
		require.EqualValues(rt, 100, left.Load(), "nothing stays earmarked")
		for i, first := range starts {
			spent := 0
			for n, last := range starts[i:] {
				spent += last.cost
				require.LessOrEqual(rt, float64(spent), 100+last.at-first.at+1e-6)
				require.LessOrEqual(rt, float64(n+1), 2+(last.at-first.at)/10+1e-6)
			}
		}
	})
}

func TestAllDescribesAndChecksItsLimiters(t *testing.T) {
	slots := concurrencyOf(2, 0)
	all := limiter.All(slots, limiter.NewRate(tokenOptions(0)))
	assert.Equal(t, "all of (concurrency 2, queue 0; rate 100 per 1m40s, burst 100, queue 0)", limitedBy(all).Describe()[0].Summary)
	assert.True(t, slices.ContainsFunc(all.(telemetry.Gauger).Gauges(), func(g telemetry.Gauge) bool {
		return g.Name == telemetry.GaugeLimit && g.Value == 2 && g.Owner == any(slots)
	}))
	require.NoError(t, tryCall(t.Context(), limitedBy(limiter.All())))

	for want, l := range map[string]limiter.Limiter{
		"Limiter.All[1] is nil":        limiter.All(slots, nil),
		"Limiter.All[0].All[0] is nil": limiter.All(limiter.All((*limiter.Rate)(nil))),
		"Limiter.All[1].Limit is 0":    limiter.All(slots, concurrencyOf(0, 0)),
	} {
		_, err := pipeline.New(pipeline.Options{}, limiter.New(limiter.Options[int]{Limiter: l}))
		require.ErrorContains(t, err, want)
		_, err = l.Acquire(pipeline.From(t.Context()))
		require.Error(t, err)
		require.NotErrorIs(t, err, outcome.ErrRejected)
	}
	assert.Zero(t, readings(slots)[telemetry.GaugeInFlight])
}

func TestAnOperationThatStartedPaysEvenIfItReturnsARejection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tokens := limiter.NewRate(tokenOptions(0))
		_, err := limitedBy(limiter.All(tokens)).Execute(costing(t, 10), func(context.Context) (int, error) { return 0, outcome.ErrRejected })
		require.ErrorIs(t, err, outcome.ErrRejected)
		assert.EqualValues(t, 90, tokensOf(tokens))
	})
}
