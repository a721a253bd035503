package balancer_test

import (
	"context"
	"fmt"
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
	"github.com/holdfast/holdfast/strategy/hedge"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/standard"
	"github.com/holdfast/holdfast/strategy/waiter"
	"github.com/holdfast/holdfast/telemetry"
)

func TestConformance(t *testing.T) {
	for _, names := range [][]string{{"a"}, {"a", "b", "c"}} {
		pipelinetest.Check(t, func() pipeline.Strategy[int] { return balancer.New(balancer.Options[int]{Pool: poolOf(names...)}) })
	}
}

func TestRetriesGoThroughTheTiersAndRepeatNoEndpoint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := named("a", "b", "c", "d")
		opts.Endpoints[0].Weight, opts.Endpoints[2].Tier, opts.Endpoints[3].Tier = 1000, 1, 7
		r := newRig(t, retries(3), over(balancer.NewPool(opts)))
		r.set(failWith(errDown), "a", "b", "c", "d")
		_, _ = r.request()
		assert.Equal(t, []string{"a", "b", "c", "d"}, r.takeCalls())
		for range 8 { // It holds while they are ejected, too.
			_, _ = r.request()
			assert.ElementsMatch(t, []string{"a", "b", "c", "d"}, r.takeCalls())
		}
	})
}

func TestHedgesThatStartTogetherGetDifferentEndpoints(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, hedge.New(hedge.Options[string]{MaxHedgedAttempts: 2, Unbudgeted: true}), over(poolOf("a", "b", "c")))
		r.set(taking(time.Second), "a", "b", "c")
		for range 50 {
			_, err := r.request()
			require.NoError(t, err)
			assert.ElementsMatch(t, []string{"a", "b", "c"}, r.takeCalls())
		}
	})
}

func TestARetryPrefersAStrayFailureToAnEjectedEndpoint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, retries(1), over(tiersOf("dead", "good")))
		r.set(failWith(errDown), "dead")
		r.traffic(100 * time.Millisecond)
		r.set(func(ctx context.Context) error { return map[int]error{0: errDown}[pipeline.Attempt(ctx)] }, "good")
		_, err := r.request()
		require.NoError(t, err)
		assert.Equal(t, []string{"good", "good"}, r.takeCalls())
	})
}

func TestEachPollOfAWaiterStartsAtTheFirstTier(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := waiter.Defaults[string]()
		opts.MaxAttempts, opts.Acceptors = 3, []waiter.Acceptor[string]{{State: waiter.Success, Matcher: predicate.Results(func(string) bool { return false })}}
		r := newRig(t, waiter.New(opts), over(tiersOf("a", "b")))
		_, _ = r.request()
		assert.Equal(t, []string{"a", "a", "a"}, r.takeCalls())
	})
}

func stackOver(pool *balancer.Pool) standard.Options[string] {
	opts := standard.Defaults[string]()
	opts.Pool, opts.Retry.UseJitter = pool, false
	return opts
}

func TestAnOpenCircuitMovesTheAttemptOnAtOnceAndForFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := stackOver(tiersOf("a", "b"))
		opts.Breaker.ConsecutiveFailures, opts.Breaker.ConsecutiveDuration = 1, 0
		opts.Retry = nil
		r := newRig(t, standard.New(opts))
		r.set(failWith(errDown), "a")
		_, err := r.request()
		require.ErrorIs(t, err, errDown)

		start := time.Now()
		name, err := r.request()
		require.NoError(t, err)
		assert.Equal(t, "b", name)
		assert.Zero(t, time.Since(start), "it does not wait out the grace period")
	})
}

func TestAFullLimitMovesTheAttemptOnWithoutARetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := stackOver(tiersOf("a", "b"))
		opts.Limiter = limiter.NewRate(limiter.RateOptions{Limit: 2, Period: time.Hour, Key: balancer.Chosen, MaxKeys: 2})
		r := newRig(t, standard.New(opts))
		var err error
		for range 5 {
			_, err = r.request()
		}
		assert.Equal(t, []string{"a", "a", "b", "b"}, r.takeCalls())
		require.ErrorIs(t, err, limiter.ErrRateLimited)
		assert.Empty(t, r.events.Named(telemetry.OnRetry))
	})
}

func TestWhenEveryCircuitIsOpenTheCallWaitsForOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		circuits := breaker.NewCircuits(breaker.CircuitsOptions{Key: balancer.Chosen, MaxKeys: 2})
		r := newRig(t, over(tiersOf("a", "b")), breaker.New(breaker.Options[string]{
			ConsecutiveFailures: 1, BreakDuration: time.Second, MaxWait: time.Minute, Circuits: circuits,
		}))
		r.set(failWith(errDown), "a", "b")
		for range 2 {
			_, _ = r.request()
		}
		r.set(nil, "a", "b")
		start := time.Now()
		name, err := r.request()
		require.NoError(t, err)
		assert.Equal(t, "a", name)
		assert.Equal(t, time.Second, time.Since(start))
	})
}

func TestALimitThatAllShareIsAskedABoundedNumberOfTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, over(manyEndpoints(1000)), limiter.New(limiter.Options[string]{Limiter: limiter.NewRate(limiter.RateOptions{Limit: 1, Period: time.Hour})}))
		_, _ = r.request()
		_, err := r.request()
		require.ErrorIs(t, err, limiter.ErrRateLimited)
		assert.Len(t, r.events.Named(limiter.OnRateLimiterRejected), 16)
	})
}

