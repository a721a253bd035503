package recipes

import (
	"context"
	"sync"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/standard"
)

func newWorkers() *pipeline.Pipeline[any] {
	return pipeline.Must(pipeline.New(pipeline.Options{}, standard.New(standard.WorkerDefaults[any]())))
}

func runBatch(ctx context.Context, items []func(context.Context) error) []error {
	p, errs, slots := newWorkers(), make([]error, len(items)), make(chan struct{}, 8)
	var wg sync.WaitGroup
	for i, item := range items {
		slots <- struct{}{}
		wg.Go(func() { errs[i] = pipeline.Run(ctx, p, item); <-slots })
	}
	wg.Wait()
	return errs
}
