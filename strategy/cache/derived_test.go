package cache_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/cache"
)

func daily() *pipeline.Pipeline[int] {
	return cached(cache.Options[int]{Key: keyOf, TTL: 24 * time.Hour})
}

// tenTimes returns an operation that makes its value from that of p.
func tenTimes(p *pipeline.Pipeline[int], op operation) operation {
	return func(ctx context.Context) (int, error) {
		n, err := p.Execute(ctx, op)
		return 10 * n, err
	}
}

func TestValueMadeFromAStaleOneIsFreshOnlyUntilThatMayBeReplaced(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		inner, outer := cached(options()), daily()
		expire(t, inner)
		ask(t.Context(), outer, tenTimes(inner, dep.fails(errDown))).is(t, 10, cache.SourceMiss)
		ask(t.Context(), outer, tenTimes(inner, dep.fails(errDown))).is(t, 10, cache.SourceHit)

		time.Sleep(time.Second)
		ask(t.Context(), outer, tenTimes(inner, dep.gives(2))).is(t, 20, cache.SourceMiss)
		time.Sleep(time.Hour)
		ask(t.Context(), outer, dep.gives(0)).is(t, 20, cache.SourceHit)
	})
}

func TestValueMadeFromAStaleOneHidesFailuresForItsTTL(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		inner, outer := cached(options()), daily()
		expire(t, inner)
		ask(t.Context(), outer, tenTimes(inner, dep.fails(errDown))).is(t, 10, cache.SourceMiss)
		time.Sleep(23 * time.Hour)
		ask(t.Context(), outer, dep.fails(errDown)).is(t, 10, cache.SourceStale)
		time.Sleep(time.Hour)
		assert.ErrorIs(t, ask(t.Context(), outer, dep.fails(errDown)).err, errDown)
	})
}

func TestStalenessPassesThroughCallsSharesAndHits(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		inner, middle := cached(options()), daily()
		byCall, byShare, byHit := daily(), daily(), daily()
		expire(t, inner)
		down := tenTimes(middle, tenTimes(inner, dep.after(time.Millisecond, 0, errDown)))
		called, shared := start(t.Context(), byCall, down), start(t.Context(), byShare, down)
		assert.Equal(t, []int{100, 100, 100}, []int{(<-called).value, (<-shared).value, ask(t.Context(), byHit, down).value})

		time.Sleep(time.Second)
		for _, p := range []*pipeline.Pipeline[int]{byCall, byShare, byHit} {
			ask(t.Context(), p, tenTimes(middle, tenTimes(inner, dep.gives(2)))).is(t, 200, cache.SourceMiss)
		}
	})
}