func TestAHintRestsOnlyItsEndpoint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := tiersOf("a", "b")
		r := newRig(t, standard.New(stackOver(pool)))
		r.set(failWith(outcome.WithRetryAfter(errDown, time.Minute)), "a")
		start := time.Now()
		name, err := r.request()
		require.NoError(t, err)
		assert.Equal(t, "b", name)
		assert.Equal(t, 100*time.Millisecond, time.Since(start), "only the backoff")
		assert.Equal(t, balancer.Resting, stateOf(pool, "a"))

		r.set(nil, "a")
		assert.Zero(t, r.traffic(59 * time.Second)["a"])
		r.traffic(12 * time.Second)
		assert.Zero(t, r.traffic(time.Second)["b"])
	})
}

func TestHintsAmongSuccessesRestNoEndpoint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, over(poolOf("a", "b", "c")))
		r.traffic(time.Second)
		var calls atomic.Int64
		r.set(func(context.Context) error {
			if calls.Add(1)%50 == 0 {
				return outcome.WithRetryAfter(errDown, time.Minute)
			}
			return nil
		}, "a", "b", "c")
		r.traffic(10 * time.Second)
		assert.Empty(t, r.events.Named(balancer.OnEndpointResting))
	})
}

func TestARunOfHintsRestsAnEndpointThatWasSucceeding(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := tiersOf("a", "b")
		r := newRig(t, over(pool))
		r.traffic(time.Second)
		r.set(failWith(outcome.WithRetryAfter(errDown, time.Minute)), "a")
		assert.Equal(t, balancer.PoolDefaults().ConsecutiveFailures, r.traffic(59 * time.Second)["a"])
		assert.Equal(t, balancer.Resting, stateOf(pool, "a"))
	})
}

func TestACallObeysTheHintsOfEndpointsThatDoNotRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, retries(2), over(poolOf("a", "b")))
		r.traffic(time.Second)
		r.set(failWith(outcome.WithRetryAfter(errDown, time.Minute)), "a")
		r.set(failWith(outcome.WithRetryAfter(errDown, 2*time.Second)), "b")
		start := time.Now()
		_, err := r.request()
		require.ErrorIs(t, err, errDown)
		calls := r.takeCalls()
		require.ElementsMatch(t, []string{"a", "b", "b"}, calls)
		assert.Equal(t, "b", calls[2])
		assert.Equal(t, 2*time.Second, time.Since(start))
		assert.Empty(t, r.events.Named(balancer.OnEndpointResting))
	})
}

func TestWhenAllRestTheRetryWaitsForTheFirstToReturn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, retries(2), over(tiersOf("a", "b")))
		r.set(func(ctx context.Context) error {
			return map[int]error{0: outcome.WithRetryAfter(errDown, 2*time.Second)}[pipeline.Attempt(ctx)]
		}, "a")
		r.set(failWith(outcome.WithRetryAfter(errDown, time.Hour)), "b")
		start := time.Now()
		_, err := r.request()
		require.NoError(t, err)
		assert.Equal(t, []string{"a", "b", "a"}, r.takeCalls())
		assert.Equal(t, 2*time.Second, time.Since(start))
	})
}

func TestTheHintOfALoneEndpointIsWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, retries(1), over(poolOf("a")))
		r.set(failWith(outcome.WithRetryAfter(errDown, time.Hour)), "a")
		start := time.Now()
		_, _ = r.request()
		assert.Equal(t, time.Hour, time.Since(start))
	})
}

func TestChosenIsThatOfTheNearestBalancer(t *testing.T) {
	var outer string
	between := pipeline.StrategyFunc[string](func(ctx pipeline.Context, next pipeline.Next[string]) outcome.Outcome[string] {
		outer = balancer.Chosen(ctx)
		assert.NotContains(t, fmt.Sprint(ctx), "{", "a context prints no fields")
		return next.Call(ctx)
	})
	inner, err := newRig(t, over(poolOf("region")), between, over(poolOf("replica"))).request()
	require.NoError(t, err)
	assert.Equal(t, []string{"region", "replica", ""}, []string{outer, inner, balancer.Chosen(t.Context())})
}

func TestAPanicLeavesNoCallInFlight(t *testing.T) {
	pool := poolOf("a")
	r := newRig(t, over(pool))
	r.set(func(context.Context) error { panic("boom") }, "a")
	assert.PanicsWithValue(t, "boom", func() { _, _ = r.request() })
	assert.Zero(t, pool.Endpoints()[0].InFlight)
}

func manyEndpoints(n int) *balancer.Pool {
	var names []string
	for i := range n {
		names = append(names, fmt.Sprint(i))
	}
	return poolOf(names...)
}

func TestAChoiceAllocatesOnce(t *testing.T) {
	allocs := func(strategies ...strategy) float64 {
		p, ctx := pipeline.Must(pipeline.New(pipeline.Options{}, strategies...)), context.Background()
		return testing.AllocsPerRun(1000, func() {
			_, _ = p.Execute(ctx, func(ctx context.Context) (string, error) { return balancer.Chosen(ctx), nil })
		})
	}
	for _, n := range []int{2, 1000} {
		assert.LessOrEqual(t, allocs(over(manyEndpoints(n)))-allocs(), 1.0)
	}
}

func TestAWaiterInsideDoesNotMakeAnEndpointRefuseTwice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := waiter.Defaults[string]()
		opts.MaxAttempts, opts.Acceptors = 2, []waiter.Acceptor[string]{{State: waiter.Success, Matcher: predicate.Results(func(string) bool { return true })}}
		var asked []string
		refuse := pipeline.StrategyFunc[string](func(ctx pipeline.Context, _ pipeline.Next[string]) outcome.Outcome[string] {
			asked = append(asked, balancer.Chosen(ctx))
			return outcome.Outcome[string]{Err: outcome.ErrRejected}
		})
		_, _ = newRig(t, over(tiersOf("a", "b")), waiter.New(opts), refuse).request()
		assert.Equal(t, []string{"a", "a", "b", "b"}, asked)
	})
}
