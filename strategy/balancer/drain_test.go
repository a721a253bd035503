package balancer_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/pipeline/pipelinetest"
	"github.com/holdfast/holdfast/strategy/balancer"
	"github.com/holdfast/holdfast/telemetry"
)

func (r *rig) apply(c inspect.Command) error {
	return r.pipeline.Snapshot().Pipelines[0].Apply(r.t.Context(), c)
}

func (r *rig) drain(name string) error {
	return r.apply(inspect.Command{Action: inspect.Drain, Key: name})
}

// states leaves out the pool's circuit.
func (r *rig) states() []inspect.State {
	return slices.DeleteFunc(r.pipeline.Snapshot().Pipelines[0].Layers[0].States, func(s inspect.State) bool { return s.Kind == "circuit" })
}

func (r *rig) shown() (list []string) {
	for _, s := range r.states() {
		list = append(list, fmt.Sprint(s.Key, " ", s.Status, " ", s.Health))
	}
	return list
}

func TestADrainedEndpointGetsNoCallsUntilItIsReleased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var changes []string
		r := newRig(t, balancer.New(balancer.Options[string]{Pool: poolOf("a", "b"), OnStateChange: func(c balancer.StateChange) {
			changes = append(changes, fmt.Sprint(c.Endpoint, " ", c.To, " ", c.Reason))
		}}))
		for range 2 {
			require.NoError(t, r.drain("a"))
		}
		assert.Equal(t, []string{"a drained drained"}, changes)
		e := r.events.Named(balancer.OnEndpointDrained)[0]
		assert.Equal(t, "a: it is drained by hand", e.Key+": "+e.Reason)
		assert.Equal(t, []string{"a drained degraded", "b serving healthy"}, r.shown())
		assert.Equal(t, map[string]int{"b": 100}, r.traffic(time.Second))

		require.NoError(t, r.apply(inspect.Command{Action: inspect.Release, Key: "a"}))
		assert.Equal(t, []string{"a drained drained", "a serving released"}, changes)
		time.Sleep(time.Minute)
		assert.Greater(t, r.traffic(time.Second)["a"], 25)
	})
}

func TestCallsInFlightFinishAndDoNotEndADrain(t *testing.T) {
	for _, answer := range []error{nil, errDown, outcome.WithRetryAfter(errDown, time.Second)} {
		synctest.Test(t, func(t *testing.T) {
			pool := tiersOf("a", "b")
			r := newRig(t, over(pool))
			r.set(func(ctx context.Context) error { return errors.Join(taking(time.Second)(ctx), answer) }, "a")
			var wg sync.WaitGroup
			for range 6 {
				wg.Go(func() {
					_, err := r.request()
					assert.ErrorIs(t, err, answer)
				})
			}
			synctest.Wait()
			require.NoError(t, r.drain("a"))
			assert.Equal(t, 6, pool.Endpoints()[0].InFlight)
			wg.Wait()
			assert.Zero(t, pool.Endpoints()[0].InFlight)
			assert.Equal(t, map[string]int{"b": 300}, r.traffic(3*time.Second))
			assert.Equal(t, balancer.Drained, stateOf(pool, "a"))
		})
	}
}

func TestADrainExpiresWithNoCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := poolOf("a", "b")
		r := newRig(t, over(pool))
		require.NoError(t, r.apply(inspect.Command{Action: inspect.Drain, Key: "a", For: time.Minute}))
		time.Sleep(time.Minute)
		synctest.Wait()
		assert.Equal(t, balancer.Serving, stateOf(pool, "a"))
		assert.Len(t, r.events.Named(balancer.OnEndpointReturned), 1)
		assert.Len(t, r.events.Named(telemetry.OnHoldEnded), 1)
	})
}

func TestTheLastEndpointCannotBeDrained(t *testing.T) {
	r := newRig(t, over(poolOf("a", "b")))
	require.NoError(t, r.drain("a"))
	require.ErrorContains(t, r.drain("b"), "last endpoint")
	name, err := r.request()
	require.NoError(t, err)
	assert.Equal(t, "b", name)
}

// interruptingClock runs a function the next time that it is read.
type interruptingClock struct {
	*pipelinetest.Clock
	next func()
}

func (c *interruptingClock) Now() time.Time {
	if f := c.next; f != nil {
		c.next = nil
		f()
	}
	return c.Clock.Now()
}

func TestTwoDrainsAtOnceLeaveAnEndpoint(t *testing.T) {
	clk := &interruptingClock{Clock: pipelinetest.NewClock()}
	shown := pipeline.Must(pipeline.New(pipeline.Options{Clock: clk}, over(poolOf("a", "b")))).Snapshot().Pipelines[0]
	var second error
	clk.next = func() { second = shown.Apply(t.Context(), inspect.Command{Action: inspect.Drain, Key: "b"}) }
	require.NoError(t, shown.Apply(t.Context(), inspect.Command{Action: inspect.Drain, Key: "a"}))
	assert.ErrorContains(t, second, "last endpoint")
}

