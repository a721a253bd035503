package fallback_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/pipeline/pipelinetest"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/fallback"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/strategy/timeout"
	"github.com/holdfast/holdfast/telemetry"
)

func TestFailureIsReplacedAndReported(t *testing.T) {
	var r rig
	v, err := r.build(options{Name: "cache", Action: action(-1, nil)}).Execute(t.Context(), call(1, errA))

	require.NoError(t, err)
	assert.Equal(t, -1, v)
	assert.Empty(t, r.discarded)
	assert.Equal(t, []telemetry.Event{{
		Name: "OnFallback", Class: telemetry.ClassDetail, Severity: telemetry.Warning, Source: telemetry.Source{Strategy: "cache"},
		StrategyKind: "fallback", Handled: true, Err: errA,
	}}, r.events.Named(fallback.OnFallback))
}

func TestUnhandledOutcomeIsUnchanged(t *testing.T) {
	for _, want := range []error{nil, errB, context.Canceled} {
		var r rig
		v, err := r.build(options{ShouldHandle: predicate.Is[int](errA), Action: action(-1, nil)}).Execute(t.Context(), call(1, want))

		assert.Equal(t, outcome.Of(1, want), outcome.Of(v, err))
		assert.Empty(t, r.events.Named(fallback.OnFallback))
		assert.Empty(t, r.discarded)
	}
}

func TestFailedActionKeepsBothErrors(t *testing.T) {
	for text, failure := range map[string]error{"b (fallback for: a)": errB, "a": errA, "no copy: a": fmt.Errorf("no copy: %w", errA)} {
		_, err := new(rig).build(options{Action: action(0, failure)}).Execute(t.Context(), call(0, errA))

		require.ErrorIs(t, err, failure)
		require.ErrorIs(t, err, errA)
		require.EqualError(t, err, text)
	}
}

func TestDoneContextStartsNoFallback(t *testing.T) {
	for name, first := range map[string]error{"failure": errA, "cancellation": context.Canceled, "result": nil} {
		for _, inHook := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", in the hook ", inHook), func(t *testing.T) {
				ctx, cancel := context.WithCancelCause(t.Context())
				defer cancel(nil)
				var r rig
				_, err := r.build(options{
					ShouldHandle: everything[int],
					OnFallback:   func(arguments) { cancel(errStop) },
					Action:       func(arguments) (int, error) { t.Error("Action ran"); return -1, nil },
				}).Execute(ctx, func(context.Context) (int, error) {
					if !inHook {
						cancel(errStop)
					}
					return 1, first
				})

				require.ErrorIs(t, err, context.Canceled)
				require.ErrorIs(t, err, errStop)
				assert.Equal(t, inHook, len(r.events.Named(fallback.OnFallback)) == 1)
				if first == nil {
					assert.Equal(t, []int{1}, r.discarded)
				} else {
					require.ErrorIs(t, err, first)
				}
			})
		}
	}
}

func TestCancellationDuringAction(t *testing.T) {
	run := func(failure error) (int, error) {
		ctx, cancel := context.WithCancelCause(t.Context())
		defer cancel(nil)
		return new(rig).build(options{Action: func(arguments) (int, error) { cancel(errStop); return -1, failure }}).Execute(ctx, call(0, errA))
	}

	_, err := run(context.Canceled)
	for _, want := range []error{context.Canceled, errStop, errA} {
		require.ErrorIs(t, err, want)
	}
	v, err := run(nil)
	require.NoError(t, err)
	assert.Equal(t, -1, v)
}

// gRPC's cancellation, for one, does not match context.Canceled.
func TestActionCancelledInOtherWordsKeepsTheReason(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	_, err := new(rig).build(options{Action: func(arguments) (int, error) { cancel(errStop); return 0, errB }}).Execute(ctx, call(0, errA))

	require.ErrorAs(t, err, new(*outcome.CanceledError))
	for _, want := range []error{context.Canceled, errStop, errA, errB} {
		require.ErrorIs(t, err, want)
	}
}

