package pipeline_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/pipeline/pipelinetest"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/hedge"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/strategy/waiter"
	"github.com/holdfast/holdfast/telemetry"
)

func steer[T any](t *testing.T, p *pipeline.Pipeline[T], c inspect.Command) {
	t.Helper()
	require.NoError(t, snapshotOf(p).Apply(t.Context(), c))
}

func holdEvents(r *pipelinetest.Recorder) (list []string) {
	synctest.Wait()
	for _, e := range r.Events() {
		list = append(list, e.Name+": "+e.Reason)
	}
	return list
}

func TestAHoldExpiresAfterItsContextHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts, events := listen("p")
		p, began := build[int](t, opts), time.Now()
		ctx, cancel := context.WithCancel(t.Context())
		require.NoError(t, snapshotOf(p).Apply(ctx, inspect.Command{Action: inspect.RetriesOff, For: time.Minute, Note: "storm"}))
		cancel()
		started := events.Events()[0]
		assert.Equal(t, []any{"p", telemetry.Warning, time.Minute}, []any{started.Source.Pipeline, started.Severity, started.Delay})

		time.Sleep(time.Minute - 1)
		snapshotOf(p).Hold.Note = "only a copy"
		assert.Equal(t, &inspect.Hold{Action: inspect.RetriesOff, Since: began, Until: began.Add(time.Minute), Note: "storm"}, snapshotOf(p).Hold)
		time.Sleep(time.Nanosecond)
		assert.Equal(t, []string{
			"OnHoldStarted: retries off by hand for 1m0s: storm",
			"OnHoldEnded: retries off by hand for 1m0s, which has passed: storm",
		}, holdEvents(events))
		assert.Nil(t, snapshotOf(p).Hold)
	})
}

func TestANewHoldReplacesTheOldOneAndItsTimer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts, events := listen("p")
		p := build[int](t, opts)
		steer(t, p, inspect.Command{Action: inspect.RetriesOff, For: time.Minute})
		steer(t, p, inspect.Command{Action: inspect.RetriesOff})
		time.Sleep(time.Hour)
		held := snapshotOf(p)
		require.NotNil(t, held.Hold)
		for range 2 {
			require.NoError(t, held.Apply(t.Context(), inspect.Command{Action: inspect.RetriesOn, Note: "calm"}))
		}
		assert.Equal(t, []string{
			"OnHoldStarted: retries off by hand for 1m0s",
			"OnHoldStarted: retries off by hand until released",
			"OnHoldEnded: retries off by hand, and now released: calm",
		}, holdEvents(events))
	})
}

func TestAHoldExpiresOnThePipelinesClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clk := pipelinetest.NewClock()
		p := build[int](t, pipeline.Options{Clock: clk})
		steer(t, p, inspect.Command{Action: inspect.RetriesOff, For: time.Minute})
		time.Sleep(time.Hour)
		require.NotNil(t, snapshotOf(p).Hold)
		clk.Advance(time.Minute)
		synctest.Wait()
		assert.Nil(t, snapshotOf(p).Hold)
	})
}

func TestAListenersPanicAtExpiryIsContained(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts, events := listen("p")
		opts.Listeners = append(opts.Listeners, telemetry.ListenerFunc(func(_ context.Context, e telemetry.Event) {
			if e.Name != telemetry.OnHoldStarted {
				panic("listener")
			}
		}))
		p := build[int](t, opts)
		steer(t, p, inspect.Command{Action: inspect.RetriesOff, For: time.Second})
		time.Sleep(time.Minute)
		assert.Nil(t, snapshotOf(p).Hold)
		assert.Equal(t, []string{telemetry.OnHoldStarted, telemetry.OnHoldEnded, telemetry.OnPanic}, names(events))
	})
}

func TestAHoldIsReportedEvenIfAHookPanics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts, events := listen("p")
		inStrategy(t.Context(), t, opts, func(ctx pipeline.Context) {
			assert.PanicsWithValue(t, "hook", func() {
				new(pipeline.Override).Set(ctx, inspect.Command{Action: inspect.Drain, Key: "a", For: time.Second}, func() { panic("hook") })
			})
		})
		time.Sleep(time.Minute)
		for _, name := range []string{telemetry.OnHoldStarted, telemetry.OnHoldEnded, telemetry.OnPanic} {
			assert.Len(t, events.Named(name), 1, name)
		}
	})
}