func TestADrainOutlastsAnAbsenceFromThePool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := poolOf("a", "b", "c")
		r := newRig(t, over(pool))
		stale := r.pipeline.Snapshot().Pipelines[0]
		require.NoError(t, r.drain("a"))
		require.NoError(t, pool.Configure(named("b")))
		require.ErrorContains(t, stale.Apply(t.Context(), inspect.Command{Action: inspect.Drain, Key: "c"}), "left the pool")
		assert.Equal(t, []string{"a drained degraded", "b serving healthy"}, r.shown())
		assert.Len(t, pool.Endpoints(), 1)

		require.NoError(t, pool.Configure(named("a", "b")))
		assert.Equal(t, map[string]int{"b": 100}, r.traffic(time.Second))

		require.NoError(t, pool.Configure(named("a")))
		assert.Equal(t, []string{"a serving healthy"}, r.shown(), "it is the only one left")

		require.NoError(t, pool.Configure(named("b")))
		require.NoError(t, r.apply(inspect.Command{Action: inspect.Release, Key: "a"}))
		assert.Equal(t, []string{"b serving healthy"}, r.shown())
	})
}

func TestADrainHoldsWhenAllOthersAreEjected(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, over(poolOf("a", "b")))
		r.set(failWith(errDown), "b")
		require.NoError(t, r.drain("a"))
		assert.Zero(t, r.traffic(10 * time.Second)["a"])
		assert.Equal(t, []string{"b ejected failing", "a drained degraded"}, r.shown())

		require.NoError(t, r.apply(inspect.Command{Action: inspect.Release, Key: "a"}))
		assert.Greater(t, r.traffic(time.Second)["a"], 95, "the pool's breaker does not stand in the way")
	})
}

func TestAnEjectedEndpointIsNotProbedWhileDrained(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := tiersOf("a", "b")
		r := newRig(t, over(pool))
		r.set(failWith(errDown), "a")
		r.traffic(time.Second)
		assert.Contains(t, r.pipeline.Snapshot().Pipelines[0].Layers[0].States[0].Reason, "ConsecutiveFailures is 5")
		require.NoError(t, r.drain("a"))
		assert.Zero(t, r.traffic(10 * time.Second)["a"])

		require.NoError(t, r.apply(inspect.Command{Action: inspect.Release, Key: "a"}))
		assert.Equal(t, balancer.Serving, stateOf(pool, "a"))
		assert.Contains(t, r.states()[0].Readings, inspect.Reading{Name: "failed_in_a_row"})
	})
}

func TestADrainEndsWhenNoOtherEndpointIsLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := poolOf("a", "b")
		r := newRig(t, over(pool))
		require.NoError(t, r.drain("a"))
		require.NoError(t, pool.Configure(named("a")))
		assert.Nil(t, r.states()[0].Hold)
		assert.Equal(t, map[string]int{"a": 10}, r.traffic(100*time.Millisecond))
		assert.Len(t, r.events.Named(balancer.OnEndpointReturned), 1)
		ended := r.events.Named(telemetry.OnHoldEnded)
		require.Len(t, ended, 1)
		assert.Contains(t, ended[0].Reason, "no other endpoint")

		require.NoError(t, pool.Configure(named("a", "b")))
		assert.Equal(t, balancer.Serving, stateOf(pool, "a"))
	})
}

func TestDrainingTheOnlyServingEndpointNeedsConfirming(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, over(poolOf("a", "b", "c")))
		r.set(failWith(errDown), "b", "c")
		r.traffic(10 * time.Second)
		require.ErrorIs(t, r.drain("a"), inspect.ErrUnconfirmed)
		assert.Equal(t, []string{"b ejected failing", "c ejected failing", "a serving healthy"}, r.shown())
		require.NoError(t, r.drain("b"), "it serves nobody")
		require.NoError(t, r.apply(inspect.Command{Action: inspect.Drain, Key: "a", Confirmed: true}))
		assert.NoError(t, r.drain("a"), "to extend a drain does no new harm")
	})
}

func TestADrainThatLosesARaceChangesNothing(t *testing.T) {
	clk := &interruptingClock{Clock: pipelinetest.NewClock()}
	pool := poolOf("a", "b")
	p := pipeline.Must(pipeline.New(pipeline.Options{Clock: clk}, over(pool)))
	require.NoError(t, p.Snapshot().Pipelines[0].Apply(t.Context(), inspect.Command{Action: inspect.Drain, Key: "a"}))
	shown := p.Snapshot().Pipelines[0]
	extend := inspect.Command{Action: inspect.Drain, Key: "a", Seen: shown.Layers[0].States[0].Hold.Tag()}
	clk.next = func() {
		assert.NoError(t, shown.Apply(t.Context(), inspect.Command{Action: inspect.Release, Key: "a"}))
	}
	for range 2 {
		require.ErrorIs(t, shown.Apply(t.Context(), extend), inspect.ErrChanged)
		assert.Equal(t, balancer.Serving, stateOf(pool, "a"))
	}
}

func TestEachEndpointShowsItsRecentCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, over(poolOf("a", "b")))
		r.traffic(10 * time.Second)
		require.NoError(t, r.drain("a"))
		time.Sleep(time.Minute)
		r.traffic(time.Second)
		assert.Subset(t, r.states()[0].Readings, []inspect.Reading{{Name: "recent_calls"}, {Name: "traffic_percent"}})
		assert.Subset(t, r.states()[1].Readings, []inspect.Reading{{Name: "recent_calls", Value: 100}, {Name: "traffic_percent", Value: 100}})
	})
}
