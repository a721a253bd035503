package registry_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/registry"
)

type audit struct{ handling bool }

type auditOptions struct{ OnAudit func(audit) }

func TestCustomStrategyHasItsOwnHookAndTheCallersHandling(t *testing.T) {
	var heard []audit
	r := newRegistry(t, pipeline.Options{},
		registry.Func[any]("note", func(a audit) { heard = append(heard, a) }),
		registry.Strategy("audit", auditOptions{}, func(o auditOptions, _ *struct{}) (pipeline.Strategy[any], error) {
			return pipeline.StrategyFunc[any](func(ctx pipeline.Context, next pipeline.Next[any]) outcome.Outcome[any] {
				o.OnAudit(audit{handling: registry.HandlingOf(ctx).ShouldHandle != nil})
				return next.Call(ctx)
			}), nil
		}))
	load(t, r, "audit: {on_audit: note}")
	p, err := registry.Get(r, "p", registry.Handling[string]{ShouldHandle: predicate.Timeouts[string]()})
	require.NoError(t, err)
	assert.Equal(t, 1, calls(t, p, succeed))
	assert.Equal(t, []audit{{handling: true}}, heard)

	require.ErrorContains(t, r.Load(t.Context(), file("retry: {on_retry: note}")), "a registered function that fits here")
}

func TestBreakerFromAFileCountsTheDependencysFaults(t *testing.T) {
	for _, strategy := range []string{"breaker: {consecutive_failures: 1}", "standard: {retry: false, breaker: {consecutive_failures: 1, consecutive_duration: 0s, break_duration: 1h, max_break_duration: 1h}}"} {
		r := newRegistry(t, pipeline.Options{})
		load(t, r, strategy)
		p := get[string](t, r).WithClassifier(func(o outcome.Outcome[string]) (outcome.Kind, bool) { return outcome.KindOverloaded, o.Err == nil })
		assert.Equal(t, 1, calls(t, p, func(context.Context) (string, error) { return "", outcome.ErrRejected }))
		assert.Equal(t, 1, calls(t, p, succeed))
		assert.Zero(t, calls(t, p, succeed), strategy)
	}
}

func TestFuncTakesANamedTypeAndRefusesWhatIsNoFunction(t *testing.T) {
	type rule func(predicate.Arguments[string]) bool
	r := newRegistry(t, pipeline.Options{}, registry.Func[string]("always", rule(func(predicate.Arguments[string]) bool { return true })))
	load(t, r, "retry: {should_handle: always, delay: 0s}")
	assert.Equal(t, 4, calls(t, get[string](t, r), succeed))

	_, err := registry.New(pipeline.Options{}, registry.Func[any]("three", 3))
	require.ErrorContains(t, err, "has the type int: must be a function")
}

func TestAPredicateThatAFileNamesTwiceIsAskedOnceForEachOutcome(t *testing.T) {
	asked, runs := 0, 0
	r, err := registry.New(pipeline.Options{}, registry.Func[string]("busy", func(a predicate.Arguments[string]) bool {
		asked++
		return a.Outcome.Value == "busy"
	}))
	require.NoError(t, err)
	require.NoError(t, r.Load(t.Context(), []byte("version: 1\npipelines: {p: [retry: {delay: 0s, should_handle: busy}, breaker: {should_handle: busy}]}")))
	_, err = pipeline.Must(registry.Get(r, "p", registry.Handling[string]{})).Execute(t.Context(), func(context.Context) (string, error) {
		runs++
		return "busy", nil
	})
	require.NoError(t, err)
	assert.Equal(t, []int{4, 4}, []int{runs, asked})
}