func TestRetriesOffReachesEveryRetryOfThePipelineAndNoOther(t *testing.T) {
	type layers = []pipeline.Strategy[int]
	thrice := retry.New(retry.Options[int]{MaxRetryAttempts: 2})
	untyped := retry.New(retry.Options[any]{MaxRetryAttempts: 2})
	poller := waiter.New(waiter.Options[int]{
		MaxAttempts: 3, MinDelay: time.Second, MaxDelay: time.Second,
		Acceptors: []waiter.Acceptor[int]{{State: waiter.Success, Matcher: func(predicate.Arguments[int]) bool { return false }}},
	})
	type operation = func(context.Context) (int, error)
	inDo := func(ctx context.Context, op operation) (int, error) { return pipeline.DoWith(ctx, untyped, op) }
	for name, c := range map[string]struct {
		layers layers
		around func(context.Context, operation) (int, error)
		held   int
	}{
		"retry":                          {layers: layers{thrice}, held: 1},
		"hedge":                          {layers: layers{hedge.New(hedge.Options[int]{MaxHedgedAttempts: 2, Delay: time.Second})}, held: 1},
		"nested":                         {layers: layers{plain(t, plain(t, thrice).AsStrategy()).AsStrategy()}, held: 1},
		"nested with listeners":          {layers: layers{build(t, quiet(), build(t, quiet(), thrice).AsStrategy()).AsStrategy()}, held: 1},
		"named":                          {layers: layers{pipeline.Named("inner", plain(t, thrice).AsStrategy())}, held: 1},
		"adapted":                        {layers: layers{pipeline.Adapt[int](untyped)}, held: 1},
		"adapted pipeline":               {layers: layers{pipeline.Adapt[int](plain(t, untyped).AsStrategy())}, held: 1},
		"DoWith":                         {layers: layers{timeLimit[int](time.Hour)}, around: inDo, held: 1},
		"DoWith under a nested pipeline": {layers: layers{build[int](t, quiet()).AsStrategy()}, around: inDo, held: 1},
		"retry.Do": {held: 1, around: func(ctx context.Context, op operation) (int, error) {
			return retry.DoValue(ctx, op, retry.WithMaxRetries(2))
		}},
		"a waiter's polls":    {layers: layers{poller}, held: 3},
		"a separate pipeline": {around: plain(t, thrice).Execute, held: 3},
	} {
		synctest.Test(t, func(t *testing.T) {
			p := plain(t, c.layers...)
			copied := p.WithDiscard(func(int) {})
			calls := func(p *pipeline.Pipeline[int]) int {
				var n atomic.Int64
				op := func(context.Context) (int, error) { n.Add(1); return 0, errBoom }
				_, err := p.Execute(t.Context(), func(ctx context.Context) (int, error) {
					if c.around != nil {
						return c.around(ctx, op)
					}
					return op(ctx)
				})
				require.ErrorIs(t, err, errBoom, name)
				return int(n.Load())
			}
			steer(t, p, inspect.Command{Action: inspect.RetriesOff})
			assert.Equal(t, []int{c.held, c.held}, []int{calls(p), calls(copied)}, name)
			if c.around == nil { // Otherwise the retry is in the operation, which belongs to the outer pipeline.
				assert.Equal(t, c.held, calls(plain(t, p.AsStrategy())), name)
			}
			steer(t, copied, inspect.Command{Action: inspect.RetriesOn})
			assert.Equal(t, 3, calls(p), name)
		})
	}
}

func TestAnInnerPipelinesHoldLeavesOuterRetriesOn(t *testing.T) {
	for _, opts := range []pipeline.Options{{}, quiet()} {
		inner := build(t, opts, retry.New(retry.Options[int]{MaxRetryAttempts: 9}))
		steer(t, inner, inspect.Command{Action: inspect.RetriesOff})
		calls := 0
		_, _ = plain(t, retry.New(retry.Options[int]{MaxRetryAttempts: 1}), inner.AsStrategy()).Execute(t.Context(),
			func(context.Context) (int, error) { calls++; return 0, errBoom })
		assert.Equal(t, 2, calls)
	}
}

func TestRetriesOffStopsAnExecutionThatHasBegun(t *testing.T) {
	shared := pipeline.Options{RetryOverride: new(pipeline.Override)}
	calls := 0
	_, err := build(t, shared, retry.New(retry.Options[int]{MaxRetryAttempts: 9})).Execute(t.Context(), func(context.Context) (int, error) {
		if calls++; calls == 2 {
			steer(t, build[string](t, shared), inspect.Command{Action: inspect.RetriesOff})
		}
		return 0, errBoom
	})
	require.ErrorIs(t, err, errBoom)
	assert.Equal(t, 2, calls)
}
