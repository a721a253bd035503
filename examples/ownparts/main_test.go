package main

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
	"github.com/holdfast/holdfast/strategy/balancer"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/strategy/limiter"
)

func Example() {
	main()
	// Output:
	// near is down
	// far <nil>
	// far <nil>
}

func failing(err error) func(context.Context) (string, error) {
	return func(context.Context) (string, error) { return "", err }
}

func TestAnOwnBreakerWorksInAPoolAsTheBuiltInOneDoes(t *testing.T) {
	circuits := breaker.NewCircuits(breaker.CircuitsOptions{Key: balancer.Chosen, MaxKeys: 2})
	for name, part := range map[string]pipeline.Strategy[string]{
		"own":      &fuse[string]{coolOff: time.Minute},
		"built in": breaker.New(breaker.Options[string]{ConsecutiveFailures: 1, BreakDuration: time.Minute, MaxWait: time.Hour, Circuits: circuits}),
	} {
		synctest.Test(t, func(t *testing.T) {
			p, start := inPool(part), time.Now()
			timed := func() []any {
				endpoint, err := p.Execute(t.Context(), chosen)
				require.NoError(t, err, name)
				return []any{endpoint, time.Since(start)}
			}
			_, _ = p.Execute(t.Context(), failing(errors.New("down")))
			assert.Equal(t, []any{"far", time.Duration(0)}, timed(), "%s moves on rather than wait", name)
			_, _ = p.Execute(t.Context(), failing(errors.New("down")))
			assert.Equal(t, []any{"near", time.Minute}, timed(), "%s waits once every endpoint has refused", name)
			assert.Equal(t, "breaker", p.Describe()[1].Kind)
		})
	}
}

func TestAnOwnLimiterWorksInAPoolAsTheBuiltInOneDoes(t *testing.T) {
	for name, l := range map[string]limiter.Limiter{
		"own":      &window{size: 1, taken: map[string]int{}},
		"built in": limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1, Key: balancer.Chosen, MaxKeys: 2}),
	} {
		p := inPool(limiter.New(limiter.Options[string]{Limiter: l}))
		var seen []string
		var nested func(context.Context) (string, error)
		nested = func(ctx context.Context) (string, error) {
			seen = append(seen, balancer.Chosen(ctx))
			return p.Execute(t.Context(), nested)
		}
		_, err := p.Execute(t.Context(), nested)
		require.ErrorIs(t, err, limiter.ErrAtCapacity, name)
		assert.Equal(t, []string{"near", "far"}, seen, name)
	}
}

func TestAnOwnLimiterSeesAnOverload(t *testing.T) {
	w := &window{size: 2, taken: map[string]int{}}
	p := inPool(limiter.New(limiter.Options[string]{Limiter: w}))
	_, _ = p.Execute(t.Context(), failing(errors.New("down")))
	assert.Zero(t, w.taken["near"])
	_, _ = p.Execute(t.Context(), failing(outcome.Mark(errors.New("busy"), outcome.KindOverloaded)))
	assert.Equal(t, 1, w.taken["near"])
}
