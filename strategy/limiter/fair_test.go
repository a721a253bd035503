package limiter_test

import (
	"context"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/priority"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/telemetry"
)

// A fairLimiter has a queue that is served by priority and tenant.
type fairLimiter interface {
	limiter.Limiter
	telemetry.Gauger
}

// fairLimiters returns one of each kind, with a limit that does not move and calls that wait for a minute.
func fairLimiters(limit, maxQueue, maxTenants int) map[string]fairLimiter {
	return map[string]fairLimiter{
		"concurrency": limiter.NewConcurrency(limiter.ConcurrencyOptions{
			Limit: limit, MaxQueue: maxQueue, MaxWait: time.Minute, Tenant: tenantOf, MaxTenants: maxTenants,
		}),
		"adaptive": limiter.NewAdaptive(limiter.AdaptiveOptions{
			MinLimit: limit, MaxLimit: limit, MaxQueue: maxQueue, MaxWait: time.Minute, OverloadWait: time.Minute, Tenant: tenantOf, MaxTenants: maxTenants,
		}),
	}
}

func eachFair(t *testing.T, limit, maxQueue, maxTenants int, check func(*testing.T, fairLimiter, *pipeline.Pipeline[int])) {
	for name, l := range fairLimiters(limit, maxQueue, maxTenants) {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { check(t, l, limitedBy(l)) }) })
	}
}

func caller(ctx context.Context, tenant string, level priority.Level) context.Context {
	return priority.With(tenantKey.With(ctx, tenant), level)
}

func holdMany(ctx context.Context, p *pipeline.Pipeline[int], n int) (calls []*heldCall) {
	for range n {
		calls = append(calls, hold(ctx, p))
	}
	return calls
}

func (c *heldCall) running() bool { return c.started.Load() && !c.ended.Load() }
func (c *heldCall) refused() bool { return !c.started.Load() && c.ended.Load() }

func count(calls []*heldCall, is func(*heldCall) bool) (n int) {
	for _, c := range calls {
		if is(c) {
			n++
		}
	}
	return n
}

// finishOne ends the first of the calls that is running.
func finishOne(t *testing.T, calls ...[]*heldCall) {
	all := slices.Concat(calls...)
	require.NoError(t, all[slices.IndexFunc(all, (*heldCall).running)].finish())
}

func TestQueueIsServedByPriority(t *testing.T) {
	eachFair(t, 1, 10, 0, func(t *testing.T, _ fairLimiter, p *pipeline.Pipeline[int]) {
		running := hold(t.Context(), p)
		var calls []*heldCall
		for _, level := range []priority.Level{priority.Low, priority.Sheddable, priority.Critical, priority.Normal, priority.Critical} {
			calls = append(calls, hold(priority.With(t.Context(), level), p))
		}
		for _, next := range []int{2, 4, 3, 0, 1} {
			require.NoError(t, running.finish())
			running = calls[next]
			require.True(t, running.running(), next)
		}
	})
}

func TestFullQueueDropsItsLowest(t *testing.T) {
	eachFair(t, 1, 2, 0, func(t *testing.T, _ fairLimiter, p *pipeline.Pipeline[int]) {
		at := func(level priority.Level) *heldCall { return hold(priority.With(t.Context(), level), p) }
		running, low, sheddable := at(priority.Sheddable), at(priority.Low), at(priority.Sheddable)

		normal := at(priority.Normal)
		require.ErrorIs(t, sheddable.finish(), limiter.ErrAtCapacity)
		assert.True(t, at(priority.Sheddable).refused())
		assert.True(t, at(priority.Low).refused(), "an equal takes nobody's place")
		assert.True(t, low.queued())

		critical := at(priority.Critical)
		assert.True(t, low.refused())
		assert.True(t, normal.queued() && critical.queued())
		assert.True(t, running.running(), "a call in flight is never stopped")
	})
}

