package pipeline_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/randomizer"
	"github.com/holdfast/holdfast/strategy/balancer"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/strategy/budget"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/strategy/standard"
	"github.com/holdfast/holdfast/strategy/timeout"
	"github.com/holdfast/holdfast/telemetry"
)

// inspected is a strategy that tells what a test wants it to.
type inspected[T any] struct{ details inspect.Details }

func (*inspected[T]) Execute(ctx pipeline.Context, next pipeline.Next[T]) outcome.Outcome[T] {
	return next.Call(ctx)
}

func (s *inspected[T]) Inspect() inspect.Details { return s.details }

func telling(name string, d inspect.Details) pipeline.Strategy[int] {
	return pipeline.Named[int](name, &inspected[int]{d})
}

// onlyGauges is a strategy that has gauges and is no Inspector.
type onlyGauges struct{ pipeline.Strategy[int] }

func (onlyGauges) Gauges() []telemetry.Gauge {
	return []telemetry.Gauge{{Name: "shop.carts", State: "open", Value: 2}, {Name: "orders", Value: 3}}
}

func snapshotOf[T any](p *pipeline.Pipeline[T]) inspect.Pipeline { return p.Snapshot().Pipelines[0] }

func timeLimit[T any](d time.Duration) pipeline.Strategy[T] {
	return timeout.New(timeout.Options[T]{Timeout: d})
}

func TestASnapshotSeesThroughWrappers(t *testing.T) {
	for name, opts := range map[string]pipeline.Options{"no listeners": {}, "listeners": quiet()} {
		untyped := build(t, opts, pipeline.Named("deep", timeLimit[any](time.Second)))
		inner := build(t, opts, retry.New(retry.Options[int]{MaxRetryAttempts: 2}), pipeline.Adapt[int](untyped.AsStrategy()))
		got := snapshotOf(build(t, pipeline.Options{Name: "users", Instance: "eu"},
			pipeline.Named("total", timeLimit[int](time.Minute)),
			pipeline.Adapt[int](pipeline.Named("guard", breaker.New(breaker.Defaults[any]()))),
			inner.AsStrategy()))

		var layers []string
		for _, l := range got.Layers {
			layers = append(layers, l.Name+" "+l.Kind)
			assert.NotEmpty(t, l.Summary, l.Name)
		}
		assert.Equal(t, []string{"total timeout", "guard breaker", "retry retry", "deep timeout"}, layers, name)
		assert.Equal(t, "users eu", got.Name+" "+got.Instance)
		assert.Equal(t, []inspect.Setting{{Name: "Timeout", Value: "1s"}}, got.Layers[3].Settings)
		assert.Equal(t, "closed", got.Layers[1].States[0].Status)
		assert.Equal(t, inspect.Bounds{Calls: 3, Time: 3 * time.Second}, got.Bounds)
	}
}

func TestLayersOfOneNameCanBeToldApart(t *testing.T) {
	circuits := make([]breaker.Circuit, 4)
	var layers []pipeline.Strategy[int]
	for i, name := range []string{"a", "a#2", "a", "a"} {
		opts := breaker.Defaults[int]()
		opts.Name, opts.Circuit = name, &circuits[i]
		layers = append(layers, plain(t, breaker.New(opts)).AsStrategy())
	}
	got := snapshotOf(plain(t, layers...))
	for i, l := range got.Layers {
		require.Equal(t, breaker.Closed, circuits[i].State())
		require.NoError(t, got.Apply(t.Context(), inspect.Command{Action: inspect.HoldOpen, Layer: l.Name}))
		assert.Equal(t, breaker.Isolated, circuits[i].State(), l.Name)
	}
	assert.Equal(t, []string{"a", "a#2", "a#3", "a#4"}, []string{got.Layers[0].Name, got.Layers[1].Name, got.Layers[2].Name, got.Layers[3].Name})
}

func TestAPipelineThatWasNotBuiltShowsNothing(t *testing.T) {
	for _, p := range []*pipeline.Pipeline[int]{nil, {}} {
		assert.Empty(t, p.Snapshot().Pipelines)
		assert.Empty(t, p.Warnings())
	}
	text, err := json.Marshal(snapshotOf(plain[int](t)))
	require.NoError(t, err)
	assert.JSONEq(t, `{"name": "", "layers": [], "bounds": {"calls": 1, "time_ns": 0}}`, string(text))
}

