package budget_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/budget"
)

func TestDepositsEarnTokensUpToCapacity(t *testing.T) {
	b := budget.New(budget.Options{Capacity: 3, Ratio: 0.1})
	assert.Equal(t, 3, drain(outside, b))
	for range 10 {
		assert.False(t, b.Withdraw(outside))
		b.Deposit(outside)
	}
	assert.Equal(t, 1, drain(outside, b), "ten tenths, whatever the rounding")
	deposit(outside, b, 1000)
	assert.Equal(t, 3, drain(outside, b))
}

func TestRefundReturnsATokenUpToCapacity(t *testing.T) {
	b := budget.New(budget.Options{Capacity: 2, Ratio: 1})
	drain(outside, b)
	b.Refund(outside)
	assert.Equal(t, 1, drain(outside, b))
	deposit(outside, b, 2)
	b.Refund(outside)
	assert.Equal(t, 2, drain(outside, b))
}

func TestEachKeyHasABudgetUntilItIsLeastRecentlyUsed(t *testing.T) {
	host := pipeline.NewKey[string]("host")
	at := func(name string) pipeline.Context { return pipeline.From(host.With(t.Context(), name)) }
	b := budget.New(budget.Options{Capacity: 2, Ratio: 1, MaxKeys: 2, Key: func(ctx context.Context) string {
		name, _ := host.Get(ctx)
		return name
	}})
	for _, name := range []string{"a", "b", ""} {
		assert.Equal(t, 2, drain(at(name), b), name)
	}
	b.Deposit(at("a"))
	assert.Zero(t, drain(at("b"), b))
	assert.Equal(t, 1, drain(at("a"), b))

	assert.Equal(t, 2, drain(at("c"), b))
	assert.Zero(t, drain(at("a"), b), "kept")
	assert.Equal(t, 2, drain(at("b"), b), "forgotten")
	assert.Zero(t, drain(at(""), b), "never forgotten")
}

func TestConcurrentUseNeitherLosesNorMakesTokens(t *testing.T) {
	const workers, rounds = 8, 500
	opts := budget.Options{Capacity: 10, Ratio: 0.5, Window: time.Second}
	b := budget.New(opts)
	onClock(t, clockwork.NewFakeClock(), func(ctx pipeline.Context) {
		taken := int64(drain(ctx, b))
		var wg sync.WaitGroup
		for range workers {
			wg.Go(func() {
				for i := range rounds {
					b.Deposit(ctx)
					switch {
					case !b.Withdraw(ctx):
						_ = b.Configure(opts) // the same valid options, to race with the rest
					case i%2 == 0:
						b.Refund(ctx)
					default:
						atomic.AddInt64(&taken, 1)
					}
				}
			})
		}
		wg.Wait()
		assert.Equal(t, 10+workers*rounds/2, int(taken)+drain(ctx, b))
	})
}

func TestRetryAfterATimeoutCostsMore(t *testing.T) {
	for cost, want := range map[int]int{0: 9, 4: 6, 50: 0} {
		b := budget.New(budget.Options{Capacity: 10, Ratio: 1, TimeoutCost: cost})
		require.True(t, b.WithdrawAfter(outside, outcome.KindTimedOut))
		b.RefundAfter(outside, outcome.KindTimedOut)
		require.True(t, b.WithdrawAfter(outside, outcome.KindTimedOut))
		assert.Equal(t, want, drain(outside, b), "TimeoutCost %d", cost)
	}
	assert.ErrorContains(t, budget.Options{Capacity: 1, Ratio: 1, TimeoutCost: -1}.Validate(), "TimeoutCost is -1")
}

func TestTimeoutThatCannotBePaidForLeavesTheTokens(t *testing.T) {
	b := budget.New(budget.Options{Capacity: 7, Ratio: 1, TimeoutCost: 5})
	require.True(t, b.WithdrawAfter(outside, outcome.KindTimedOut))
	require.False(t, b.WithdrawAfter(outside, outcome.KindTimedOut))
	assert.Equal(t, 2, drain(outside, b))
}
