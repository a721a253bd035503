package limiter_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/gauges"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/pipeline/pipelinetest"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/telemetry"
)

type acquireFunc func(pipeline.Context) (limiter.Permit, error)

func (f acquireFunc) Acquire(ctx pipeline.Context) (limiter.Permit, error) { return f(ctx) }

// releasesOf returns a limiter that admits every call and lists how they ended.
func releasesOf(results *[]limiter.Result) limiter.Limiter {
	return acquireFunc(func(pipeline.Context) (limiter.Permit, error) {
		return limiter.NewPermit(func(r limiter.Result) { *results = append(*results, r) }), nil
	})
}

func TestPermitLearnsHowItsCallEnded(t *testing.T) {
	failure := errors.New("failure")
	for name, tc := range map[string]struct {
		err            error
		cancel, expire bool
		want           limiter.Result
	}{
		"success":             {want: outcome.KindAnswered},
		"late success":        {expire: true, want: outcome.KindAnswered},
		"failure":             {err: failure, want: outcome.KindFailed},
		"overload":            {err: outcome.Mark(failure, outcome.KindOverloaded), want: outcome.KindOverloaded},
		"inner timeout":       {err: &outcome.TimeoutError{Err: context.Canceled}, want: outcome.KindTimedOut},
		"deadline":            {err: failure, expire: true, want: outcome.KindTimedOut},
		"cancelled, any text": {err: failure, cancel: true, want: outcome.KindCanceled},
		"cancelled further":   {err: context.Canceled, want: outcome.KindCanceled},
		"rejected further":    {err: limiter.ErrAtCapacity, want: outcome.KindRejected},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var results []limiter.Result
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				_, err := limitedBy(releasesOf(&results)).Execute(ctx, func(ctx context.Context) (int, error) {
					if tc.cancel {
						cancel()
					}
					if tc.expire {
						<-ctx.Done()
					}
					return 1, tc.err
				})
				assert.Equal(t, tc.err, err)
				assert.Equal(t, []limiter.Result{tc.want}, results)
			})
		})
	}
}

func TestPanicLosesNoPermit(t *testing.T) {
	var results []limiter.Result
	for _, l := range []limiter.Limiter{limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1}), releasesOf(&results)} {
		p := limitedBy(l)
		assert.PanicsWithValue(t, "boom", func() {
			_, _ = p.Execute(t.Context(), func(context.Context) (int, error) { panic("boom") })
		})
		require.NoError(t, tryCall(t.Context(), p))
	}
	assert.Equal(t, []limiter.Result{outcome.KindRejected, outcome.KindAnswered}, results)
}

func TestIdlePermitsAreNotRefusedHoweverShortTheWait(t *testing.T) {
	for _, wait := range []time.Duration{0, 1} {
		for _, queue := range []int{0, 10} {
			synctest.Test(t, func(t *testing.T) {
				for _, l := range []limiter.Limiter{
					limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 10, MaxQueue: queue, MaxWait: wait}),
					limiter.NewRate(limiter.RateOptions{Limit: 10, Period: time.Second, MaxQueue: queue, MaxWait: wait}),
				} {
					for range 10 {
						assert.True(t, hold(t.Context(), limitedBy(l)).started.Load())
					}
				}
			})
		}
	}
}

func TestRefusalIsReportedAndTheHookMayCallBack(t *testing.T) {
	var events pipelinetest.Recorder
	var seen []limiter.Rejected
	opts := limiter.RateOptions{Limit: 1, Period: time.Second}
	l := limiter.NewRate(opts)
	p := pipeline.Must(pipeline.New(
		pipeline.Options{Clock: pipelinetest.NewClock(), Listeners: []telemetry.Listener{&events}},
		retry.New(retry.Options[int]{MaxRetryAttempts: 1}),
		limiter.New(limiter.Options[int]{Name: "quota", Limiter: l, OnRejected: func(r limiter.Rejected) {
			seen = append(seen, r)
			assert.NoError(t, l.Configure(opts))
		}}),
	))
	require.NoError(t, tryCall(t.Context(), p))
	requireRateLimited(t, tryCall(tenantKey.With(t.Context(), "a"), p), time.Second)

	reported := events.Named(limiter.OnRateLimiterRejected)
	require.Len(t, reported, 2)
	require.Len(t, seen, 2)
	for attempt, e := range reported {
		assert.Equal(t, telemetry.Event{
			Name: limiter.OnRateLimiterRejected, Class: telemetry.ClassRefusal, Severity: telemetry.Error, Source: telemetry.Source{Strategy: "quota"},
			StrategyKind: "limiter", Attempt: attempt, Delay: time.Second, Err: seen[attempt].Err, Attrs: e.Attrs,
			Reason: "rate limit reached: 0 tokens are left and 0 calls wait (Limit is 1 per 1s, Burst is 1, MaxQueue is 0)",
		}, e)
		assert.Equal(t, map[string]string{telemetry.AttrLimiterPriority: "normal", telemetry.AttrLimiterReason: "rate_limited"}, attrsOf(e))
		assert.Equal(t, time.Second, seen[attempt].Delay)
		assert.Equal(t, "a", tenantOf(seen[attempt].Context))
	}
}

func TestALimitersOwnFailureIsNoRefusal(t *testing.T) {
	var events pipelinetest.Recorder
	down := errors.New("store is down")
	p := limitedOn(pipeline.Options{Listeners: []telemetry.Listener{&events}},
		acquireFunc(func(pipeline.Context) (limiter.Permit, error) { return limiter.Permit{}, down }))

	v, err := p.Execute(t.Context(), instant)
	require.ErrorIs(t, err, down)
	assert.Zero(t, v)
	assert.Empty(t, events.Named(limiter.OnRateLimiterRejected))
}

func TestPermitWithNothingToGiveBack(t *testing.T) {
	assert.NotPanics(t, func() { limiter.NewPermit(nil).Release(outcome.KindAnswered) })
}

func TestStrategyShowsItsLimitersGauges(t *testing.T) {
	assert.Equal(t, int64(1000), readings(gauges.Func(pipeline.Inspect(limiter.New(limiter.Defaults[int]())).Measure))[telemetry.GaugeLimit])
	assert.Nil(t, pipeline.Inspect(limiter.New(limiter.Options[int]{Limiter: releasesOf(nil)})).Measure)
}

func TestPipelinesOfDifferentTypesShareALimiter(t *testing.T) {
	l := limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1})
	texts := pipeline.Must(pipeline.New(pipeline.Options{}, limiter.New(limiter.Options[string]{Limiter: l})))

	_, err := texts.Execute(t.Context(), func(ctx context.Context) (string, error) { return "", tryCall(ctx, limitedBy(l)) })
	require.ErrorIs(t, err, limiter.ErrAtCapacity)
}

func TestAPermitThatComesTooLateStartsNothingAndIsIgnored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var results []limiter.Result
		slow := acquireFunc(func(ctx pipeline.Context) (limiter.Permit, error) {
			time.Sleep(2 * time.Second)
			return releasesOf(&results).Acquire(ctx)
		})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		err := tryCall(ctx, limitedBy(slow))
		require.ErrorAs(t, err, new(*outcome.CanceledError))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, []limiter.Result{outcome.KindRejected}, results)
	})
}
