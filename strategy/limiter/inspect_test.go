package limiter_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/timeout"
)

func statesIn(p *pipeline.Pipeline[int]) []inspect.State {
	return p.Snapshot().Pipelines[0].Layers[0].States
}

func shownBy(p *pipeline.Pipeline[int]) (list []string) {
	for _, s := range statesIn(p) {
		list = append(list, fmt.Sprintf("%s %q %s %v %v", s.Kind, s.Key, s.Status, s.Health, s.Readings))
	}
	return list
}

func TestAConcurrencyLimitShowsEachKeyAndExplainsRefusals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, events := watchedBy(t, limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1, MaxQueue: 1, MaxWait: 3 * time.Second, Key: tenantOf, MaxKeys: 9}), false)
		require.Empty(t, shownBy(p))
		busy := tenantKey.With(t.Context(), "busy")
		require.NoError(t, tryCall(tenantKey.With(t.Context(), "at rest"), p))
		hold(busy, p)
		hold(busy, p)
		require.Error(t, tryCall(busy, p))
		time.Sleep(time.Second)
		assert.Equal(t, []string{
			`concurrency "busy" full degraded [{limit 1} {in_flight 1} {queued 1} {queue_delay_ms 1000}]`,
			`concurrency "at rest" available healthy [{limit 1} {in_flight 0} {queued 0} {queue_delay_ms 0}]`,
		}, shownBy(p))

		time.Sleep(time.Minute)
		refusals := events.Named(limiter.OnRateLimiterRejected)
		require.Len(t, refusals, 2)
		for i, what := range []string{"the queue had no room", "the call's turn did not come in 3s"} {
			assert.Equal(t, "busy", refusals[i].Key)
			assert.Equal(t, "every permit was in use, and "+what+" (Limit is 1, MaxQueue is 1, MaxWait is 3s)", refusals[i].Reason)
		}
	})
}

func TestARateShowsItsTokensRefusalsAndPauses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rate := limiter.NewRate(limiter.RateOptions{Limit: 2, Period: 2 * time.Second})
		p, events := watchedBy(t, rate, false)
		assert.Equal(t, []string{`rate "" available healthy [{tokens 2} {queued 0}]`}, shownBy(p))
		require.Equal(t, 2, drain(t.Context(), p))
		assert.Contains(t, events.Named(limiter.OnRateLimiterRejected)[0].Reason, "0 tokens are left and 0 calls wait (Limit is 2 per 2s, Burst is 2, MaxQueue is 0)")
		time.Sleep(time.Second)
		assert.Equal(t, []string{`rate "" spent degraded [{tokens 1} {queued 0}]`}, shownBy(p))
		time.Sleep(5 * time.Second)
		assert.Equal(t, []string{`rate "" available healthy [{tokens 2} {queued 0}]`}, shownBy(p))

		rate.Pause(t.Context(), time.Minute)
		assert.Equal(t, inspect.Failing, statesIn(p)[0].Health)
		assert.Contains(t, statesIn(p)[0].Reason, "paused for 1m0s more")
	})
}

func TestAnAdaptiveLimitSaysWhyItHoldsCallsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, events := watchedBy(t, limiter.NewAdaptive(limiter.AdaptiveOptions{MinLimit: 1, MaxLimit: 1}), false)
		assert.Equal(t, "watching", statesIn(p)[0].Status)
		first := hold(t.Context(), p)
		require.Error(t, tryCall(t.Context(), p))
		assert.Equal(t, []string{`adaptive "" limiting degraded [{limit 1} {in_flight 1} {queued 0} {queue_delay_ms 0}]`}, shownBy(p))
		assert.Equal(t, "the queue had no room: every permit is in use (MaxLimit is 1)", events.Named(limiter.OnRateLimiterRejected)[0].Reason)
		require.NoError(t, first.finish())
		assert.Equal(t, inspect.Healthy, statesIn(p)[0].Health)
	})
}

func TestAllShowsEachOfItsLimitersOnce(t *testing.T) {
	slots := limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1, MaxQueue: 1, MaxWait: time.Second})
	quota := limiter.NewRate(limiter.RateOptions{Limit: 5, Period: time.Hour, MaxQueue: 1, MaxWait: time.Minute, Cost: func(context.Context) int { return 1 }})
	p := pipeline.Must(pipeline.New(pipeline.Options{},
		limiter.New(limiter.Options[int]{Limiter: limiter.All(slots, quota, slots)}), timeout.New(timeout.Options[int]{Timeout: time.Hour})))
	got := p.Snapshot().Pipelines[0]
	require.Len(t, got.Layers[0].States, 2)
	assert.Equal(t, "concurrency quota", got.Layers[0].States[0].Kind+" "+got.Layers[0].States[1].Kind)
	assert.Subset(t, got.Layers[0].Settings, []inspect.Setting{{Name: "All[0].Limit", Value: "1"}, {Name: "All[1].Cost", Value: "a function"}})
	assert.Equal(t, time.Hour+time.Minute+time.Second, got.Bounds.Time)
}

func TestAZeroLimiterCanBeInspected(t *testing.T) {
	for _, l := range []inspect.Inspector{new(limiter.Rate), new(limiter.Concurrency), new(limiter.Adaptive)} {
		assert.Len(t, slices.Collect(l.Inspect().States), 1)
	}
}
