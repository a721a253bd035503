package pipeline_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
)

func TestEveryLayerKnowsTheErrorThatAResultStandsFor(t *testing.T) {
	own, added := errors.New("own"), errors.New("added")
	when := func(want int, err error) func(pipeline.Context, int) error {
		return func(_ pipeline.Context, v int) error { return map[int]error{want: err}[v] }
	}
	var seen error
	untyped := pipeline.StrategyFunc[any](func(ctx pipeline.Context, next pipeline.Next[any]) outcome.Outcome[any] {
		out := next.Call(ctx)
		seen = pipeline.ErrorOf(ctx, out)
		return out
	})
	nested := pipeline.Must(pipeline.New[any](pipeline.Options{}, untyped)).AsStrategy()
	p := pipeline.Must(pipeline.New(pipeline.Options{}, pipeline.Adapt[int](nested)))
	p = p.WithResultError(when(1, own)).WithResultError(when(1, added)).WithResultError(when(2, added))
	for result, want := range []error{nil, own, added} {
		v, err := p.Execute(t.Context(), func(context.Context) (int, error) { return result, nil })
		require.NoError(t, err)
		assert.Equal(t, result, v)
		assert.Equal(t, want, seen)
	}
}

func TestAfterTimeoutFollowsOnlyTheTimeoutsThatAreRunning(t *testing.T) {
	for _, clk := range []clock.Clock{nil, struct{ clock.Clock }{clockwork.NewRealClock()}} {
		for _, outerEndsFirst := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				p := pipeline.Must(pipeline.New[int](pipeline.Options{Clock: clk}))
				expiry, fired := errors.New("outer"), make(chan error, 1)
				_, err := p.Execute(t.Context(), func(ctx context.Context) (int, error) {
					outer, cancelOuter := pipeline.From(ctx).WithTimeout(time.Minute, expiry)
					defer cancelOuter()
					inner, cancelInner := outer.WithTimeout(time.Second, nil)
					cancelInner()
					defer pipeline.AfterTimeout(inner, func(cause error) { fired <- cause })()
					time.Sleep(time.Minute - 1)
					assert.Empty(t, fired)
					if outerEndsFirst {
						cancelOuter()
					}
					time.Sleep(time.Second)
					return 0, nil
				})
				require.NoError(t, err)
				synctest.Wait()
				close(fired)
				assert.Equal(t, map[bool]error{false: expiry}[outerEndsFirst], <-fired)
			})
		}
	}
}
