package hedge_test

import (
	"context"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/hedge"
)

func TestTheDelayFollowsAQuantileOfRecentCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var delays []time.Duration
		p := pipeline.Must(pipeline.New(pipeline.Options{}, hedge.New(hedge.Options[int]{
			MaxHedgedAttempts: 1, Delay: time.Hour, Quantile: 0.9, Unbudgeted: true,
			OnHedging: func(h hedge.Hedging) { delays = append(delays, h.Delay) },
		})))
		// First attempts take from 1 to 100 units, and hedges no time, so that they hide every slow call.
		run := func(n int, unit time.Duration) {
			delays = nil
			for i := range n {
				_, err := p.Execute(t.Context(), func(ctx context.Context) (int, error) {
					if pipeline.Attempt(ctx) > 0 {
						return 0, nil
					}
					return 0, pipeline.From(ctx).Sleep(time.Duration(i*37%100+1) * unit)
				})
				require.NoError(t, err)
			}
		}
		run(10, time.Millisecond)
		assert.Empty(t, delays, "Delay serves at first")
		for _, unit := range []time.Duration{time.Millisecond, 10 * time.Millisecond, time.Millisecond} {
			run(2000, unit)
			run(1000, unit)
			assert.InDelta(t, 60, len(delays), 50, unit)
			assert.InEpsilon(t, 93*unit, delays[len(delays)-1], 0.08, unit)
		}
	})
}

func TestAQuantileThatMakesNoSenseIsRefused(t *testing.T) {
	for _, q := range []float64{95, 1, 0.05, -1, math.NaN()} {
		assert.ErrorContains(t, hedge.Options[int]{MaxHedgedAttempts: 1, Quantile: q}.Validate(), "such as 0.95")
	}
}
