package limiter_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/pipeline/pipelinetest"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/telemetry"
)

// watchedBy returns a pipeline that records its events. In a dry run, OnRejected fails the test.
func watchedBy(t *testing.T, l limiter.Limiter, dryRun bool) (*pipeline.Pipeline[int], *pipelinetest.Recorder) {
	events := new(pipelinetest.Recorder)
	opts := limiter.Options[int]{Limiter: l, DryRun: dryRun, OnRejected: func(limiter.Rejected) { assert.False(t, dryRun, "OnRejected ran") }}
	return pipeline.Must(pipeline.New(pipeline.Options{Listeners: []telemetry.Listener{events}}, limiter.New(opts))), events
}

func TestADryRunReportsAndLeavesNothingBehind(t *testing.T) {
	slots := func(limit, queue int) limiter.Limiter {
		return limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: limit, MaxQueue: queue, Key: tenantOf, MaxKeys: 1})
	}
	rate := func(limit, queue int) limiter.Limiter {
		return limiter.NewRate(limiter.RateOptions{Limit: limit, Period: time.Minute, MaxQueue: queue, Key: tenantOf, MaxKeys: 1})
	}
	adaptive := func(queue int) limiter.Limiter {
		return limiter.NewAdaptive(limiter.AdaptiveOptions{MinLimit: 1, MaxLimit: 1, MaxQueue: queue, Key: tenantOf, MaxKeys: 1})
	}
	for name, c := range map[string]struct {
		limiter limiter.Limiter
		reason  string
	}{
		"concurrency":              {slots(1, 0), "queue_full"},
		"concurrency with a queue": {slots(1, 1), "would_wait"},
		"rate":                     {rate(1, 0), "rate_limited"},
		"rate with a queue":        {rate(1, 1), "would_wait"},
		"adaptive":                 {adaptive(0), "queue_full"},
		"adaptive with a queue":    {adaptive(1), "would_wait"},
		"all, short of slots":      {limiter.All(rate(2, 1), slots(1, 1)), "would_wait"},
		"all, short of tokens":     {limiter.All(rate(1, 1), slots(2, 1)), "would_wait"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p, events := watchedBy(t, c.limiter, true)
				ctx, began := tenantKey.With(t.Context(), "a"), time.Now()
				first := hold(ctx, p)
				before := statesIn(p)
				for range 5 {
					require.NoError(t, tryCall(ctx, p))
				}
				assert.Zero(t, time.Since(began))
				for i, s := range statesIn(p) {
					assert.Contains(t, []any{before[0].Readings, before[len(before)-1].Readings}, s.Readings, i)
				}
				reported := events.Named(limiter.OnLimiterWouldReject)
				require.Len(t, reported, 5)
				for _, e := range reported {
					assert.Equal(t, []any{"a", telemetry.Warning, c.reason}, []any{e.Key, e.Severity, attrsOf(e)[telemetry.AttrLimiterReason]})
					assert.Contains(t, e.Reason, "Limit is")
				}
				assert.Empty(t, events.Named(limiter.OnRateLimiterRejected))

				require.NoError(t, first.finish())
				time.Sleep(time.Minute)
				require.NoError(t, tryCall(tenantKey.With(t.Context(), "b"), p))
				assert.Len(t, events.Named(limiter.OnLimiterWouldReject), 5)
				for _, s := range statesIn(p) {
					assert.Equal(t, "b", s.Key, "nothing keeps the first key in use")
				}
			})
		})
	}
}

func TestADryRunIgnoresAPauseAndACostAboveTheBurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cost := 1
		rate := limiter.NewRate(limiter.RateOptions{Limit: 5, Period: time.Second, MaxQueue: 5, Cost: func(context.Context) int { return cost }})
		began := time.Now()
		rate.Pause(t.Context(), time.Minute)
		for _, l := range []limiter.Limiter{rate, limiter.All(rate)} {
			p, events := watchedBy(t, l, true)
			for _, cost = range []int{1, 6, -1} {
				require.NoError(t, tryCall(t.Context(), p))
			}
			assert.Len(t, events.Named(limiter.OnLimiterWouldReject), 3)
			s := statesIn(p)[0]
			assert.Equal(t, []any{"paused", inspect.Degraded}, []any{s.Status, s.Health}, "no call is turned away")
		}
		assert.Zero(t, time.Since(began))
	})
}

type askedLimiter func(pipeline.Context) error

func (f askedLimiter) Acquire(ctx pipeline.Context) (limiter.Permit, error) {
	return limiter.Permit{}, f(ctx)
}

func TestACustomLimiterCanTellADryRunAndItsOperationCannot(t *testing.T) {
	for _, refusal := range []error{limiter.ErrWouldWait, errors.New("the store is down")} {
		custom := askedLimiter(func(ctx pipeline.Context) error {
			if limiter.IsDryRun(ctx) {
				return refusal
			}
			return nil
		})
		require.NoError(t, tryCall(t.Context(), limitedBy(custom)))
		p, events := watchedBy(t, custom, true)
		_, err := p.Execute(t.Context(), func(ctx context.Context) (int, error) {
			assert.False(t, limiter.IsDryRun(ctx))
			return 1, nil
		})
		require.NoError(t, err)
		require.Len(t, events.Named(limiter.OnLimiterWouldReject), 1)
		assert.Equal(t, refusal, events.Named(limiter.OnLimiterWouldReject)[0].Err)
	}
}

func TestADryRunStartsNothingOnceItsContextIsDone(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	p, events := watchedBy(t, askedLimiter(func(ctx pipeline.Context) error {
		cancel()
		return outcome.Canceled(ctx, nil)
	}), true)
	require.ErrorIs(t, tryCall(ctx, p), context.Canceled)
	assert.Empty(t, events.Named(limiter.OnLimiterWouldReject))
}

// A refusal for want of time matches the context's error too, and must not pass for the cancellation.
func TestADryRunRefusesNothingWhenTheDeadlinePassesInTheLimiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var keyTakes time.Duration
		rate := limiter.NewRate(limiter.RateOptions{Limit: 1, Period: time.Minute, MaxQueue: 1, MaxKeys: 1, Key: func(context.Context) string {
			time.Sleep(keyTakes)
			return "a"
		}})
		p, events := watchedBy(t, rate, true)
		require.NoError(t, tryCall(t.Context(), p))

		keyTakes = 2 * time.Second
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		err := tryCall(ctx, p)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.NotErrorIs(t, err, limiter.ErrRateLimited)
		assert.Empty(t, events.Named(limiter.OnLimiterWouldReject))
	})
}
