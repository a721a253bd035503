package pipeline_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/pipeline/pipelinetest"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/balancer"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/strategy/cache"
	"github.com/holdfast/holdfast/strategy/fallback"
	"github.com/holdfast/holdfast/strategy/hedge"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/strategy/standard"
	"github.com/holdfast/holdfast/strategy/timeout"
	"github.com/holdfast/holdfast/strategy/waiter"
	"github.com/holdfast/holdfast/telemetry"
)

var errUnwell = errors.New("unwell")

func untyped(strategies ...pipeline.Strategy[any]) *pipeline.Pipeline[any] {
	return pipeline.Must(pipeline.New(pipeline.Options{}, strategies...))
}

// drainAfter returns a context that drains once d has passed.
func drainAfter(t *testing.T, d time.Duration) context.Context {
	ctx, drain := pipeline.WithDrain(t.Context())
	time.AfterFunc(d, drain)
	return ctx
}

func repeaters() map[string]pipeline.Strategy[any] {
	stack := standard.Defaults[any]()
	stack.Retry.Delay, stack.Retry.UseJitter = 5*time.Second, false
	pooled := stack
	pooled.Pool = balancer.NewPool(balancer.PoolOptions{Endpoints: []balancer.Endpoint{{Name: "a"}, {Name: "b"}}})
	slowly := retry.Options[any]{MaxRetryAttempts: 3, Delay: time.Minute}
	polls := waiter.Options[any]{MinDelay: time.Minute, MaxDelay: time.Minute, MaxWait: time.Hour, Acceptors: []waiter.Acceptor[any]{
		{State: waiter.Success, Matcher: predicate.Results(func(any) bool { return true })},
	}}
	return map[string]pipeline.Strategy[any]{
		"retry": retry.New(slowly), "waiter": waiter.New(polls), "standard": standard.New(stack), "pool": standard.New(pooled),
		"waiter around retry": untyped(waiter.New(polls), retry.New(slowly)).AsStrategy(),
		"hedge around retry":  untyped(hedge.New(hedge.Options[any]{MaxHedgedAttempts: 1, Delay: time.Minute}), retry.New(slowly)).AsStrategy(),
		"cache around retry": untyped(
			cache.New(cache.Options[any]{Key: func(context.Context) string { return "k" }, TTL: time.Minute}), retry.New(slowly)).AsStrategy(),
		"fallback around retry": untyped(fallback.New(fallback.Options[any]{
			Action: func(predicate.Arguments[any]) (any, error) { return "default", nil },
		}), retry.New(slowly)).AsStrategy(),
	}
}

func TestDrainEndsTheRepeatsAndKeepsTheLastFailure(t *testing.T) {
	for moment, callTakes := range map[string]time.Duration{"in a backoff": 0, "in a call": 2 * time.Second} {
		for name := range repeaters() {
			t.Run(name+" "+moment, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					calls, began := 0, time.Now()
					_, err := untyped(repeaters()[name]).Execute(drainAfter(t, time.Second), func(ctx context.Context) (any, error) {
						calls++
						assert.NoError(t, pipeline.From(ctx).Sleep(callTakes))
						return nil, errUnwell
					})
					require.ErrorIs(t, err, outcome.ErrDrained)
					require.ErrorIs(t, err, errUnwell)
					require.NotErrorIs(t, err, context.Canceled)
					require.EqualError(t, err, "draining, so no new attempt starts (last failure: unwell)")
					assert.Equal(t, outcome.KindCanceled, outcome.KindOf(err))
					assert.Equal(t, 1, calls)
					assert.Equal(t, max(time.Second, callTakes), time.Since(began))
				})
			})
		}
	}
}

func TestDrainStopsAHedgeAndLetsItsFirstAttemptFinish(t *testing.T) {
	for _, failure := range []error{nil, errUnwell} {
		synctest.Test(t, func(t *testing.T) {
			var calls atomic.Int32
			p := untyped(hedge.New(hedge.Options[any]{MaxHedgedAttempts: 2, Delay: 2 * time.Second}))
			err := pipeline.Run(drainAfter(t, time.Second), p, func(ctx context.Context) error {
				calls.Add(1)
				time.Sleep(time.Minute)
				assert.NoError(t, ctx.Err())
				return failure
			})
			require.ErrorIs(t, err, failure)
			assert.Equal(t, failure != nil, errors.Is(err, outcome.ErrDrained))
			assert.EqualValues(t, 1, calls.Load())
		})
	}
}

func TestAnAttemptInFlightKeepsItsTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		p := untyped(retry.New(retry.Defaults[any]()), timeout.New(timeout.Options[any]{Timeout: time.Minute}))
		err := pipeline.Run(drainAfter(t, time.Second), p, func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() })
		require.ErrorIs(t, err, outcome.ErrDrained)
		require.ErrorAs(t, err, new(*outcome.TimeoutError))
		assert.Equal(t, time.Minute, time.Since(began))
	})
}

func TestAFailureThatWouldNotBeRetriedDoesNotBlameTheDrain(t *testing.T) {
	for name, op := range map[string]func(context.Context) error{
		"permanent": func(context.Context) error { return retry.Permanent(errUnwell) },
		"a write":   func(ctx context.Context) error { pipeline.SetRepeatable(ctx, false); return errUnwell },
	} {
		ctx, drain := pipeline.WithDrain(t.Context())
		err := retry.Do(ctx, func(ctx context.Context) error { drain(); return op(ctx) })
		require.EqualError(t, err, "unwell", name)
	}
}

func TestDrainEmptiesEveryQueue(t *testing.T) {
	limit := func(l limiter.Limiter) pipeline.Strategy[any] { return limiter.New(limiter.Options[any]{Limiter: l}) }
	one := func() limiter.Limiter {
		return limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1, MaxQueue: 9})
	}
	hourly := func() limiter.Limiter {
		return limiter.NewRate(limiter.RateOptions{Limit: 1, Period: time.Hour, MaxQueue: 9})
	}
	for name, build := range map[string]func() pipeline.Strategy[any]{
		"concurrency": func() pipeline.Strategy[any] { return limit(one()) },
		"under a retry": func() pipeline.Strategy[any] {
			return untyped(retry.New(retry.Defaults[any]()), limit(one())).AsStrategy()
		},
		"rate": func() pipeline.Strategy[any] { return limit(hourly()) },
		"all":  func() pipeline.Strategy[any] { return limit(limiter.All(one(), hourly())) },
		"adaptive": func() pipeline.Strategy[any] {
			o := limiter.AdaptiveDefaults()
			o.MinLimit, o.MaxLimit, o.MaxWait, o.OverloadWait = 1, 1, time.Hour, time.Hour
			return limit(limiter.NewAdaptive(o))
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p, ctx, began := untyped(build()), drainAfter(t, time.Second), time.Now()
				first := make(chan error)
				go func() {
					first <- pipeline.Run(ctx, p, func(context.Context) error { time.Sleep(time.Minute); return nil })
				}()
				synctest.Wait()
				err := pipeline.Run(ctx, p, func(context.Context) error { return errUnwell })
				require.ErrorIs(t, err, outcome.ErrDrained)
				assert.Equal(t, outcome.KindRejected, outcome.KindOf(err))
				assert.Equal(t, time.Second, time.Since(began))
				require.NoError(t, <-first)
			})
		})
	}
}

func TestDrainEndsTheWaitForACircuit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := untyped(breaker.New(breaker.Options[any]{ConsecutiveFailures: 1, BreakDuration: time.Minute, MaxWait: time.Hour}))
		ctx, began := drainAfter(t, time.Second), time.Now()
		require.ErrorIs(t, pipeline.Run(ctx, p, func(context.Context) error { return errUnwell }), errUnwell)
		err := pipeline.Run(ctx, p, func(context.Context) error { return nil })
		require.ErrorIs(t, err, outcome.ErrDrained)
		require.ErrorAs(t, err, new(*breaker.OpenError))
		assert.Equal(t, time.Second, time.Since(began))
	})
}

func TestNothingStartsAfterADrain(t *testing.T) {
	outer, drain := pipeline.WithDrain(t.Context())
	inner, stop := pipeline.WithDrain(outer)
	defer stop()
	drain()
	drain()
	var events pipelinetest.Recorder
	watched := pipeline.Must(pipeline.New[any](pipeline.Options{Listeners: []telemetry.Listener{&events}}))
	op := func(context.Context) error { return errUnwell }
	for _, ctx := range []context.Context{outer, inner} {
		require.NoError(t, ctx.Err())
		for _, err := range []error{pipeline.Run(ctx, untyped(), op), pipeline.Run(ctx, watched, op), retry.Do(ctx, op)} {
			require.EqualError(t, err, "draining, so no new attempt starts")
			assert.Equal(t, outcome.KindRejected, outcome.KindOf(err))
		}
	}
	assert.Len(t, events.Named(telemetry.PipelineExecuted), 2)
}

