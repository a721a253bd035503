package pipeline_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
)

func TestContextsPrintBrieflyAndWithoutARace(t *testing.T) {
	limit := pipeline.StrategyFunc[int](func(ctx pipeline.Context, next pipeline.Next[int]) outcome.Outcome[int] {
		ctx, cancel := ctx.WithTimeout(time.Hour, nil)
		defer cancel()
		return next.Call(ctx)
	})
	describe := func(ctx context.Context) (int, error) {
		var wg sync.WaitGroup
		wg.Go(func() { ctx.Done() })
		text := fmt.Sprintf("%v %+v", ctx, pipeline.From(ctx))
		wg.Wait()
		assert.Regexp(t, `^context\.[^{}]*$`, text)
		assert.Less(t, len(text), 500)
		return 0, nil
	}
	for _, opts := range []pipeline.Options{{}, {Clock: clockwork.NewFakeClock()}} {
		for _, layers := range [][]pipeline.Strategy[int]{nil, {limit}, {limit, twice[int](), limit}} {
			p := build(t, opts, layers...)
			succeed(t, p, describe)
			succeed(t, p, func(ctx context.Context) (int, error) {
				return pipeline.Outlive(ctx, func(ctx context.Context, release context.CancelFunc) (int, error) {
					defer release()
					return describe(ctx)
				})
			})
		}
	}
}

func TestAsContextHasTheAttemptOfItsOwnLayer(t *testing.T) {
	var seen []int
	second := derive[int](func(ctx pipeline.Context) pipeline.Context {
		ctx = ctx.WithAttempt(2)
		return ctx.WithContext(context.WithValue(ctx, valueKey{}, 1))
	})
	first := derive[int](func(ctx pipeline.Context) pipeline.Context { return ctx.WithAttempt(0) })
	note := tap[int](func(ctx pipeline.Context) { seen = append(seen, pipeline.Attempt(ctx.AsContext())) })
	succeed(t, plain(t, note, second, note, first, note), one)
	assert.Equal(t, []int{0, 2, 0}, seen)
}
