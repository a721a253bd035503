package retry_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/pipeline/pipelinetest"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/telemetry"
)

// startsOf returns when Do began each call of op, in virtual time, and its error.
func startsOf(t *testing.T, op script, opts ...retry.Option) (starts []time.Duration, err error) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		err = retry.Do(t.Context(), func(ctx context.Context) error {
			assert.Equal(t, len(starts), pipeline.Attempt(ctx))
			starts = append(starts, time.Since(began))
			return op(ctx, len(starts))
		}, opts...)
	})
	return starts, err
}

func TestDoMakesThreeRetriesWithJitter(t *testing.T) {
	totals := make(map[time.Duration]bool)
	for range 20 {
		starts, err := startsOf(t, returns(errA))
		assert.Same(t, errA, err)
		require.Len(t, starts, 4)
		assert.InDelta(t, 430*time.Millisecond, starts[3], float64(150*time.Millisecond))
		totals[starts[3]] = true
	}
	assert.Greater(t, len(totals), 10)
}

func TestDoFollowsItsOptions(t *testing.T) {
	const s = time.Second
	steady := retry.WithConstantDelay(s)
	for name, c := range map[string]struct {
		op     script
		opts   []retry.Option
		starts []time.Duration
		err    error
	}{
		"a success":           {returns(errA, nil), []retry.Option{steady, {}}, []time.Duration{0, s}, nil},
		"a hint":              {returns(outcome.WithRetryAfter(errA, time.Minute), nil), []retry.Option{steady}, []time.Duration{0, time.Minute}, nil},
		"too short a hint":    {returns(outcome.WithRetryAfter(errA, 0), nil), []retry.Option{steady}, []time.Duration{0, s}, nil},
		"too long a hint":     {returns(outcome.WithRetryAfter(errA, time.Hour)), nil, []time.Duration{0}, errA},
		"a hint that fits":    {returns(outcome.WithRetryAfter(errA, time.Hour), nil), []retry.Option{retry.WithMaxElapsed(time.Hour)}, []time.Duration{0, time.Hour}, nil},
		"a permanent error":   {returns(retry.Permanent(errA)), nil, []time.Duration{0}, errA},
		"no retries":          {returns(errA), []retry.Option{retry.WithMaxRetries(0)}, []time.Duration{0}, errA},
		"the later option":    {returns(errA), []retry.Option{retry.WithMaxRetries(9), steady, retry.WithMaxRetries(1)}, []time.Duration{0, s}, errA},
		"the time allowed":    {returns(errA), []retry.Option{steady, retry.WithMaxRetries(retry.Unlimited), retry.WithMaxElapsed(2 * s)}, []time.Duration{0, s, 2 * s}, retry.ErrMaxElapsed},
		"only certain errors": {returns(errA, errB), []retry.Option{steady, retry.WithRetryIf(func(err error) bool { return errors.Is(err, errA) })}, []time.Duration{0, s}, errB},
		"an unsafe step": {
			func(ctx context.Context, _ int) error { pipeline.SetRepeatable(ctx, false); return errA }, nil, []time.Duration{0}, errA,
		},
	} {
		starts, err := startsOf(t, c.op, c.opts...)
		assert.Equal(t, c.starts, starts, name)
		require.ErrorIs(t, err, c.err, name)
	}
}

func TestDoBacksOffWithinItsBoundsAndTellsTheHook(t *testing.T) {
	var delays []time.Duration
	_, err := startsOf(t, returns(errA), retry.WithMaxRetries(8), retry.WithBackoff(time.Second, 4*time.Second),
		retry.WithOnRetry(func(attempt int, err error, delay time.Duration) {
			assert.Len(t, delays, attempt)
			assert.Same(t, errA, err)
			delays = append(delays, delay)
		}))
	require.ErrorIs(t, err, errA)
	require.Len(t, delays, 8)
	assert.Less(t, delays[0], 2*time.Second)
	assert.InDelta(t, 3500*time.Millisecond, slices.Max(delays), float64(500*time.Millisecond))
}

func TestDoRefusesBadArgumentsBeforeAnyCall(t *testing.T) {
	for want, opt := range map[string]retry.Option{
		"WithMaxRetries: n is -1":    retry.WithMaxRetries(-1),
		"WithBackoff: first is 0s":   retry.WithBackoff(0, time.Second),
		"WithBackoff: longest is 1s": retry.WithBackoff(time.Minute, time.Second),
		"WithConstantDelay: d is -1": retry.WithConstantDelay(-1),
		"WithMaxElapsed: d is 0s":    retry.WithMaxElapsed(0),
		"WithRetryIf: match is nil":  retry.WithRetryIf(nil),
	} {
		starts, err := startsOf(t, returns(nil), opt)
		assert.Empty(t, starts)
		require.ErrorContains(t, err, want)
	}
	var none context.Context
	require.EqualError(t, retry.Do(none, nil), "retry.Do: ctx is nil\nop is nil")
}

func TestDoStartsNothingOnADoneContextAndKeepsTheLastFailure(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	calls := 0
	op := func(context.Context) (int, error) { calls++; return 0, errA }
	_, err := retry.DoValue(ctx, op, retry.WithOnRetry(func(int, error, time.Duration) { cancel(errStop) }))
	require.ErrorIs(t, err, errStop)
	require.ErrorIs(t, err, errA)

	_, err = retry.DoValue(ctx, op)
	require.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, 1, calls)
}

func TestDoUsesTheClockAndListenersOfItsExecution(t *testing.T) {
	clk, events, inner := pipelinetest.NewClock(), new(pipelinetest.Recorder), 0
	opts := pipeline.Options{Name: "outer", Clock: clk, Listeners: []telemetry.Listener{events}}
	v, err := pipeline.Must(pipeline.New[int](opts)).Execute(t.Context(), func(ctx context.Context) (int, error) {
		pipeline.SetRepeatable(ctx, false) // This is about the outer operation.
		return retry.DoValue(ctx, func(context.Context) (int, error) {
			if inner++; inner < 3 {
				return 0, errA
			}
			return inner, nil
		}, retry.WithConstantDelay(time.Hour))
	})
	require.NoError(t, err)
	assert.Equal(t, 3, v)
	assert.Equal(t, []time.Duration{time.Hour, time.Hour}, clk.Sleeps())
	require.Len(t, events.Named(telemetry.OnRetry), 2)
	assert.Equal(t, telemetry.Source{Pipeline: "outer", Strategy: "retry"}, events.Named(telemetry.OnRetry)[0].Source)
	assert.Len(t, events.Named(telemetry.PipelineExecuted), 1)
}

func TestUnsafeStepInDoStopsTheRetriesAroundIt(t *testing.T) {
	calls := 0
	_, err := instant().run(t.Context(), func(ctx context.Context, _ int) error {
		return retry.Do(ctx, func(ctx context.Context) error { calls++; pipeline.SetRepeatable(ctx, false); return errA })
	}, retries(3, 0))
	require.ErrorIs(t, err, errA)
	assert.Equal(t, 1, calls)
}

func TestDoEndingOnARejectionTellsOfTheCallBeforeIt(t *testing.T) {
	_, err := startsOf(t, returns(errA, outcome.ErrRejected))
	require.ErrorIs(t, err, errA)
	assert.Equal(t, outcome.KindFailed, outcome.KindOf(err))
}

func TestDoValueAllocatesOnceForAPointer(t *testing.T) {
	ctx, v := t.Context(), new(1)
	op := func(context.Context) (*int, error) { return v, nil }
	assert.InDelta(t, 1, testing.AllocsPerRun(100, func() { _, _ = retry.DoValue(ctx, op) }), 0)
}
