package recipes

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/cache"
	"github.com/holdfast/holdfast/strategy/standard"
)

var product = pipeline.NewKey[string]("product")

var prices = pipeline.Must(pipeline.New(pipeline.Options{}, cache.New(cache.Options[int]{
	Key: func(ctx context.Context) string { id, _ := product.Get(ctx); return id },
	TTL: time.Minute, MaxStale: time.Hour, SoftTimeout: time.Second,
}), standard.New(standard.Defaults[int]())))

func price(ctx context.Context, id string, fetch func(context.Context) (int, error)) (int, error) {
	return prices.Execute(product.With(ctx, id), fetch)
}
