package budget_test

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/budget"
)

func on(route string) pipeline.Context {
	return pipeline.From(pipeline.WithRoute(context.Background(), route))
}

func TestRouteSpendsOnlyWhatItEarned(t *testing.T) {
	b := budget.New(budget.Options{Capacity: 4, Ratio: 0.5})
	assert.Equal(t, 4, drain(on("/bad"), b))
	deposit(on("/good"), b, 100)
	assert.Zero(t, drain(on("/bad"), b))
	assert.Equal(t, `these routes have spent what they earned, and get no extra calls: ["/bad"]`, slices.Collect(b.Inspect().States)[0].Reason)

	deposit(on("/bad"), b, 2)
	assert.Equal(t, 1, drain(on("/bad"), b))
	assert.Equal(t, 3, drain(on("/good"), b))
}

func TestMoreRoutesMakeNoMoreTokens(t *testing.T) {
	b, paid := budget.New(budget.Options{Capacity: 4, Ratio: 1}), 0
	for i := range 1000 {
		paid += drain(on(strconv.Itoa(i)), b)
	}
	assert.Equal(t, 4, paid)

	deposit(on("/good"), b, 4)
	assert.Equal(t, 4, drain(on("999"), b), "a route pays nothing for what its key refused")
}

func TestKeyKeepsAHundredRoutes(t *testing.T) {
	for others, want := range map[int]int{99: 0, 100: 4} {
		b := budget.New(budget.Options{Capacity: 4, Ratio: 1})
		drain(on("/bad"), b)
		for i := range others {
			b.Deposit(on(strconv.Itoa(i)))
		}
		assert.Equal(t, want, drain(on("/bad"), b), others)
	}
}

func TestWasteIsADebtThatDepositsPayAndTimeForgives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := budget.New(budget.Options{Capacity: 4, Ratio: 1, Window: time.Second, WasteCost: 3})
		b.Waste(outside, 2)
		assert.Equal(t, 4, drain(outside, b), "a debt takes no token that has been earned")
		deposit(outside, b, 7)
		assert.Equal(t, 1, drain(outside, b))

		b.Waste(outside, 2)
		time.Sleep(time.Minute)
		drain(outside, b)
		deposit(outside, b, 2)
		assert.Equal(t, 2, drain(outside, b))
	})
	assert.ErrorContains(t, budget.Options{Capacity: 1, Ratio: 1, WasteCost: -1}.Validate(), "WasteCost is -1")
}