func TestACustomInspectorJoinsTheSnapshot(t *testing.T) {
	var place inspect.Place
	opts, events := listen("p")
	p := build(t, opts, timeLimit[int](time.Minute), telling("mine", inspect.Details{
		DryRun: true,
		States: slices.Values([]inspect.State{
			{Key: "b", Readings: []inspect.Reading{{Name: "carts", Value: 1.2}, {Name: "other", Value: 9}}},
			{Key: "a", Readings: []inspect.Reading{{Name: "carts", Value: 1.4}}, Actions: []inspect.Action{"flush"}},
			{Key: "c", Health: inspect.Failing},
		}),
		Gauges:   map[string]string{"carts": "shop.carts"},
		Warnings: func(at inspect.Place) []inspect.Warning { place = at; return nil },
		Bounds:   func(_ inspect.Place, inner inspect.Bounds) inspect.Bounds { return inner.Repeat(2) },
		Control: func(ctx context.Context, c inspect.Command) error {
			pipeline.From(ctx).Report(telemetry.Event{Name: "OnFlush", Key: c.Key})
			return errStop
		},
	}), timeLimit[int](time.Second))

	got := snapshotOf(p)
	mine := got.Layers[1]
	assert.True(t, mine.DryRun)
	assert.Equal(t, "cab", mine.States[0].Key+mine.States[1].Key+mine.States[2].Key)
	assert.Equal(t, inspect.Bounds{Calls: 2, Time: 2 * time.Second}, got.Bounds)
	assert.Equal(t, []any{"timeout", "timeout#2", time.Minute}, []any{place.NearestOuter("timeout"), place.NearestInner("timeout"), place.Timeout})

	require.ErrorIs(t, got.Apply(t.Context(), inspect.Command{Action: "flush", Key: "a"}), errStop)
	require.Len(t, events.Named("OnFlush"), 1)
	assert.Equal(t, telemetry.Source{Pipeline: "p", Strategy: "mine"}, events.Named("OnFlush")[0].Source)

	var gauges []telemetry.Gauge
	for _, g := range p.Gaugers() {
		gauges = append(gauges, g.Gauges()...)
	}
	require.Len(t, gauges, 1)
	assert.IsType(t, new(inspected[int]), gauges[0].Owner)
	assert.Equal(t, telemetry.Gauge{Name: "shop.carts", Value: 3, Additive: true, Owner: gauges[0].Owner}, gauges[0])
}

func TestAStateWithNoControlCannotBeHeld(t *testing.T) {
	p := plain(t, telling("mine", inspect.Details{States: slices.Values([]inspect.State{{Actions: []inspect.Action{inspect.Drain}}})}))
	assert.EqualError(t, snapshotOf(p).Apply(t.Context(), inspect.Command{Action: inspect.Drain}), `the layer "mine" has no controls`)
}

func TestGaugesAloneShowAsReadings(t *testing.T) {
	got := snapshotOf(plain(t, pipeline.Named[int]("shop", onlyGauges{twice[int]()})))
	require.Len(t, got.Layers[0].States, 1)
	assert.Equal(t, []inspect.Reading{{Name: "carts_open", Value: 2}, {Name: "orders", Value: 3}}, got.Layers[0].States[0].Readings)
}

func TestOnlyASnapshotReadsState(t *testing.T) {
	reads := 0
	p := build(t, quiet(), telling("mine", inspect.Details{States: func(func(inspect.State) bool) { reads++ }}))
	succeed(t, p, one)
	p.Warnings()
	require.Zero(t, reads)
	p.Snapshot()
	succeed(t, p, one)
	assert.Equal(t, 1, reads)
}

func TestSnapshotsChangeNoOutcomeOrEvent(t *testing.T) {
	run := func(look bool) (history []string) {
		synctest.Test(t, func(t *testing.T) {
			stack := standard.Defaults[int]()
			stack.Budget = &budget.Options{Capacity: 3, Ratio: 0.5, Window: time.Second}
			stack.Limiter = limiter.NewRate(limiter.RateOptions{Limit: 4, Period: time.Second})
			stack.Pool = balancer.NewPool(balancer.PoolOptions{Endpoints: []balancer.Endpoint{{Name: "a"}, {Name: "b"}}})
			opts := withListener(func(_ context.Context, e telemetry.Event) {
				history = append(history, fmt.Sprint(e.Name, e.Key, e.Delay))
			})
			opts.Randomizer = randomizer.Seeded(1)
			p := build(t, opts, standard.New(stack))
			for i := range 150 {
				_, err := p.Execute(t.Context(), func(context.Context) (int, error) { return 0, []error{nil, errBoom}[i/40%2] })
				history = append(history, fmt.Sprint(err))
				if time.Sleep(125 * time.Millisecond); look {
					p.Snapshot()
				}
				time.Sleep(125 * time.Millisecond)
			}
		})
		return history
	}
	assert.Equal(t, run(false), run(true))
}
