package cache_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/cache"
)

func TestDrainEndsTheWaitForALeaderThatGoesOn(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		p := cached(options())
		ctx, drain := pipeline.WithDrain(t.Context())
		leader := start(t.Context(), p, dep.after(time.Hour, 1, nil))
		follower := start(ctx, p, dep.gives(2))
		drain()
		a := <-follower
		require.ErrorIs(t, a.err, outcome.ErrDrained)
		assert.Zero(t, a.took)
		(<-leader).is(t, 1, cache.SourceMiss)
	})
}

func TestWorkUnderwaySharesACallOfItsOwnAfterADrain(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		p := cached(options())
		ctx, drain := pipeline.WithDrain(t.Context())
		leader := start(t.Context(), p, dep.after(time.Hour, 1, nil))
		first := start(pipeline.Underway(ctx), p, dep.after(time.Second, 2, nil))
		second := start(pipeline.Underway(ctx), p, dep.after(time.Second, 2, nil))
		drain()
		assert.Equal(t, []int{2, 2}, []int{(<-first).value, (<-second).value})
		assert.EqualValues(t, 2, dep.calls.Load())
		<-leader
	})
}

func TestFollowerGetsTheLastAttemptOfALeaderThatDrainsToo(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		p := cached(options())
		ctx, drain := pipeline.WithDrain(t.Context())
		leader, follower := start(ctx, p, dep.after(time.Second, 1, nil)), start(ctx, p, dep.gives(2))
		drain()
		(<-follower).is(t, 1, cache.SourceShared)
		<-leader
	})
}

func TestDrainEndsTheWaitWhenALeaderThatGoesOnTakesOver(t *testing.T) {
	bubble(t, func(t *testing.T, dep *dependency) {
		p := cached(options())
		ctx, drain := pipeline.WithDrain(t.Context())
		leaving, leave := context.WithCancel(ctx)
		defer leave()
		start(leaving, p, dep.hangs())
		bounded, cancel := context.WithTimeout(ctx, time.Minute) // The follower with more time takes over.
		defer cancel()
		follower, next := start(bounded, p, dep.gives(2)), start(t.Context(), p, dep.after(time.Hour, 1, nil))
		drain()
		synctest.Wait()
		leave()
		a := <-follower
		require.ErrorIs(t, a.err, outcome.ErrDrained)
		assert.Zero(t, a.took)
		<-next
	})
}
