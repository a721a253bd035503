package pipeline_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
)

func TestTheAccountHasWhatWasTold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inStrategy(pipeline.WithOperationKey(t.Context(), "GetUser"), t, pipeline.Options{}, func(ctx pipeline.Context) {
			assert.Equal(t, pipeline.Account{Route: "GetUser", Hint: -1}, ctx.Account())

			pipeline.LimitRepeats(ctx.WithChoice(&pipeline.Choice{Endpoint: "eu"}), pipeline.RepeatSameEndpoint, "it has a key")
			pipeline.LimitRepeats(ctx, pipeline.RepeatNextPoll, "not now")
			lift := pipeline.LimitRepeats(ctx, pipeline.RepeatByCaller, "it is in flight")
			ctx.Postpone(time.Second)
			resume := ctx.Postpone(time.Minute)
			ctx.ReplaceHint(0)
			want := pipeline.Account{Route: "GetUser", Repeat: pipeline.RepeatByCaller, Reason: "it is in flight", Endpoint: "eu", Pause: time.Minute}
			assert.Equal(t, want, ctx.Account())

			lift()
			lift()
			resume()
			want.Repeat, want.Reason, want.Pause = pipeline.RepeatNextPoll, "not now", time.Second
			assert.Equal(t, want, ctx.Account())

			ctx.NextPoll()
			want.Repeat, want.Reason, want.Polls = pipeline.RepeatSameEndpoint, "", 1
			assert.Equal(t, want, ctx.Account())
			assert.True(t, ctx.MayRetry())
		})
	})
}

func TestOnlyALimitThatGuardsAWriteReachesTheExecutionAround(t *testing.T) {
	for limit, reaches := range map[pipeline.Repeat]bool{
		pipeline.RepeatSameEndpoint: true, pipeline.RepeatNextPoll: false, pipeline.RepeatByCaller: false, pipeline.RepeatNever: true,
	} {
		inStrategy(t.Context(), t, pipeline.Options{}, func(outer pipeline.Context) {
			inStrategy(outer, t, pipeline.Options{}, func(inner pipeline.Context) {
				lift := pipeline.LimitRepeats(inner.WithChoice(&pipeline.Choice{Endpoint: "eu"}), limit, "why")
				assert.Equal(t, !reaches, outer.Repeatable(), "limit %d", limit)
				lift()
				assert.True(t, outer.Repeatable())
			})
		})
	}
}

func TestTryTellsARefusalFromTheOperationsOwnRejection(t *testing.T) {
	var refused bool
	try := pipeline.StrategyFunc[int](func(ctx pipeline.Context, next pipeline.Next[int]) (out outcome.Outcome[int]) {
		out, refused = next.Try(ctx)
		return out
	})
	reject := func(context.Context) (int, error) { return 0, outcome.ErrRejected }
	_, _ = plain(t, try, answer(0, outcome.ErrRejected)).Execute(t.Context(), reject)
	assert.True(t, refused)
	_, _ = plain(t, try, pipeline.Adapt[int](build[any](t, quiet()).AsStrategy())).Execute(t.Context(), reject)
	assert.False(t, refused)
}

func TestADetachedContextHasTheAttemptsValuesAndTheParentsLife(t *testing.T) {
	parent, cancel := context.WithCancelCause(t.Context())
	var detached context.Context
	inStrategy(pipeline.WithOperationKey(parent, "get"), t, quiet(), func(ctx pipeline.Context) {
		ctx, stop := ctx.WithChoice(&pipeline.Choice{Endpoint: "eu"}).WithTimeout(time.Hour, nil)
		defer stop()
		detached = pipeline.Detach(context.WithValue(ctx, valueKey{}, "v"), parent)
	})
	require.NoError(t, detached.Err())
	assert.Equal(t, []any{"v", "eu", ""}, []any{detached.Value(valueKey{}), pipeline.ChoiceOf(detached).Endpoint, pipeline.OperationKey(detached)})
	assert.False(t, pipeline.From(detached).Listening())
	inStrategy(detached, t, pipeline.Options{}, func(ctx pipeline.Context) { assert.Nil(t, pipeline.ChoiceOf(ctx)) })
	cancel(errStop)
	assert.Same(t, errStop, context.Cause(detached))
}

func TestALeaseTellsWhenItsResultBeganAndHowItEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		endings := make(chan pipeline.Ending, 2)
		watch := func(e pipeline.Ending) { endings <- e }
		lease, began, returned := &pipeline.Lease{NoPermits: true}, time.Now(), false
		lease.OnEnd(watch)
		lease.Keep(func() { returned = true })
		assert.True(t, returned)
		lease.Begin(began)
		lease.Begin(began.Add(time.Hour))
		lease.End(errStop)
		lease.Release()
		lease.OnEnd(watch)
		assert.Equal(t, []pipeline.Ending{{Began: began, Err: errStop}, {Began: began, Err: errStop}}, []pipeline.Ending{<-endings, <-endings})

		ctx, cancel := context.WithCancel(t.Context())
		(&pipeline.Lease{Context: ctx}).OnEnd(watch)
		cancel()
		assert.Equal(t, pipeline.Ending{Err: context.Canceled}, <-endings)
	})
}

func TestADynamicRunsThePipelineInForce(t *testing.T) {
	current := plain(t, pipeline.Named("one", answer(1, nil)))
	var seen any
	d := pipeline.Dynamic[int]{
		Current: func() *pipeline.Pipeline[int] { return current },
		Values:  func(ctx context.Context) context.Context { return context.WithValue(ctx, valueKey{}, "v") },
	}
	sole, among := plain[int](t, d), plain(t, tap[int](func(pipeline.Context) {}), d)
	assert.Equal(t, 1, succeed(t, sole, counter()))
	current = plain(t, pipeline.Named("two", tap[int](func(ctx pipeline.Context) { seen = ctx.Value(valueKey{}) })), answer(2, nil))
	for _, p := range []*pipeline.Pipeline[int]{sole, among} {
		seen = nil
		assert.Equal(t, 2, succeed(t, p, counter()))
		assert.Equal(t, "v", seen)
	}
	assert.Equal(t, "two", sole.Snapshot().Pipelines[0].Layers[0].Name)

	_, err := pipeline.New[int](pipeline.Options{}, pipeline.Dynamic[int]{})
	assert.ErrorContains(t, err, "Current gives no pipeline")
}
