package admin

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/predicate"
	"github.com/holdfast/holdfast/strategy/balancer"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/strategy/cache"
	"github.com/holdfast/holdfast/strategy/fallback"
	"github.com/holdfast/holdfast/strategy/hedge"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/strategy/timeout"
)

func TestAPipelineWithNoStateIsJudgedByItsCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := NewHistory()
		fine, down := pipeline.Must(pipeline.New[int](heardBy(h, "fine"))), pipeline.Must(pipeline.New[int](heardBy(h, "down")))
		c := newClient(t, Options{History: h}, fine, down)
		calls := func(n int, result error) inspect.Health {
			for range n {
				_ = call(down, "", result)
			}
			return c.json("pipeline=down").Pipelines[0].Health
		}

		assert.Equal(t, inspect.Healthy, calls(4, errors.New("boom")), "too few to judge")
		assert.Equal(t, inspect.Failing, calls(1, errors.New("boom")))
		assert.Equal(t, []string{"down", "fine"}, c.json("").names())
		assert.Equal(t, healthCounts{Failing: 1, Healthy: 1}, c.json("").Counts)
		assert.Contains(t, c.page(""), "5 of 5 calls in the last 30s failed or were refused")
		assert.Equal(t, inspect.Degraded, calls(5, nil))
		time.Sleep(time.Minute)
		assert.Equal(t, inspect.Healthy, calls(0, nil))
	})
}

func TestUnnamedPipelinesAreNotJudgedByEachOthersCalls(t *testing.T) {
	h := NewHistory()
	idle, down := pipeline.Must(pipeline.New[int](heardBy(h, ""))), pipeline.Must(pipeline.New[int](heardBy(h, "")))
	for range 10 {
		_ = call(down, "", errors.New("boom"))
	}
	got := newClient(t, Options{History: h}, idle, down).json("")
	assert.Equal(t, healthCounts{Healthy: 2}, got.Counts)
	assert.Equal(t, []string{"2 pipelines have no name, so they share one history: set Name in their options"}, got.Problems)
}

// judged makes 40 calls, 100 ms apart, and returns the pipeline as the JSON has it, and the page.
func judged(t *testing.T, op func(ctx context.Context, n int) (int, error), strategies ...pipeline.Strategy[int]) (v pipelineView, page string) {
	t.Helper()
	h := NewHistory()
	p := pipeline.Must(pipeline.New(heardBy(h, "p"), strategies...))
	for n := range 40 {
		_, _ = p.Execute(t.Context(), func(ctx context.Context) (int, error) { return op(ctx, n) })
		time.Sleep(100 * time.Millisecond)
	}
	c := newClient(t, Options{History: h}, p)
	return c.json("").Pipelines[0], c.page("")
}

func TestCallersAndTheDependencyAreJudgedApart(t *testing.T) {
	type strategies = []pipeline.Strategy[int]
	const healthy, degraded, failing = inspect.Healthy, inspect.Degraded, inspect.Failing
	standIn := func() pipeline.Strategy[int] {
		return fallback.New(fallback.Options[int]{Action: func(predicate.Arguments[int]) (int, error) { return 1, nil }})
	}
	fuse := func() pipeline.Strategy[int] {
		return breaker.New(breaker.Options[int]{ConsecutiveFailures: 5, BreakDuration: time.Hour})
	}
	isZero := func(a predicate.Arguments[int]) bool { return a.Outcome.Value == 0 }
	once, onZero := retry.New(retry.Options[int]{MaxRetryAttempts: 1}), retry.New(retry.Options[int]{MaxRetryAttempts: 2, ShouldHandle: isZero})
	down := func(context.Context, int) (int, error) { return 0, errDown }
	secondTime := func(ctx context.Context, _ int) (int, error) { return pipeline.Attempt(ctx), nil }

	for name, test := range map[string]struct {
		strategies                  strategies
		op                          func(context.Context, int) (int, error)
		whole, callers, dependency  inspect.Health
		ofCallers, ofDependency, at string
	}{
		"all is well": {strategies{once}, secondTime, healthy, healthy, healthy, "40 of 40 calls in the last 30s succeeded", "had no failure", ""},
		"a fallback": {
			strategies{standIn(), once}, down, degraded, degraded, failing,
			"40 of 40 calls in the last 30s got a fallback", "40 of 40 calls in the last 30s met a failure", "at <bdi>retry</bdi>: the dependency is down",
		},
		"an open circuit behind a fallback": {strategies{standIn(), fuse()}, down, degraded, degraded, failing, "got a fallback", "5 of 5 calls", "at <bdi>fallback"},
		"an open circuit":                   {strategies{fuse()}, down, failing, failing, failing, "failed or were refused", "5 of 5 calls", "at <bdi>breaker"},
		"retries on results run out": {
			strategies{onZero}, func(context.Context, int) (int, error) { return 0, nil }, degraded, degraded, failing,
			"40 of 40 calls in the last 30s ran out of retries", "met a failure", "an unwanted result",
		},
		"retries save every call": {strategies{onZero}, secondTime, degraded, healthy, degraded, "succeeded", "another attempt saved 40", "at <bdi>retry"},
		"a first attempt outlasts its failed hedge": {
			strategies{hedge.New(hedge.Options[int]{MaxHedgedAttempts: 1, Delay: time.Millisecond, ShouldHandle: isZero})},
			func(ctx context.Context, _ int) (int, error) {
				first := 1 - pipeline.Attempt(ctx)
				time.Sleep(time.Duration(first) * 10 * time.Millisecond)
				return first, nil
			}, degraded, healthy, degraded, "succeeded", "another attempt saved 40", "at <bdi>hedge",
		},
		"no layer": {nil, down, failing, failing, failing, "failed or were refused", "met a failure", "from the operation: the dependency is down"},
		"the caller's own mistakes": {
			nil, func(context.Context, int) (int, error) {
				return 0, outcome.Mark(errors.New("no such column"), outcome.KindCallerFault)
			},
			failing, failing, healthy, "failed or were refused", "not known", "no such column",
		},
		"timeouts": {
			strategies{once, timeout.New(timeout.Options[int]{Timeout: time.Millisecond})},
			func(ctx context.Context, _ int) (int, error) { <-ctx.Done(); return 0, ctx.Err() },
			failing, failing, failing, "failed or were refused", "met a failure", "at <bdi>timeout",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				v, page := judged(t, test.op, test.strategies...)
				assert.Equal(t, []inspect.Health{test.whole, test.callers, test.dependency}, []inspect.Health{v.Health, v.Callers.Health, v.Dependency.Health})
				assert.Contains(t, v.Callers.Reason, test.ofCallers)
				assert.Contains(t, v.Dependency.Reason, test.ofDependency)
				assert.Equal(t, test.whole != healthy, v.Reason != "")
				for _, want := range []string{v.Callers.Reason, v.Dependency.Reason, test.at} {
					assert.Contains(t, page, want)
				}
			})
		})
	}
}

