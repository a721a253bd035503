package recipes

import (
	"context"
	"iter"
	"time"

	"github.com/holdfast/holdfast/batch"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/timeout"
)

const importWorkers = 16

func newImport() *pipeline.Pipeline[any] {
	quota := limiter.NewRate(limiter.RateOptions{Limit: 100, Period: time.Second, MaxQueue: importWorkers})
	return pipeline.Must(pipeline.New(pipeline.Options{Name: "import"},
		limiter.New(limiter.Options[any]{Limiter: quota}),
		timeout.New(timeout.Options[any]{Timeout: 10 * time.Second}),
	))
}

func runBatch(ctx context.Context, ids iter.Seq[int], send func(context.Context, int) error) ([]batch.Failure[int], error) {
	return batch.Run(ctx, ids, send, batch.Options{Workers: importWorkers, Pipeline: newImport()})
}
