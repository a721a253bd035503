package cache_test

import (
	"context"
	"testing"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/cache"
)

func TestWriteBypassesTheCacheAndAReadInsideItDoesNot(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		p := cached(options())
		nested := pipeline.Must(pipeline.New(pipeline.Options{}, p.AsStrategy()))
		ask(t.Context(), p, dep.gives(1)).is(t, 1, cache.SourceMiss)
		for _, through := range []*pipeline.Pipeline[int]{p, nested} {
			ask(pipeline.WithWrite(t.Context()), through, func(ctx context.Context) (int, error) {
				ask(ctx, through, dep.gives(2)).is(t, 1, cache.SourceHit)
				ask(pipeline.WithWrite(ctx), through, dep.gives(3)).is(t, 3, "")
				return 4, nil
			}).is(t, 4, "")
		}
	})
}
