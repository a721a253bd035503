package limiter_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/pipeline/pipelinetest"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/telemetry"
)

func TestConcurrencyGivesEveryKeyItsOwnLimitPastMaxKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1, Key: tenantOf, MaxKeys: 2})
		p := limitedBy(l)
		as := func(i int) context.Context { return tenantKey.With(t.Context(), strconv.Itoa(i)) }
		var held []*heldCall
		for i := range 20 {
			held = append(held, hold(as(i), p))
			require.True(t, held[i].started.Load(), i)
		}
		for i := range 1000 {
			require.NoError(t, tryCall(as(100+i), p))
		}
		assert.Equal(t, int64(20), readings(l)[telemetry.GaugeInFlight])
		for i, c := range held {
			require.ErrorIs(t, tryCall(as(i), p), limiter.ErrAtCapacity, "a busy key is never dropped")
			require.NoError(t, c.finish())
		}
		assert.Equal(t, int64(2), readings(l)[telemetry.GaugeLimit], "the table is back within MaxKeys")
	})
}

// keyedRate is a rate limiter by tenant, on a fake clock.
type keyedRate struct {
	t       *testing.T
	advance func(time.Duration)
	rate    *limiter.Rate
	p       *pipeline.Pipeline[int]
}

func newKeyedRate(t *testing.T, opts limiter.RateOptions) keyedRate {
	opts.Key = tenantOf
	c, l := pipelinetest.NewClock(), limiter.NewRate(opts)
	return keyedRate{t, c.Advance, l, limitedOn(pipeline.Options{Clock: c}, l)}
}

func (r keyedRate) call(key string) error { return tryCall(tenantKey.With(r.t.Context(), key), r.p) }
func (r keyedRate) drain(key string) int  { return drain(tenantKey.With(r.t.Context(), key), r.p) }

func TestAFullRateTableAdmitsNewKeysAndStillRefusesSpentOnes(t *testing.T) {
	r := newKeyedRate(t, limiter.RateOptions{Limit: 100, Period: time.Hour, MaxKeys: 1024})
	require.Equal(t, 100, r.drain("spent"))
	for i := range 2000 {
		require.NoError(t, r.call(strconv.Itoa(i)), i)
		r.advance(10 * time.Millisecond)
	}
	hint, _ := outcome.RetryAfter(r.call("spent"))
	assert.InDelta(t, 16*time.Second, hint, float64(time.Microsecond))
	assert.Equal(t, 99, r.drain("0"))
}

func TestDroppingAKeyChangesNoVerdict(t *testing.T) {
	opts := limiter.RateOptions{Limit: 3, Period: 7 * time.Second, Burst: 4}
	opts.MaxKeys = 1
	small := newKeyedRate(t, opts)
	opts.MaxKeys = 100
	large := newKeyedRate(t, opts)
	random := rand.New(rand.NewPCG(1, 2))
	for step := range 5000 {
		key, pause := strconv.Itoa(random.IntN(5)), time.Duration(random.IntN(8))*100*time.Millisecond
		require.Equal(t, large.call(key) == nil, small.call(key) == nil, step)
		small.advance(pause)
		large.advance(pause)
	}
}

func TestADroppedKeyFollowsNewOptions(t *testing.T) {
	r := newKeyedRate(t, limiter.RateOptions{Limit: 1, Period: time.Second, Burst: 10, MaxKeys: 1})
	require.Equal(t, []int{10, 10}, []int{r.drain("a"), r.drain("b")})
	r.advance(2 * time.Second)
	require.NoError(t, r.rate.Configure(limiter.RateOptions{Limit: 5, Period: time.Second, Burst: 50, Key: tenantOf, MaxKeys: 1}))
	r.advance(3 * time.Second)
	assert.Equal(t, []int{17, 17}, []int{r.drain("a"), r.drain("b")})
}

func TestAFloodOfKeysForgetsThoseThatSpentLeast(t *testing.T) {
	if testing.Short() {
		t.Skip("makes 100,000 keys")
	}
	r := newKeyedRate(t, limiter.RateOptions{Limit: 3, Period: time.Hour, MaxKeys: 1})
	require.Equal(t, 3, r.drain("spent"))
	require.NoError(t, r.call("light"))
	r.advance(time.Second)
	for i := range 100_010 {
		require.NoError(t, r.call(strconv.Itoa(i)))
	}
	assert.Equal(t, []int{0, 3}, []int{r.drain("spent"), r.drain("light")})
}

func TestRateKeepsAQueueForEachKeyPastMaxKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiter.NewRate(limiter.RateOptions{Limit: 1, Period: time.Second, MaxQueue: 1, Key: tenantOf, MaxKeys: 1})
		p := limitedBy(l)
		var queued []*heldCall
		for _, tenant := range []string{"a", "b"} {
			ctx := tenantKey.With(t.Context(), tenant)
			require.NoError(t, tryCall(ctx, p))
			queued = append(queued, hold(ctx, p))
		}
		assert.Equal(t, int64(2), readings(l)[telemetry.GaugeQueued])
		for _, c := range queued {
			require.NoError(t, c.finish())
			assert.Equal(t, time.Second, c.waited)
		}
	})
}

func TestKeySeesAPropertyThatAnOuterLayerSet(t *testing.T) {
	var seen string
	l := limiter.NewRate(limiter.RateOptions{Limit: 1, Period: time.Second, MaxKeys: 1, Key: func(ctx context.Context) string {
		seen = tenantOf(ctx)
		return seen
	}})
	outer := pipeline.StrategyFunc[int](func(ctx pipeline.Context, next pipeline.Next[int]) outcome.Outcome[int] {
		tenantKey.Set(ctx, "a")
		return next.Call(ctx)
	})
	p := pipeline.Must(pipeline.New(pipeline.Options{}, outer, limiter.New(limiter.Options[int]{Limiter: l})))

	require.NoError(t, tryCall(t.Context(), p))
	assert.Equal(t, "a", seen)
}

func TestKeysComeAndGoConcurrently(t *testing.T) {
	concurrency := limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1, MaxQueue: 8, Key: tenantOf, MaxKeys: 3})
	perKey := limiter.NewRate(limiter.RateOptions{Limit: 1, Period: time.Millisecond, MaxQueue: 8, Key: tenantOf, MaxKeys: 3})
	synctest.Test(t, func(t *testing.T) {
		var callers sync.WaitGroup
		for i := range 8 {
			callers.Go(func() {
				p, q := limitedBy(concurrency), limitedBy(perKey)
				for j := range 200 {
					ctx := tenantKey.With(t.Context(), strconv.Itoa((i+j)%7))
					assert.NoError(t, errors.Join(tryCall(ctx, p), tryCall(ctx, q)))
				}
			})
		}
		callers.Wait()
	})
	assert.Zero(t, readings(concurrency)[telemetry.GaugeInFlight])
	assert.LessOrEqual(t, readings(concurrency)[telemetry.GaugeLimit], int64(4))
}
