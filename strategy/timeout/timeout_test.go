package timeout_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/clock"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/pipeline/pipelinetest"
	"github.com/holdfast/holdfast/strategy/timeout"
	"github.com/holdfast/holdfast/telemetry"
)

func TestExpiryIsReportedAsAnOrdinaryFailure(t *testing.T) {
	for _, failure := range []error{errA, context.DeadlineExceeded, context.Canceled} {
		synctest.Test(t, func(t *testing.T) {
			var r rig
			var hooks []time.Duration
			opts := timeout.Defaults[int]()
			opts.OnTimeout = func(o timeout.TimedOut) {
				require.NoError(t, o.Context.Err())
				hooks = append(hooks, o.Timeout)
			}
			start := time.Now()
			_, err := r.build(timeout.New(opts)).Execute(t.Context(), func(ctx context.Context) (int, error) { <-ctx.Done(); return 0, failure })

			assert.Equal(t, &outcome.TimeoutError{Limit: 30 * time.Second, Err: failure}, err)
			require.ErrorIs(t, err, context.DeadlineExceeded)
			require.NotErrorIs(t, err, context.Canceled)
			assert.Equal(t, 30*time.Second, time.Since(start))
			assert.Equal(t, []time.Duration{30 * time.Second}, hooks)
			assert.Equal(t, []telemetry.Event{{
				Name: "OnTimeout", Class: telemetry.ClassDetail, Severity: telemetry.Error, Source: telemetry.Source{Strategy: "timeout"}, Duration: 30 * time.Second, Err: err,
			}}, r.events.Named(timeout.OnTimeout))
		})
	}
}

func TestTimelyFailureAndLateSuccessAreUnchanged(t *testing.T) {
	for took, want := range map[time.Duration]error{0: errA, time.Second - 1: context.DeadlineExceeded, time.Hour: nil} {
		synctest.Test(t, func(t *testing.T) {
			var r rig
			v, err := r.build(limit(time.Second)).Execute(t.Context(), func(context.Context) (int, error) { time.Sleep(took); return 1, want })

			assert.Equal(t, outcome.Of(1, want), outcome.Of(v, err))
			assert.Empty(t, r.limits())
		})
	}
}

func TestFakeClockAndRealParentBothEndTheCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := clockwork.NewFakeClock()
		r := rig{Options: pipeline.Options{Clock: fake}}
		p := r.build(limit(5 * time.Second))
		run := func(ctx context.Context, advance, left time.Duration) error {
			_, err := p.Execute(ctx, func(ctx context.Context) (int, error) {
				deadline, _ := ctx.Deadline()
				assert.Equal(t, left, deadline.Sub(fake.Now()))
				fake.Advance(advance)
				return hang(ctx)
			})
			return err
		}

		parent, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		assert.Equal(t, context.DeadlineExceeded, run(parent, 0, time.Second))
		assert.Empty(t, r.limits())
		require.EqualError(t, run(t.Context(), 5*time.Second, 5*time.Second), "timed out after 5s")
	})
}

func TestCallersCancellationIsNoTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		var r rig
		_, err := r.build(limit(time.Second)).Execute(ctx, func(ctx context.Context) (int, error) {
			cancel()
			time.Sleep(time.Hour) // past the limit
			return hang(ctx)
		})

		assert.Equal(t, context.Canceled, err)
		assert.Empty(t, r.limits())
	})
}

// lateClock's timers never fire in time.
type lateClock struct{ clock.Clock }

func (c lateClock) AfterFunc(d time.Duration, f func()) clock.Timer {
	return c.Clock.AfterFunc(d+time.Hour, f)
}

func TestFailureAtTheDeadlineCountsBeforeTheTimerFires(t *testing.T) {
	for _, c := range []clock.Clock{clock.System(), lateClock{clock.System()}} {
		synctest.Test(t, func(t *testing.T) {
			r := rig{Options: pipeline.Options{Clock: c}}
			p := r.build(limit(time.Second))
			for range 100 { // on the system clock, the sleep and the timer race
				_, err := p.Execute(t.Context(), func(context.Context) (int, error) { time.Sleep(time.Second); return 0, errA })
				require.EqualError(t, err, "timed out after 1s: a")
			}
		})
	}
}

func TestGeneratorReplacesTheLimit(t *testing.T) {
	for _, c := range []struct {
		fixed, generated time.Duration
		ok               bool
		want             []time.Duration
	}{
		{time.Second, time.Minute, true, []time.Duration{time.Minute}},
		{time.Second, time.Minute, false, []time.Duration{time.Second}},
		{time.Second, -1, true, []time.Duration{time.Second}},
		{0, time.Minute, true, []time.Duration{time.Minute}},
		{0, 0, true, nil},
	} {
		synctest.Test(t, func(t *testing.T) {
			var r rig
			s := timeout.New(options{Timeout: c.fixed, TimeoutGenerator: func(pipeline.Context) (time.Duration, bool) { return c.generated, c.ok }})
			_, err := r.build(s).Execute(t.Context(), func(context.Context) (int, error) { time.Sleep(time.Hour); return 0, errA })

			require.ErrorIs(t, err, errA)
			assert.Equal(t, c.want, r.limits())
		})
	}
}

func TestInvalidTimeoutIsRefused(t *testing.T) {
	decline := func(pipeline.Context) (time.Duration, bool) { return 0, false }
	for _, opts := range []options{{}, {Timeout: -1}, {Timeout: 25 * time.Hour}, {Timeout: -1, TimeoutGenerator: decline}} {
		_, err := pipeline.New(pipeline.Options{}, timeout.New(opts))
		require.ErrorContains(t, err, "Timeout is "+opts.Timeout.String())
	}
}

func TestConformance(t *testing.T) {
	for name, opts := range map[string]options{
		"defaults": timeout.Defaults[int](),
		"computed": {TimeoutGenerator: func(pipeline.Context) (time.Duration, bool) { return time.Minute, true }},
		"no limit": {TimeoutGenerator: func(pipeline.Context) (time.Duration, bool) { return 0, false }},
	} {
		t.Run(name, func(t *testing.T) {
			pipelinetest.Check(t, func() pipeline.Strategy[int] { return timeout.New(opts) })
		})
	}
}