func TestTenantsShareTheLimitAndWhatOneLeavesUnused(t *testing.T) {
	eachFair(t, 6, 100, 0, func(t *testing.T, _ fairLimiter, p *pipeline.Pipeline[int]) {
		noisy := holdMany(caller(t.Context(), "noisy", priority.Normal), p, 40)
		require.Equal(t, 6, count(noisy, (*heldCall).running))

		quiet := holdMany(caller(t.Context(), "quiet", priority.Normal), p, 5)
		for range 10 {
			finishOne(t, noisy)
		}
		assert.Equal(t, 3, count(quiet, (*heldCall).running))
		assert.Equal(t, 3, count(noisy, (*heldCall).running))

		for range quiet {
			finishOne(t, quiet)
		}
		assert.Equal(t, 6, count(noisy, (*heldCall).running))
	})
}

func TestTenantsTakeTurnsAtASinglePermit(t *testing.T) {
	eachFair(t, 1, 100, 0, func(t *testing.T, _ fairLimiter, p *pipeline.Pipeline[int]) {
		var tenants [][]*heldCall
		for _, name := range []string{"a", "b", "c"} {
			tenants = append(tenants, holdMany(caller(t.Context(), name, priority.Normal), p, 10))
		}
		for range 12 {
			finishOne(t, tenants...)
		}
		for _, calls := range tenants {
			assert.Equal(t, 4, count(calls, func(c *heldCall) bool { return c.ended.Load() }))
		}
	})
}

func TestOneTenantCannotKeepOthersOutOfTheQueue(t *testing.T) {
	eachFair(t, 1, 10, 0, func(t *testing.T, _ fairLimiter, p *pipeline.Pipeline[int]) {
		noisy := holdMany(caller(t.Context(), "noisy", priority.Normal), p, 30)
		other := holdMany(caller(t.Context(), "other", priority.Normal), p, 30)
		assert.Equal(t, 5, count(noisy, (*heldCall).queued))
		assert.Equal(t, 5, count(other, (*heldCall).queued))
	})
}

func TestPriorityComesBeforeATenantsShare(t *testing.T) {
	eachFair(t, 2, 10, 0, func(t *testing.T, _ fairLimiter, p *pipeline.Pipeline[int]) {
		noisy := holdMany(caller(t.Context(), "noisy", priority.Critical), p, 3)
		quiet := hold(caller(t.Context(), "quiet", priority.Normal), p)
		finishOne(t, noisy)
		assert.True(t, quiet.queued())
	})
}

func TestTenantsBeyondMaxTenantsShareOneTurn(t *testing.T) {
	eachFair(t, 4, 100, 1, func(t *testing.T, _ fairLimiter, p *pipeline.Pipeline[int]) {
		known := holdMany(caller(t.Context(), "known", priority.Normal), p, 20)
		var strangers []*heldCall
		for i := range 20 {
			strangers = append(strangers, hold(caller(t.Context(), strconv.Itoa(i), priority.Normal), p))
		}
		for range 8 {
			finishOne(t, known)
		}
		assert.Equal(t, 2, count(strangers, (*heldCall).running))
	})
}

func TestTenantsThatHaveLeftTakeNoMemory(t *testing.T) {
	for name, l := range fairLimiters(1, 1, 100) {
		p, before := limitedBy(l), heapInUse()
		for i := range 30_000 {
			require.NoError(t, tryCall(tenantKey.With(t.Context(), strconv.Itoa(i)), p))
		}
		assert.Less(t, heapInUse()-before, int64(1<<20), name)
		runtime.KeepAlive(p)
	}
}

func TestTenantNeedsAQueue(t *testing.T) {
	require.ErrorContains(t, limiter.ConcurrencyOptions{Limit: 1, Tenant: tenantOf}.Validate(), "Tenant has no effect without a queue")
	opts := limiter.AdaptiveDefaults()
	opts.MaxTenants = -1
	require.ErrorContains(t, opts.Validate(), "MaxTenants")
}

