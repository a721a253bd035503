package balancer_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/balancer"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/standard"
)

func TestEndpointsThatStayKeepTheirState(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := poolOf("a", "b")
		r := newRig(t, over(pool))
		r.set(failWith(errDown), "a")
		r.traffic(500 * time.Millisecond)
		next := named("c", "a")
		require.NoError(t, pool.Configure(next))
		next.Endpoints[0].Name = "the pool has its own copy"
		assert.Equal(t, []balancer.EndpointState{
			{Endpoint: balancer.Endpoint{Name: "c"}}, {Endpoint: balancer.Endpoint{Name: "a"}, State: balancer.Ejected},
		}, pool.Endpoints())
		assert.Equal(t, map[string]int{"c": 30}, r.traffic(300*time.Millisecond))
	})
}

func TestANewEndpointEndsAnOutageAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := poolOf("a")
		r := newRig(t, over(pool))
		r.set(failWith(errDown), "a")
		r.traffic(5 * time.Second)
		require.NoError(t, pool.Configure(named("b")))
		assert.Equal(t, map[string]int{"b": 10}, r.traffic(100*time.Millisecond))
	})
}

func TestAnEmptyPoolSaysSo(t *testing.T) {
	opts := balancer.Defaults[string]()
	r := newRig(t, balancer.New(opts))
	_, err := r.request()
	require.ErrorIs(t, err, balancer.ErrNoEndpoints)
	assert.Equal(t, outcome.KindRejected, outcome.KindOf(err))
	require.NoError(t, opts.Pool.Configure(named("a")))
	name, err := r.request()
	require.NoError(t, err)
	assert.Equal(t, "a", name)
}

func TestInvalidOptionsAreNamed(t *testing.T) {
	bad := balancer.PoolOptions{
		Endpoints:     []balancer.Endpoint{{Name: "a"}, {Name: "a", Weight: -1}, {Tier: -1}},
		BreakDuration: time.Minute, MaxBreakDuration: time.Second, SlowStart: -1,
	}
	const want = `Endpoints[1].Name is "a", as is that of endpoint 0: must be unique
Endpoints[1].Weight is -1: must be at least 0
Endpoints[2].Name is empty
Endpoints[2].Tier is -1: must be at least 0
MaxBreakDuration is 1s: must be 0 or at least BreakDuration, 1m0s
SlowStart is -1ns: must be from 0 to 24h`
	pool := poolOf("kept")
	require.EqualError(t, pool.Configure(bad), want)
	assert.Len(t, pool.Endpoints(), 1)

	shared := breaker.Defaults[string]()
	shared.Circuit = new(breaker.Circuit)
	for want, opts := range map[string]balancer.Options[string]{
		"Pool is nil":              {},
		"was not made by NewPool":  {Pool: new(balancer.Pool)},
		"Pool.Endpoints[1].Name":   {Pool: balancer.NewPool(bad)},
		"must have at most 10000":  {Pool: manyEndpoints(10_001)},
		"Breaker has a Circuit or": {Pool: pool, Breaker: &shared},
	} {
		_, err := pipeline.New(pipeline.Options{}, balancer.New(opts))
		assert.ErrorContains(t, err, want)
	}
}

func TestAnEndpointWithZeroWeightGetsNoCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := named("a", "b")
		opts.Endpoints[0].Weight = balancer.ZeroWeight
		pool := balancer.NewPool(opts)
		r := newRig(t, retries(2), over(pool))
		r.set(failWith(errDown), "b")
		assert.Zero(t, r.traffic(5 * time.Second)["a"], "not even when the other is down")
		assert.Equal(t, []string{"b ejected failing", "a unused healthy"}, newRig(t, over(pool)).shown())

		opts.Endpoints[1].Weight = balancer.ZeroWeight
		require.NoError(t, pool.Configure(opts))
		assert.Greater(t, r.traffic(time.Second)["a"], 95, "weights that are all zero are equal")
	})
}

func TestReplacingAWholeTierSendsNoCallsToTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool, next := tiersOf("old", "standby"), named("new", "standby")
		r := newRig(t, over(pool))
		r.traffic(time.Second)
		next.Endpoints[1].Tier = 1
		require.NoError(t, pool.Configure(next))
		assert.Equal(t, map[string]int{"new": 100}, r.traffic(time.Second))
	})
}

func TestTheStateOfAReplacedEndpointGoes(t *testing.T) {
	for _, tenant := range []func(context.Context) string{nil, func(context.Context) string { return "acme" }} {
		synctest.Test(t, func(t *testing.T) {
			pool := poolOf("dead")
			opts := stackOver(pool)
			opts.Key, opts.Breaker.ConsecutiveFailures, opts.Breaker.ConsecutiveDuration = tenant, 2, 0
			r := newRig(t, standard.New(opts))
			keysOf := func(name string) (layers []string) {
				for _, l := range r.pipeline.Snapshot().Pipelines[0].Layers {
					if slices.ContainsFunc(l.States, func(s inspect.State) bool { return strings.HasSuffix(s.Key, name) }) {
						layers = append(layers, l.Name)
					}
				}
				return layers
			}
			r.set(failWith(errDown), "dead")
			r.traffic(5 * time.Second)
			require.Equal(t, []string{"balancer", "breaker", "limiter"}, keysOf("dead"))

			require.NoError(t, pool.Configure(named("new")))
			r.traffic(time.Second)
			assert.Empty(t, keysOf("dead"))
			assert.Len(t, keysOf("new"), 3)
			for _, l := range r.pipeline.Snapshot().Pipelines[0].Layers {
				for _, s := range l.States {
					assert.Equal(t, inspect.Healthy, s.Health, l.Name)
				}
			}
		})
	}
}

func TestALimitThatIsNotKeyedByEndpointOutlastsIt(t *testing.T) {
	pool := poolOf("old")
	perTenant := limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1, MaxKeys: 1, Key: func(context.Context) string { return "acme" }})
	r := newRig(t, over(pool), limiter.New(limiter.Options[string]{Limiter: perTenant}))
	_, err := r.request()
	require.NoError(t, err)
	require.NoError(t, pool.Configure(named("new")))
	assert.Equal(t, "acme", r.pipeline.Snapshot().Pipelines[0].Layers[1].States[0].Key)
}
