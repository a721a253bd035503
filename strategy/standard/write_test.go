package standard_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/pipeline/pipelinetest"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/balancer"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/strategy/budget"
	"github.com/holdfast/holdfast/strategy/fallback"
	"github.com/holdfast/holdfast/strategy/hedge"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/strategy/standard"
	"github.com/holdfast/holdfast/strategy/waiter"
	"github.com/holdfast/holdfast/telemetry"
)

var errCommit = errors.New("the commit failed")

func layers(strategies ...pipeline.Strategy[any]) *pipeline.Pipeline[any] {
	return pipeline.Must(pipeline.New(pipeline.Options{}, strategies...))
}

func threeEndpoints() *balancer.Pool {
	return balancer.NewPool(balancer.PoolOptions{Endpoints: []balancer.Endpoint{{Name: "a"}, {Name: "b"}, {Name: "c"}}})
}

// threeDeep runs op in a pipeline, in retry.Do, in another pipeline.
func threeDeep(ctx context.Context, op func(context.Context) error) error {
	outer, inner := layers(standard.New(standard.Defaults[any]())), layers(standard.New(standard.Defaults[any]()))
	return pipeline.Run(ctx, outer, func(ctx context.Context) error {
		return retry.Do(ctx, func(ctx context.Context) error { return pipeline.Run(ctx, inner, op) })
	})
}

func TestAnUnrepeatableOperationRunsOnceAtAnyDepth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runs := 0
		err := threeDeep(t.Context(), func(ctx context.Context) error {
			runs++
			pipeline.SetRepeatable(ctx, false)
			return errCommit
		})
		require.ErrorIs(t, err, errCommit)
		assert.Equal(t, 1, runs)
	})
}

func TestAStepThatHadNoEffectDoesNotUndoAnEarlierWrite(t *testing.T) {
	p := layers()
	require.NoError(t, pipeline.Run(t.Context(), p, func(outer context.Context) error {
		undone := func(ctx context.Context) error {
			assert.True(t, pipeline.From(ctx).Repeatable(), "an inner execution starts out repeatable")
			pipeline.SetRepeatable(ctx, false)
			assert.False(t, pipeline.From(outer).Repeatable())
			pipeline.SetRepeatable(ctx, true)
			return nil
		}
		require.NoError(t, pipeline.Run(outer, p, undone))
		assert.True(t, pipeline.From(outer).Repeatable())

		require.NoError(t, pipeline.Run(outer, p, func(ctx context.Context) error { pipeline.SetRepeatable(ctx, false); return nil }))
		require.NoError(t, pipeline.Run(outer, p, undone))
		assert.False(t, pipeline.From(outer).Repeatable())

		pipeline.SetRepeatable(outer, true)
		assert.True(t, pipeline.From(outer).Repeatable(), "the outer operation has the last word")
		return nil
	}))
	assert.False(t, pipeline.SetRepeatable(t.Context(), false))
}

func TestOnlyOneOfTheHedgesInFlightWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var started, writes atomic.Int32
		p := layers(hedge.New(hedge.Options[any]{MaxHedgedAttempts: 2, Delay: time.Second}))
		err := pipeline.Run(t.Context(), p, func(ctx context.Context) error {
			return pipeline.Run(ctx, layers(), func(ctx context.Context) error {
				started.Add(1)
				time.Sleep(5 * time.Second)
				if !pipeline.SetRepeatable(ctx, false) {
					assert.Equal(t, context.Canceled, ctx.Err())
					return errors.New("cancelled, in other words")
				}
				writes.Add(1)
				time.Sleep(time.Minute)
				return errCommit
			})
		})
		assert.Same(t, errCommit, err)
		assert.Equal(t, []int32{3, 1}, []int32{started.Load(), writes.Load()})
	})
}

func TestNoDefaultRepeatsAWriteOfUnknownOutcome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runs := 0
		op := func(context.Context) error { runs++; return fmt.Errorf("commit: %w", outcome.ErrUnknown) }
		require.ErrorIs(t, threeDeep(t.Context(), op), outcome.ErrUnknown)
		require.ErrorIs(t, pipeline.Run(t.Context(), layers(hedge.New(hedge.Defaults[any]())), op), outcome.ErrUnknown)
		wait := waiter.Defaults[any]()
		wait.MaxAttempts, wait.Acceptors = 3, []waiter.Acceptor[any]{{State: waiter.Success, Matcher: predicate.Results(func(any) bool { return true })}}
		require.ErrorAs(t, pipeline.Run(t.Context(), layers(waiter.New(wait)), op), new(*waiter.FailedError))
		standIn := fallback.New(fallback.Options[any]{Action: func(predicate.Arguments[any]) (any, error) { return nil, nil }})
		require.NoError(t, pipeline.Run(t.Context(), layers(standIn), op), "a fallback is no repeat")
		assert.Equal(t, 4, runs)
	})
}

