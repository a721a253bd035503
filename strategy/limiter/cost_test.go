package limiter_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter"
)

// roomyLimiters admit every call.
func roomyLimiters() map[string]limiter.Limiter {
	key := func(context.Context) string { return "a" }
	keyedAdaptive := limiter.AdaptiveDefaults()
	keyedAdaptive.Key = key
	return map[string]limiter.Limiter{
		"keyed adaptive":    limiter.NewAdaptive(keyedAdaptive),
		"concurrency":       limiter.NewConcurrency(limiter.ConcurrencyDefaults()),
		"keyed concurrency": limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1, Key: key, MaxKeys: 1}),
		"tenants":           limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1, MaxQueue: 1, Tenant: key}),
		"adaptive":          limiter.NewAdaptive(limiter.AdaptiveDefaults()),
		"rate":              limiter.NewRate(limiter.RateOptions{Limit: 1e9, Period: time.Second}),
		"keyed rate":        limiter.NewRate(limiter.RateOptions{Limit: 1e9, Period: time.Second, Key: key, MaxKeys: 1}),
	}
}

// routedStream returns a context like the one that a server gives to its pipeline.
func routedStream(ctx context.Context) context.Context {
	return &limiter.Stream{Context: pipeline.WithRoute(ctx, "GET /users/{id}")}
}

func TestSuccessAddsNoAllocation(t *testing.T) {
	for name, l := range roomyLimiters() {
		ctx, p := routedStream(t.Context()), limitedBy(l)
		require.NoError(t, tryCall(ctx, p))
		most := 1.0
		if name == "keyed rate" {
			most += 2 // for its charge, and the context that carries it
		}
		assert.LessOrEqual(t, testing.AllocsPerRun(100, func() { _ = tryCall(ctx, p) }), most, name)
	}
}

func TestRefusalAddsNoAllocation(t *testing.T) {
	adaptive := limiter.AdaptiveDefaults()
	adaptive.MaxLimit, adaptive.MaxQueue = 1, 0
	for _, l := range []limiter.Limiter{limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1}), limiter.NewAdaptive(adaptive)} {
		ctx, p := t.Context(), limitedBy(l)
		_, err := l.Acquire(pipeline.From(ctx))
		require.NoError(t, err)
		require.ErrorIs(t, tryCall(ctx, p), limiter.ErrAtCapacity)
		assert.LessOrEqual(t, testing.AllocsPerRun(100, func() { _ = tryCall(ctx, p) }), 1.0, l)
	}
}

func TestConcurrencyReadsNoClockOnSuccess(t *testing.T) {
	unusable := struct{ clock.Clock }{}
	p := limitedOn(pipeline.Options{Clock: unusable}, limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1, MaxQueue: 1, MaxWait: time.Second}))
	assert.NotPanics(t, func() { assert.NoError(t, tryCall(t.Context(), p)) })
}

func BenchmarkSuccess(b *testing.B) {
	for name, l := range roomyLimiters() {
		b.Run(name, func(b *testing.B) {
			ctx, p := routedStream(b.Context()), limitedBy(l)
			for b.Loop() {
				_ = tryCall(ctx, p)
			}
		})
	}
	b.Run("bare Allow of package rate", func(b *testing.B) {
		l := rate.NewLimiter(1e9, 1e9)
		for b.Loop() {
			l.Allow()
		}
	})
}
