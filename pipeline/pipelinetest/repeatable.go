package pipelinetest

import (
	"context"
	"errors"
	"testing/synctest"

	"github.com/holdfast/holdfast/pipeline"
)

// unrepeatableRunsOnce allows calls that start together with the first, before it is marked unrepeatable.
func unrepeatableRunsOnce(c checker) error {
	for _, w := range workloads() {
		err := c.run(func(r *rig) error {
			e := r.start(&execution{script: func(ctx context.Context, n int) error {
				pipeline.SetRepeatable(ctx, false)
				return after(windDown, w.script)(ctx, n)
			}})
			e.awaitOperation()
			synctest.Wait()
			together := e.seen().runs
			if err := e.finish(); err != nil {
				return err
			}
			if together > 0 && e.seen().runs > together {
				return errors.New("the strategy called an operation again that is marked unrepeatable: check ctx.MayRetry or ctx.Repeatable before each further call")
			}
			return nil
		})
		if err != nil {
			return during("when the operation "+w.name, err)
		}
	}
	return nil
}