func TestQueueDelayIsThatOfTheOldestCall(t *testing.T) {
	eachFair(t, 1, 10, 0, func(t *testing.T, l fairLimiter, p *pipeline.Pipeline[int]) {
		calls := holdMany(t.Context(), p, 2)
		time.Sleep(300 * time.Millisecond)
		calls = append(calls, hold(t.Context(), p))
		time.Sleep(40 * time.Millisecond)
		for _, want := range []int64{340, 40, 0} {
			assert.Equal(t, want, readings(l)[telemetry.GaugeQueueDelay])
			finishOne(t, calls)
		}
	})
}

func TestFairQueueKeepsItsBoundsAndItsOrder(t *testing.T) {
	seedRapid(t)
	rapid.Check(t, func(t *rapid.T) {
		limit, maxQueue := rapid.IntRange(1, 4).Draw(t, "limit"), rapid.IntRange(1, 6).Draw(t, "queue")
		l := fairLimiters(limit, maxQueue, 2)[rapid.SampledFrom([]string{"concurrency", "adaptive"}).Draw(t, "kind")]
		rapid.SyncTest(t, func(t *rapid.T) {
			ctx, cancel := context.WithCancel(context.Background())
			defer cancel()
			p, levels := limitedBy(l), make(map[*heldCall]priority.Level)
			var calls []*heldCall
			for range rapid.IntRange(1, 60).Draw(t, "steps") {
				var left *heldCall
				if len(calls) > 0 && rapid.IntRange(0, 2).Draw(t, "step") == 0 {
					left = calls[rapid.IntRange(0, len(calls)-1).Draw(t, "call")]
				}
				waiting := slices.DeleteFunc(slices.Clone(calls), func(c *heldCall) bool { return c == left || !c.queued() })
				if left != nil {
					left.cancel()
					synctest.Wait()
				} else {
					level := priority.Level(rapid.IntRange(int(priority.Sheddable), int(priority.Critical)).Draw(t, "level"))
					c := hold(caller(ctx, rapid.SampledFrom([]string{"", "a", "b", "c"}).Draw(t, "tenant"), level), p)
					calls, waiting, levels[c] = append(calls, c), append(waiting, c), level
				}
				calls = slices.DeleteFunc(calls, func(c *heldCall) bool { return c.ended.Load() })

				gauges := readings(l)
				require.EqualValues(t, min(len(calls), limit), gauges[telemetry.GaugeInFlight])
				require.EqualValues(t, count(calls, (*heldCall).queued), gauges[telemetry.GaugeQueued])
				require.LessOrEqual(t, len(calls), limit+maxQueue)
				for _, stays := range slices.DeleteFunc(slices.Clone(waiting), func(c *heldCall) bool { return !c.queued() }) {
					for _, c := range waiting {
						require.False(t, c.running() && levels[c] < levels[stays], "a lower priority was admitted first")
						require.False(t, c.refused() && levels[c] > levels[stays], "a higher priority was refused first")
					}
				}
			}
		})
	})
}

func TestAQuietTenantGetsAPlaceAfterTheLongestLaneHasShrunk(t *testing.T) {
	eachFair(t, 1, 20, 0, func(t *testing.T, _ fairLimiter, p *pipeline.Pipeline[int]) {
		hold(t.Context(), p)
		early, noisy := holdMany(caller(t.Context(), "early", priority.Normal), p, 10), caller(t.Context(), "noisy", priority.Normal)
		holdMany(noisy, p, 10)
		for i, c := range early[1:] {
			c.cancel()
			synctest.Wait()
			hold(caller(t.Context(), strconv.Itoa(i), priority.Normal), p)
		}
		require.True(t, hold(noisy, p).refused())
		assert.True(t, hold(caller(t.Context(), "quiet", priority.Normal), p).queued())
	})
}
