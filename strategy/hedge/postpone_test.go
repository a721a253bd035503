package hedge_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/pipeline/pipelinetest"
	"github.com/holdfast/holdfast/strategy/budget"
	"github.com/holdfast/holdfast/strategy/hedge"
)

// pausing fails in d, and asks for a pause.
func pausing(d, pause time.Duration) step {
	return func(ctx context.Context) (int, error) {
		time.Sleep(d)
		hedge.Postpone(ctx, pause)
		return 0, errA
	}
}

func TestPausePacesTheHedgesThatFollow(t *testing.T) {
	win := after(0, 1, nil)
	for name, tc := range map[string]struct {
		steps  []step
		starts []int // in seconds
	}{
		"one starts at its end, and the next a delay later": {[]step{pausing(second, 60*second), hang, win}, []int{0, 61, 71}},
		"it may be shorter than the delay":                  {[]step{pausing(second, second), win}, []int{0, 2}},
		"it holds while another attempt runs":               {[]step{hang, pausing(second, 60*second), win}, []int{0, 10, 71}},
		"a shorter one does not cut it":                     {[]step{pausing(20*second, second), pausing(second, 60*second), win}, []int{0, 10, 71}},
		"a longer one extends it":                           {[]step{pausing(20*second, 90*second), pausing(second, 60*second), win}, []int{0, 10, 110}},
		"a plain failure does not end it":                   {[]step{after(20*second, 0, errB), pausing(second, 60*second), win}, []int{0, 10, 71}},
		"a running attempt can still win":                   {[]step{after(20*second, 1, nil), pausing(second, 60*second)}, []int{0, 10}},
		"a hint alone is no pause":                          {[]step{after(second, 0, outcome.WithRetryAfter(errA, time.Hour)), win}, []int{0, 1}},
		"a running attempt can ask for it": {[]step{func(ctx context.Context) (int, error) {
			hedge.Postpone(ctx, 60*second)
			return hang(ctx)
		}, win}, []int{0, 60}},
	} {
		bubble(t, name, func(t *testing.T) {
			var mu sync.Mutex
			var starts []int
			start := time.Now()
			_, err := newRig(hedges(3, 10*second)).p.Execute(t.Context(), func(ctx context.Context) (int, error) {
				mu.Lock()
				starts = append(starts, int(time.Since(start)/second))
				mu.Unlock()
				return tc.steps[pipeline.Attempt(ctx)](ctx)
			})
			require.NoError(t, err)
			assert.Equal(t, tc.starts, starts)
		})
	}
}

func TestPostponedHedgeIsAnnouncedOnceWithItsCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var seen []hedge.Hedging
		opts := hedges(1, second)
		opts.OnHedging = func(h hedge.Hedging) { seen = append(seen, h) }
		_, err := newRig(opts).run(t.Context(), pausing(0, time.Minute), after(0, 1, nil))
		require.NoError(t, err)
		require.Len(t, seen, 1)
		assert.Equal(t, time.Minute, seen[0].Delay)
		assert.Same(t, errA, seen[0].Err)
	})
}

func TestPauseBeyondTheDeadlineIsNotAwaitedAndCostsNoToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		opts := hedges(1, second)
		opts.Budget = budget.New(budget.Options{Capacity: 1, Ratio: 0.001})
		r := newRig(opts)
		_, err := r.run(ctx, pausing(0, time.Hour))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorIs(t, err, errA)
		assert.Zero(t, r.took)

		_, err = r.run(t.Context(), after(0, 0, errA), after(0, 1, nil))
		require.NoError(t, err)
		assert.Zero(t, r.took, "the pause ended with its execution")
	})
}

func TestPauseIsNotAwaitedWhenNoHedgeCanFollow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(hedges(1, second))
		_, err := r.run(t.Context(), after(0, 0, errB), pausing(0, time.Hour))
		require.ErrorIs(t, err, errA)
		assert.Zero(t, r.took)
	})
}

func TestPauseIsASleepOnTheTestClock(t *testing.T) {
	c := pipelinetest.NewClock()
	steps := []step{pausing(0, time.Hour), succeed}
	_, err := pipeline.Must(pipeline.New(pipeline.Options{Clock: c}, hedge.New(hedges(1, second)))).
		Execute(t.Context(), func(ctx context.Context) (int, error) { return steps[pipeline.Attempt(ctx)](ctx) })
	require.NoError(t, err)
	assert.Equal(t, []time.Duration{time.Hour}, c.Sleeps())
}