func TestACacheHidesNoFailingSource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := cache.Defaults[int]()
		opts.Key, opts.TTL, opts.MaxStale = func(context.Context) string { return "k" }, 2*time.Second, time.Hour
		v, _ := judged(t, func(_ context.Context, n int) (int, error) {
			if n == 0 {
				return 1, nil
			}
			return 0, errDown
		}, cache.New(opts))
		assert.Equal(t, cache.OnCacheHit, onCacheHit)
		assert.Equal(t, inspect.Degraded, v.Health)
		assert.Contains(t, v.Callers.Reason, "a stale value")
		assert.Equal(t, inspect.Failing, v.Dependency.Health, "a hit is no answer of the source")
		require.NotNil(t, v.Dependency.Latest)
		assert.Equal(t, errDown.Error(), v.Dependency.Latest.Error)
	})
}

func TestOneEjectedEndpointIsDegraded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := balancer.NewPool(balancer.PoolOptions{Endpoints: []balancer.Endpoint{{Name: "a"}, {Name: "b", Tier: 1}}})
		layers := []pipeline.Strategy[int]{retry.New(retry.Options[int]{MaxRetryAttempts: 1}), balancer.New(balancer.Options[int]{Pool: pool})}
		v, page := judged(t, func(ctx context.Context, _ int) (int, error) {
			if balancer.Chosen(ctx) == "a" {
				return 0, errDown
			}
			return 1, nil
		}, layers...)
		assert.Equal(t, []inspect.Health{inspect.Degraded, inspect.Healthy, inspect.Degraded}, []inspect.Health{v.Health, v.Callers.Health, v.Dependency.Health})
		assert.Contains(t, page, "recent calls <b>40</b>")

		byState := newClient(t, Options{}, pipeline.Must(pipeline.New(pipeline.Options{}, layers...))).json("").Pipelines[0]
		assert.Equal(t, inspect.Degraded, byState.Health)
		assert.Contains(t, byState.Reason, "balancer › a is ejected: too many of its calls failed")
	})
}

func TestAHoldSaysNothingOfTheDependency(t *testing.T) {
	c := newClient(t, withControls(), keyed(pipeline.Options{}, "acme"))
	c.mustPost("action=hold_open&key=acme")
	v := c.json("").Pipelines[0]
	assert.Equal(t, []inspect.Health{inspect.Failing, inspect.Healthy}, []inspect.Health{v.Callers.Health, v.Dependency.Health})
	assert.Contains(t, v.Callers.Reason, "held open")
}

func TestARefusalThatNoLayerReportsHasItsError(t *testing.T) {
	h := NewHistory()
	p := pipeline.Must(pipeline.New(heardBy(h, "p"), retry.New(retry.Options[int]{MaxRetryAttempts: 1})))
	ctx, drain := pipeline.WithDrain(t.Context())
	drain()
	for range 10 {
		_, _ = p.Execute(ctx, func(context.Context) (int, error) { return 0, nil })
	}
	assert.Contains(t, newClient(t, Options{History: h}, p).page(""), "ago: "+outcome.ErrDrained.Error())
}

func TestACallThatWasWrongInItselfDoesNotVouchForTheDependency(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v, _ := judged(t, func(context.Context, int) (int, error) { return 0, retry.Permanent(errDown) })
		assert.Equal(t, "not known: 40 of 40 calls in the last 30s failed by the caller's fault", v.Dependency.Reason)

		v, _ = judged(t, func(_ context.Context, n int) (int, error) {
			if n < 30 {
				return 0, retry.Permanent(errDown)
			}
			return 0, nil
		})
		assert.Equal(t, "10 of 10 calls in the last 30s had no failure", v.Dependency.Reason)
	})
}
