package balancer_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/balancer"
)

// everyNth gives every nth request the route "rare", and the others "common".
func everyNth(n int) func(int) string {
	return func(i int) string { return map[bool]string{true: "rare", false: "common"}[i%n == 0] }
}

func byRoute(rare, common func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		if pipeline.Route(ctx) == "rare" {
			return rare(ctx)
		}
		return common(ctx)
	}
}

func TestLikeReplicasShareQuickAndSlowCallsEvenly(t *testing.T) {
	for name, route := range map[string]func(int) string{"one route": nil, "invented routes": func(i int) string { return fmt.Sprint(i) }} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, over(poolOf("a", "b", "c", "d")))
			r.route = route
			r.set(func(ctx context.Context) error {
				return taking(map[bool]time.Duration{true: 800 * time.Millisecond, false: 5 * time.Millisecond}[rand.IntN(5) == 0])(ctx)
			}, "a", "b", "c", "d")
			for span := range 6 {
				counts := r.traffic(10 * time.Second)
				for _, e := range []string{"a", "b", "c", "d"} {
					assert.InDelta(t, 250, counts[e], 125, "%s, span %d", name, span)
				}
			}
		})
	}
}

func TestAnEndpointIsSlowByTheStandardOfEachRoute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, over(poolOf("a", "b")))
		r.route = everyNth(2)
		r.set(byRoute(taking(time.Millisecond), taking(10*time.Millisecond)), "a", "b")
		r.traffic(5 * time.Second)
		r.set(byRoute(taking(5*time.Millisecond), taking(50*time.Millisecond)), "a")
		r.traffic(5 * time.Second)
		assert.Less(t, r.traffic(10 * time.Second)["a"], 50)
	})
}

func TestARouteThatFailsEverywhereEjectsNothing(t *testing.T) {
	for name, trouble := range map[string]func(context.Context) error{"fails": failWith(errDown), "hangs": taking(time.Minute)} {
		synctest.Test(t, func(t *testing.T) {
			opts := named("a", "b", "c", "standby")
			opts.Endpoints[3].Tier = 1
			r := newRig(t, retries(1), over(balancer.NewPool(opts)))
			r.route = everyNth(20)
			r.traffic(5 * time.Second)
			r.set(byRoute(taking(0), trouble), "a", "b", "c", "standby")
			r.traffic(time.Minute)
			assert.Empty(t, r.events.Named(balancer.OnEndpointEjected), name)
		})
	}
}

func TestADeadEndpointIsEjectedAndReturnsBesideARouteThatFailsEverywhere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := poolOf("a", "b", "c")
		r, usual := newRig(t, over(pool)), byRoute(taking(0), failWith(errDown))
		r.route = everyNth(23)
		r.set(usual, "a", "b", "c")
		r.traffic(5 * time.Second)
		r.set(failWith(errDown), "a")
		r.traffic(20 * time.Second)
		require.Equal(t, balancer.Ejected, stateOf(pool, "a"))
		r.set(usual, "a")
		r.traffic(20 * time.Second)
		assert.Equal(t, balancer.Serving, stateOf(pool, "a"), "the failing route uses up no probe")
	})
}

func TestAnOutageOfEveryRouteEjectsEveryEndpoint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, over(poolOf("a", "b")))
		r.route = everyNth(20)
		r.traffic(time.Second)
		r.set(failWith(errDown), "a", "b")
		r.traffic(time.Second)
		assert.Len(t, r.events.Named(balancer.OnEndpointEjected), 2)
	})
}

func TestARouteThatHasWrittenIsNotUsedForProbes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, lost := newRig(t, over(tiersOf("a", "b"))), 0
		write := func(ctx context.Context) error {
			pipeline.SetRepeatable(ctx, false)
			if balancer.Chosen(ctx) == "b" {
				return nil
			}
			lost++
			return errDown
		}
		r.route = everyNth(7)
		r.set(byRoute(failWith(errDown), write), "a")
		r.set(byRoute(taking(0), write), "b")
		r.traffic(500 * time.Millisecond)
		lost = 0
		assert.Positive(t, r.traffic(time.Minute)["a"])
		assert.Zero(t, lost)
	})
}

func TestSlowCallsThatEndTogetherDoNotMakeAnEndpointSlow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, calls := newRig(t, over(poolOf("a"))), new(atomic.Int64)
		r.set(func(ctx context.Context) error {
			return taking(map[bool]time.Duration{true: 5 * time.Second, false: 5 * time.Millisecond}[calls.Add(1)%5 == 0])(ctx)
		}, "a")
		r.traffic(10 * time.Second)
		assert.Contains(t, r.states()[0].Readings, inspect.Reading{Name: "share_percent", Value: 100})
	})
}
