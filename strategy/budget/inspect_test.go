package budget_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/pipeline/pipelinetest"
	"github.com/holdfast/holdfast/strategy/budget"
)

func TestABudgetShowsTheTokensThatCanBeWithdrawn(t *testing.T) {
	for _, window := range []time.Duration{0, 10 * time.Second} {
		for _, deposits := range []int{0, 3, 500} {
			for _, used := range []bool{false, true} {
				clk := pipelinetest.NewClock()
				onClock(t, clk, func(ctx pipeline.Context) {
					b := budget.New(budget.Options{Capacity: 4, Ratio: 0.5, Window: window})
					if used {
						drain(ctx, b)
					}
					deposit(ctx, b, deposits)
					clk.Advance(5 * time.Second)
					shown := slices.Collect(b.Inspect().States)[0].Readings[0].Value
					assert.Equal(t, drain(ctx, b), int(shown), "window %v, deposits %d, used %v", window, deposits, used)
				})
			}
		}
	}
}

func TestAnEmptyBudgetSaysWhy(t *testing.T) {
	b := budget.New(budget.Options{Capacity: 2, Ratio: 0.5, MaxKeys: 3, Key: func(context.Context) string { return "db" }})
	require.Empty(t, slices.Collect(b.Inspect().States))
	drain(outside, b)
	key, reason := b.Explain(outside)
	assert.Contains(t, reason, "Capacity is 2, Ratio is 0.5")
	assert.Equal(t, "db", key)
	assert.Equal(t, []inspect.State{{
		Kind: "budget", Key: "db", Status: "empty", Health: inspect.Degraded, Reason: reason, Readings: []inspect.Reading{{Name: "tokens"}},
	}}, slices.Collect(b.Inspect().States))
	deposit(outside, b, 2)
	assert.Equal(t, inspect.Healthy, slices.Collect(b.Inspect().States)[0].Health)
}
