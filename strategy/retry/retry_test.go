package retry_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/telemetry"
)

func TestCallsHooksAndSeveritiesFollowTheOutcomes(t *testing.T) {
	const info, warning, failure = telemetry.Information, telemetry.Warning, telemetry.Error
	type severities = []telemetry.Severity
	for name, c := range map[string]struct {
		retries int
		op      script
		want    severities
		err     error
	}{
		"success":                 {2, returns(nil), severities{info}, nil},
		"success on the last":     {2, returns(errA, errA, nil), severities{warning, warning, info}, nil},
		"all fail":                {2, returns(errA), severities{warning, warning, failure}, errA},
		"unhandled":               {2, returns(errB), severities{info}, errB},
		"unhandled after handled": {2, returns(errA, errB), severities{warning, info}, errB},
		"unlimited":               {retry.Unlimited, returns(errA, errA, nil), severities{warning, warning, info}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			r := instant()
			var announced []time.Duration
			v, err := r.run(t.Context(), c.op, retry.New(options{
				MaxRetryAttempts: c.retries, Backoff: retry.Linear, Delay: time.Second, UseJitter: true,
				ShouldHandle: predicate.Is[int](errA),
				OnRetry:      func(a retry.Retrying[int]) { announced = append(announced, a.Delay) },
			}))

			assert.Equal(t, outcome.Of(len(c.want), c.err), outcome.Of(v, err), "the last outcome, unchanged")
			assert.Equal(t, c.want, r.severities())
			assert.Len(t, announced, len(c.want)-1)
			assert.Len(t, r.events.Named(telemetry.OnRetry), len(c.want)-1)
			assert.Equal(t, announced, r.clock.Sleeps())
		})
	}
}

func TestEventsAndHookDescribeTheAttempt(t *testing.T) {
	r := instant()
	var hook retry.Retrying[int]
	_, err := r.run(t.Context(), func(ctx context.Context, call int) error {
		r.clock.Advance(time.Duration(call) * time.Millisecond)
		return returns(errA, errB, nil)(ctx, call)
	}, retry.New(options{Name: "again", MaxRetryAttempts: 3, Delay: time.Second, OnRetry: func(a retry.Retrying[int]) { hook = a }}))
	require.NoError(t, err)

	want := telemetry.Event{
		Name: telemetry.ExecutionAttempt, Class: telemetry.ClassDetail, Severity: telemetry.Warning, Source: telemetry.Source{Strategy: "again"}, StrategyKind: "retry",
		Attempt: 1, Handled: true, Duration: 2 * time.Millisecond, Err: errB,
	}
	assert.Equal(t, want, r.events.Named(want.Name)[1])
	want.Name, want.Class, want.Delay = telemetry.OnRetry, telemetry.ClassRetry, time.Second
	assert.Equal(t, want, r.events.Named(want.Name)[1])
	assert.Equal(t, 1, pipeline.Attempt(hook.Context))
	assert.Equal(t, retry.Retrying[int]{
		Context: hook.Context, Outcome: outcome.Of(2, errB), Attempt: 1, Delay: time.Second, Duration: 2 * time.Millisecond,
	}, hook)
}

func TestNestedRetriesCountAfresh(t *testing.T) {
	var attempts []int
	_, err := instant().run(t.Context(), func(ctx context.Context, _ int) error {
		attempts = append(attempts, pipeline.Attempt(ctx))
		return errA
	}, retries(1, 0), retries(2, 0))

	assert.Same(t, errA, err)
	assert.Equal(t, []int{0, 1, 2, 0, 1, 2}, attempts)
}

func TestDerivedContextReachesEveryAttemptThroughATimeout(t *testing.T) {
	type key struct{}
	derive := pipeline.StrategyFunc[int](func(ctx pipeline.Context, next pipeline.Next[int]) outcome.Outcome[int] {
		ctx, cancel := ctx.WithContext(context.WithValue(ctx, key{}, "value")).WithTimeout(time.Minute, nil)
		defer cancel()
		return next.Call(ctx)
	})
	r := instant()
	want := r.clock.Now().Add(time.Minute)
	_, err := r.run(t.Context(), func(ctx context.Context, _ int) error {
		deadline, _ := ctx.Deadline()
		assert.Equal(t, want, deadline)
		assert.Equal(t, "value", ctx.Value(key{}))
		return errA
	}, derive, retries(2, time.Second), timeout(time.Hour))

	require.ErrorIs(t, err, errA)
	assert.Equal(t, 3, r.calls)
}

func TestRetriesRunAndCountAfreshWithoutAListener(t *testing.T) {
	var attempts []int
	v, err := unheard().run(t.Context(), func(ctx context.Context, call int) error {
		attempts = append(attempts, pipeline.Attempt(ctx))
		return returns(errA, errA, errA, nil)(ctx, call)
	}, retries(1, 0), retries(1, 0))

	require.NoError(t, err)
	assert.Equal(t, 4, v)
	assert.Equal(t, []int{0, 1, 0, 1}, attempts)
}

func TestHookTimesTheFirstAttemptWithoutAListener(t *testing.T) {
	r := unheard()
	var took time.Duration
	_, err := r.run(t.Context(), func(context.Context, int) error { r.clock.Advance(time.Second); return errA },
		retry.New(options{MaxRetryAttempts: 1, OnRetry: func(a retry.Retrying[int]) { took = a.Duration }}))

	require.ErrorIs(t, err, errA)
	assert.Equal(t, time.Second, took)
}

func TestFirstSuccessIsReportedUnderDefaultOptions(t *testing.T) {
	r := instant()
	_, err := r.run(t.Context(), returns(nil), retry.New(retry.Defaults[int]()))

	require.NoError(t, err)
	assert.Equal(t, []telemetry.Severity{telemetry.Information}, r.severities())
}

func TestPredicatesContextHasTheAttempt(t *testing.T) {
	var attempts []int
	_, err := instant().run(t.Context(), returns(errA), retry.New(options{
		MaxRetryAttempts: 2,
		ShouldHandle:     func(a arguments) bool { attempts = append(attempts, a.Context.Attempt()); return true },
	}))

	require.ErrorIs(t, err, errA)
	assert.Equal(t, []int{0, 1, 2}, attempts)
}

func TestOperationThatMustNotBeRepeatedEndsTheRetries(t *testing.T) {
	r := instant()
	_, err := r.run(t.Context(), func(ctx context.Context, call int) error {
		pipeline.SetRepeatable(ctx, call < 2)
		return errA
	}, retries(5, time.Second))

	assert.Same(t, errA, err)
	assert.Equal(t, []telemetry.Severity{telemetry.Warning, telemetry.Error}, r.severities())
}