func TestAWriteOfUnknownOutcomeStillOpensACircuit(t *testing.T) {
	circuit := new(breaker.Circuit)
	p := layers(breaker.New(breaker.Options[any]{ConsecutiveFailures: 1, BreakDuration: time.Hour, Circuit: circuit, ShouldHandle: predicate.Failures[any]()}))
	require.Error(t, pipeline.Run(t.Context(), p, func(context.Context) error { return outcome.ErrUnknown }))
	assert.Equal(t, breaker.Open, circuit.State())
}

func TestAPoolMovesOnOnlyIfTheOperationNeverStarted(t *testing.T) {
	isolated := new(breaker.Circuit)
	isolated.Isolate()
	audit := layers(breaker.New(breaker.Options[any]{ConsecutiveFailures: 1, BreakDuration: time.Hour, Circuit: isolated}))
	writes := 0
	err := pipeline.Run(t.Context(), layers(balancer.New(balancer.Options[any]{Pool: threeEndpoints()})), func(ctx context.Context) error {
		writes++
		return pipeline.Run(ctx, audit, func(context.Context) error { return nil })
	})
	require.ErrorIs(t, err, outcome.ErrRejected)
	assert.Equal(t, 1, writes)
}

func TestABudgetBoundsTheCallsOfAFallbacksAction(t *testing.T) {
	calls := 0
	p := layers(
		retry.New(retry.Options[any]{MaxRetryAttempts: 4, Budget: budget.New(budget.Options{Capacity: 7, Ratio: 0.1})}),
		fallback.New(fallback.Options[any]{Action: func(predicate.Arguments[any]) (any, error) { calls++; return nil, errCommit }}),
	)
	for range 60 {
		require.ErrorIs(t, pipeline.Run(t.Context(), p, func(context.Context) error { return outcome.ErrRejected }), errCommit)
	}
	assert.Equal(t, 67, calls)
}

func TestAPredicateIsAskedOnceForEachOutcome(t *testing.T) {
	for name, pool := range map[string]*balancer.Pool{"alone": nil, "with a pool": threeEndpoints()} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				asked, runs := 0, 0
				stack := standard.Defaults[io.Reader]()
				stack.Pool, stack.ShouldHandle = pool, predicate.Results(func(r io.Reader) bool {
					asked++
					text, _ := io.ReadAll(r)
					return string(text) == "busy"
				})
				_, err := pipeline.Must(pipeline.New(pipeline.Options{}, standard.New(stack))).Execute(t.Context(), func(context.Context) (io.Reader, error) {
					runs++
					return strings.NewReader([]string{"busy", "busy", "done"}[runs-1]), nil
				})
				require.NoError(t, err)
				assert.Equal(t, []int{3, 3}, []int{runs, asked})
			})
		})
	}
}

func TestAPredicateIsAskedAgainAboutANewOutcomeThatLooksTheSame(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		asked, stack := 0, standard.Defaults[any]()
		stack.ShouldHandle = func(predicate.Arguments[any]) bool { asked++; return false }
		p := layers(retry.New(retry.Defaults[any]()), standard.New(stack))
		require.Error(t, pipeline.Run(t.Context(), p, func(context.Context) error { return errCommit }))
		assert.Equal(t, 4, asked)
	})
}

func TestGivingUpGivesItsReason(t *testing.T) {
	for want, op := range map[string]func(context.Context) error{
		"must not be repeated":  func(ctx context.Context) error { pipeline.SetRepeatable(ctx, false); return errCommit },
		"may have taken effect": func(context.Context) error { return outcome.ErrUnknown },
		"asked to retry in 1h":  func(context.Context) error { return outcome.WithRetryAfter(errCommit, time.Hour) },
	} {
		events := new(pipelinetest.Recorder)
		p := pipeline.Must(pipeline.New(pipeline.Options{Listeners: []telemetry.Listener{events}}, standard.New(standard.Defaults[any]())))
		require.Error(t, pipeline.Run(t.Context(), p, op))
		attempts := events.Named(telemetry.ExecutionAttempt)
		require.Len(t, attempts, 1)
		assert.Equal(t, telemetry.ClassGaveUp, attempts[0].Class)
		assert.Contains(t, attempts[0].Reason, want)
	}
}
