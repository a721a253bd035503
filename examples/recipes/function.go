package recipes

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/strategy/standard"
)

func download(ctx context.Context, fetch func(context.Context) ([]byte, error)) ([]byte, error) {
	return retry.DoValue(ctx, fetch, retry.WithMaxRetries(5))
}

func newStorage() (*pipeline.Pipeline[[]byte], error) {
	opts := standard.Defaults[[]byte]()
	opts.AttemptTimeout = 2 * time.Second // a few times a slow but healthy call
	return pipeline.New(pipeline.Options{Name: "storage"}, standard.New(opts))
}

func load(ctx context.Context, storage *pipeline.Pipeline[[]byte], fetch func(context.Context) ([]byte, error)) ([]byte, error) {
	return storage.Execute(ctx, func(ctx context.Context) ([]byte, error) {
		data, err := fetch(ctx)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, retry.Permanent(err)
		}
		return data, err
	})
}

func checkOut(ctx context.Context, quote, pay func(context.Context) error) error {
	return retry.Do(ctx, func(ctx context.Context) error {
		if err := quote(ctx); err != nil {
			return err // This is retried.
		}
		pipeline.SetRepeatable(ctx, false)
		if err := ctx.Err(); err != nil { // Under a hedge, another attempt may have got here first.
			return err
		}
		return pay(ctx)
	})
}