func TestAnInnerDrainLeavesItsParentAlone(t *testing.T) {
	outer, stop := pipeline.WithDrain(t.Context())
	defer stop()
	_, drain := pipeline.WithDrain(outer)
	drain()
	require.NoError(t, retry.Do(outer, func(context.Context) error { return nil }))
}

func TestTheStepsOfAnAttemptInFlightGetOneAttemptEach(t *testing.T) {
	p := untyped(standard.New(standard.Defaults[any]()))
	steps := func(ctx context.Context) error {
		require.NoError(t, pipeline.Run(ctx, p, func(context.Context) error { return nil }))
		own, stop := pipeline.WithDrain(ctx)
		require.NoError(t, retry.Do(own, func(context.Context) error { return nil }))
		stop()
		require.ErrorIs(t, retry.Do(own, func(context.Context) error { return nil }), outcome.ErrDrained)

		calls := 0
		err := retry.Do(ctx, func(context.Context) error { calls++; return errUnwell })
		assert.Equal(t, 1, calls)
		return err
	}
	ctx, drain := pipeline.WithDrain(t.Context())
	inAnOperation := pipeline.Run(ctx, p, func(ctx context.Context) error { drain(); return steps(ctx) })
	for _, err := range []error{inAnOperation, steps(pipeline.Underway(ctx))} {
		require.EqualError(t, err, "draining, so no new attempt starts (last failure: unwell)")
	}
}

func TestAStrategyThatIgnoresTheDrainGetsNoSecondAttempt(t *testing.T) {
	twice := untyped(pipeline.StrategyFunc[any](func(ctx pipeline.Context, next pipeline.Next[any]) outcome.Outcome[any] {
		next.Call(ctx)
		return next.Call(ctx.WithAttempt(1))
	}))
	for _, underway := range []bool{false, true} {
		ctx, drain := pipeline.WithDrain(t.Context())
		if underway {
			ctx = pipeline.Underway(ctx)
		}
		calls := 0
		require.ErrorIs(t, pipeline.Run(ctx, twice, func(context.Context) error { calls++; drain(); return errUnwell }), outcome.ErrDrained)
		assert.Equal(t, 1, calls)
	}
}

func TestDrainEndsABackoffOnAFakeClock(t *testing.T) {
	fake := clockwork.NewFakeClock()
	ctx, drain := pipeline.WithDrain(t.Context())
	go func() {
		assert.NoError(t, fake.BlockUntilContext(t.Context(), 1))
		drain()
	}()
	p := pipeline.Must(pipeline.New(pipeline.Options{Clock: fake}, retry.New(retry.Defaults[any]())))
	err := pipeline.Run(ctx, p, func(context.Context) error { return errUnwell })
	require.ErrorIs(t, err, outcome.ErrDrained)
	require.ErrorIs(t, err, errUnwell)
}

func TestADrainedRetryDoesNotTellTheCallerToGiveUp(t *testing.T) {
	ctx, drain := pipeline.WithDrain(t.Context())
	ctx, gaveUp := retry.Track(ctx)
	require.ErrorIs(t, retry.Do(ctx, func(context.Context) error { drain(); return errUnwell }), outcome.ErrDrained)
	assert.False(t, gaveUp())
}

func TestAFallbackCanAskForADrainedCall(t *testing.T) {
	ctx, drain := pipeline.WithDrain(t.Context())
	p := untyped(fallback.New(fallback.Options[any]{
		ShouldHandle: predicate.AnyOf(predicate.Failures[any](), predicate.Is[any](outcome.ErrDrained)),
		Action:       func(predicate.Arguments[any]) (any, error) { return "default", nil },
	}), retry.New(retry.Defaults[any]()))
	got, err := p.Execute(ctx, func(context.Context) (any, error) { drain(); return nil, errUnwell })
	require.NoError(t, err)
	assert.Equal(t, "default", got)
}