func TestCancelledRetryInActionKeepsTheHandledError(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	again := retry.Defaults[int]()
	again.OnRetry = func(retry.Retrying[int]) { cancel(errStop) }
	second := pipeline.Must(pipeline.New(pipeline.Options{}, retry.New(again)))
	_, err := new(rig).build(options{
		Action: func(a arguments) (int, error) { return second.Execute(a.Context, call(0, errB)) },
	}).Execute(ctx, call(0, errA))

	require.ErrorAs(t, err, new(*outcome.CanceledError))
	for _, want := range []error{context.Canceled, errStop, errA, errB} {
		require.ErrorIs(t, err, want)
	}
}

func TestUnrepeatableOperationStillGetsItsFallback(t *testing.T) {
	p := new(rig).build(options{Action: func(a arguments) (int, error) {
		assert.False(t, a.Context.Repeatable())
		return -1, nil
	}})
	v, err := p.Execute(t.Context(), func(ctx context.Context) (int, error) { pipeline.SetRepeatable(ctx, false); return 0, errA })

	assert.Equal(t, outcome.Of(-1, nil), outcome.Of(v, err))
}

func TestOnlyAnInnerTimeoutIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, limit := fallback.New(options{Action: action(-1, nil)}), timeout.New(timeout.Options[int]{Timeout: time.Second})
		hang := func(ctx context.Context) (int, error) { <-ctx.Done(); return 0, ctx.Err() }

		v, err := pipeline.Must(pipeline.New(pipeline.Options{}, f, limit)).Execute(t.Context(), hang)
		require.NoError(t, err)
		assert.Equal(t, -1, v)
		_, err = pipeline.Must(pipeline.New(pipeline.Options{}, limit, f)).Execute(t.Context(), hang)
		require.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestActionSeesTheAttemptOfAnOuterRetry(t *testing.T) {
	var seen []int
	f := fallback.New(options{Action: func(a arguments) (int, error) { seen = append(seen, a.Attempt); return 0, errB }})
	p := pipeline.Must(pipeline.New(pipeline.Options{}, retry.New(retry.Options[int]{MaxRetryAttempts: 2}), f))
	_, err := p.Execute(t.Context(), call(0, errA))

	require.ErrorIs(t, err, errB)
	assert.Equal(t, []int{0, 1, 2}, seen)
}

func TestActionIsRequired(t *testing.T) {
	_, err := pipeline.New(pipeline.Options{}, fallback.New(fallback.Defaults[int]()))
	require.ErrorContains(t, err, "Action is nil")
}

func TestDescription(t *testing.T) {
	opts := options{Action: action(0, nil)}
	assert.Equal(t, []pipeline.Description{{Name: "fallback", Kind: "fallback", Summary: "on any failure"}}, new(rig).build(opts).Describe())
	opts.ShouldHandle = everything[int]
	assert.Equal(t, "on chosen outcomes", new(rig).build(opts).Describe()[0].Summary)
}

func TestSuccessAllocatesNothingMore(t *testing.T) {
	f := fallback.New(options{Action: action(-1, nil), OnFallback: func(arguments) {}})
	ctx, op := t.Context(), call(1, nil)
	count := func(layers ...pipeline.Strategy[int]) int {
		p := pipeline.Must(pipeline.New(pipeline.Options{}, layers...))
		return int(testing.AllocsPerRun(100, func() { _, _ = p.Execute(ctx, op) }))
	}
	assert.Equal(t, count(), count(f, f, f))
}

func TestConformance(t *testing.T) {
	early := predicate.AnyOf(nil, predicate.Results(func(v int) bool { return v < 3 }))
	for name, opts := range map[string]options{
		"failures":      {Action: action(-1, nil)},
		"failing":       {Action: action(0, errB)},
		"results":       {ShouldHandle: early, Action: action(-1, nil)},
		"every outcome": {ShouldHandle: everything[int], Action: action(-1, nil)},
		"handing back":  {ShouldHandle: predicate.Failures[int](), Action: func(a arguments) (int, error) { return a.Outcome.Value, a.Outcome.Err }},
	} {
		t.Run(name, func(t *testing.T) {
			pipelinetest.Check(t, func() pipeline.Strategy[int] { return fallback.New(opts) })
		})
	}
}
