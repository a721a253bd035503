package chaos_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/pipeline/pipelinetest"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/chaos"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/telemetry"
)

func TestWhatIsInjected(t *testing.T) {
	const latency, fault, result = "Chaos.OnLatency", "Chaos.OnFault", "Chaos.OnOutcome"
	for name, c := range map[string]struct {
		opts   options
		want   outcome.Outcome[int]
		calls  int
		wait   time.Duration
		events []string
	}{
		"error":            {options{Err: errA}, outcome.Of(0, errA), 0, 0, []string{fault}},
		"result":           {options{Result: minusOne}, outcome.Of(-1, nil), 0, 0, []string{result}},
		"latency":          {options{Latency: time.Hour}, outcome.Of(1, nil), 1, time.Hour, []string{latency}},
		"slow error":       {options{Latency: time.Hour, Err: errA}, outcome.Of(0, errA), 0, time.Hour, []string{latency, fault}},
		"generated":        {options{Generator: generate(injection{Latency: 1, Result: minusOne}, true)}, outcome.Of(-1, nil), 0, 1, []string{latency, result}},
		"error and result": {options{Generator: generate(injection{Err: errA, Result: minusOne}, true)}, outcome.Of(0, errA), 0, 0, []string{fault}},
		"negative latency": {options{Generator: generate(injection{Latency: -1}, true)}, outcome.Of(1, nil), 1, 0, nil},
	} {
		t.Run(name, func(t *testing.T) {
			clock := pipelinetest.NewClock()
			r, start := rig{Options: pipeline.Options{Clock: clock}}, clock.Now()
			var hooks []string
			c.opts.OnInjected = func(i chaos.Injected) { hooks = append(hooks, i.Event) }

			assert.Equal(t, c.want, r.run(t.Context(), always(c.opts)))
			assert.Equal(t, c.calls, r.calls)
			assert.Equal(t, c.wait, clock.Now().Sub(start))
			assert.Equal(t, c.events, r.injected())
			assert.Equal(t, c.events, hooks)
			assert.Empty(t, r.discarded)
		})
	}
}

func TestEventsCarryTheInjectionAndTheAttempt(t *testing.T) {
	r := rig{Options: pipeline.Options{Clock: pipelinetest.NewClock()}}
	r.run(t.Context(), retry.New(retry.Options[int]{MaxRetryAttempts: 1}), always(options{Latency: time.Second, Err: errA}))

	source := telemetry.Source{Strategy: "chaos"}
	assert.Contains(t, r.events.Events(), telemetry.Event{Name: chaos.OnLatency, Class: telemetry.ClassDetail, Source: source, Attempt: 1, Delay: time.Second})
	assert.Contains(t, r.events.Events(), telemetry.Event{Name: chaos.OnFault, Class: telemetry.ClassDetail, Source: source, Attempt: 1, Err: errA})
}

func TestGeneratorYieldsAnErrorThenDeclines(t *testing.T) {
	asked := 0
	s := always(options{Generator: func(pipeline.Context) (injection, bool) { asked++; return injection{Err: errA}, asked == 1 }})

	var first, second rig
	require.ErrorIs(t, first.run(t.Context(), s).Err, errA)
	assert.Zero(t, first.calls)
	assert.Equal(t, outcome.Of(1, nil), second.run(t.Context(), s))
	assert.Empty(t, second.injected())
}

func TestEachInjectedResultHasOneOwner(t *testing.T) {
	var r rig
	made := 0
	out := r.run(t.Context(),
		retry.New(retry.Options[int]{MaxRetryAttempts: 2, ShouldHandle: predicate.Results(func(v int) bool { return v < 0 })}),
		always(options{Result: func() int { made++; return -made }}))

	assert.Equal(t, outcome.Of(-3, nil), out)
	assert.Equal(t, []int{-1, -2}, r.discarded)
}

func TestPanickingHookLeavesNoResult(t *testing.T) {
	s := always(options{Result: func() int { t.Error("a result was made"); return 0 }, OnInjected: func(chaos.Injected) { panic(errStop) }})
	assert.PanicsWithValue(t, errStop, func() { new(rig).run(t.Context(), s) })
}

func TestCancellationEndsTheLatencyAndMakesNoResult(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancelCause(t.Context())
		time.AfterFunc(time.Second, func() { cancel(errStop) })
		var r rig
		start := time.Now()
		out := r.run(ctx, always(options{Latency: time.Hour, Result: func() int { t.Error("a result was made"); return 0 }}))

		require.ErrorIs(t, out.Err, context.Canceled)
		require.ErrorIs(t, out.Err, errStop)
		assert.Equal(t, time.Second, time.Since(start))
		assert.Equal(t, []string{chaos.OnLatency}, r.injected())
	})
}

func TestDoneContextGetsNoInjection(t *testing.T) {
	for _, in := range []injection{{Latency: time.Hour}, {Err: errA}, {Result: minusOne}} {
		ctx, cancel := context.WithCancel(t.Context())
		var r rig
		out := r.run(ctx, always(options{Generator: func(pipeline.Context) (injection, bool) { cancel(); return in, true }}))

		require.ErrorIs(t, out.Err, context.Canceled)
		assert.Empty(t, r.injected())
	}
}

func TestConformance(t *testing.T) {
	for name, opts := range map[string]options{
		"disabled":    {},
		"error":       {Enabled: true, InjectionRate: 1, Err: errA},
		"latency":     {Enabled: true, InjectionRate: 1, Latency: time.Second},
		"slow result": {Enabled: true, InjectionRate: 1, Latency: time.Second, Result: minusOne},
		"result":      {Enabled: true, InjectionRate: 1, Result: minusOne},
		"sometimes":   {Enabled: true, InjectionRate: 0.5, Err: errA},
		"declining":   {Enabled: true, InjectionRate: 1, Generator: generate(injection{}, false)},
	} {
		t.Run(name, func(t *testing.T) {
			pipelinetest.Check(t, func() pipeline.Strategy[int] { return chaos.New(opts) })
		})
	}
}

func TestSuccessAllocatesNothingMore(t *testing.T) {
	ctx := t.Context()
	count := func(layers ...pipeline.Strategy[int]) int {
		p := pipeline.Must(pipeline.New(pipeline.Options{}, layers...))
		return int(testing.AllocsPerRun(100, func() { _, _ = p.Execute(ctx, func(context.Context) (int, error) { return 1, nil }) }))
	}
	assert.Equal(t, count(), count(
		chaos.New(options{}),
		always(options{Err: errA, Switch: new(chaos.Switch)}),
		chaos.New(options{Enabled: true, InjectionRate: 1e-18, Err: errA}),
		always(options{Generator: generate(injection{}, false)}),
	))
}
