package retry_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/randomizer"
	"github.com/holdfast/holdfast/strategy/budget"
	"github.com/holdfast/holdfast/strategy/retry"
)

// afterTimeout returns an operation that reports a timeout of a second, and then succeeds in d.
func afterTimeout(d time.Duration) func(context.Context) (int, error) {
	return func(ctx context.Context) (int, error) {
		if pipeline.Attempt(ctx) == 0 {
			return 0, &outcome.TimeoutError{Limit: time.Second}
		}
		time.Sleep(d)
		return 1, nil
	}
}

func TestTimeoutSpreadDelaysTheRetryOfATimeout(t *testing.T) {
	for name, tc := range map[string]struct {
		change func(*options)
		want   time.Duration
	}{
		"halfway to five timeouts": {func(*options) {}, 2500 * time.Millisecond},
		"within MaxDelay":          {func(o *options) { o.MaxDelay = time.Second }, 500 * time.Millisecond},
		"half of the time left":    {func(o *options) { o.MaxElapsed = time.Second }, 250 * time.Millisecond},
		"never below the backoff":  {func(o *options) { o.Delay = time.Minute }, time.Minute},
		"only with jitter":         {func(o *options) { o.UseJitter = false }, 0},
		"only if it is set":        {func(o *options) { o.TimeoutSpread = 0 }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				opts := options{MaxRetryAttempts: 1, UseJitter: true, TimeoutSpread: 5}
				tc.change(&opts)
				p := pipeline.Must(pipeline.New(pipeline.Options{Randomizer: randomizer.Fixed(0.5)}, retry.New(opts)))
				began := time.Now()
				_, err := p.Execute(t.Context(), afterTimeout(0))
				require.NoError(t, err)
				assert.Equal(t, tc.want, time.Since(began))
			})
		})
	}
	assert.ErrorContains(t, options{MaxRetryAttempts: 1, TimeoutSpread: -1}.Validate(), "TimeoutSpread is -1")
}

func TestOnlyAPromptRetryOfATimeoutEarnsAnother(t *testing.T) {
	for _, tc := range []struct {
		took       time.Duration
		cost, want int
	}{{249 * time.Millisecond, 4, 14}, {250 * time.Millisecond, 4, 10}, {0, 1, 10}} {
		synctest.Test(t, func(t *testing.T) {
			b := budget.New(budget.Options{Capacity: 10, Ratio: 0.5, Window: time.Hour, TimeoutCost: tc.cost})
			_, err := pipeline.Must(pipeline.New(pipeline.Options{}, paidBy(b, 1))).Execute(t.Context(), afterTimeout(tc.took))
			require.NoError(t, err)
			assert.Equal(t, tc.want, drain(t, b), "%+v", tc)
		})
	}
}

func TestOnlyRetriesInVainLeaveADebt(t *testing.T) {
	for name, tc := range map[string]struct {
		op       script
		cancelAt int // the attempt after which the caller leaves, unless 0
		debt     int
	}{
		"every retry fails":       {returns(errA), 0, 3},
		"the caller leaves":       {returns(errA), 2, 2},
		"the last retry succeeds": {returns(errA, errA, errA, nil), 0, 0},
		"a retry gets its answer": {returns(errA, errA, retry.Permanent(errB)), 0, 0},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		b := budget.New(budget.Options{Capacity: 10, Ratio: 1, WasteCost: 1})
		_, _ = instant().run(ctx, tc.op, retry.New(options{MaxRetryAttempts: 3, Budget: b, OnRetry: func(r retry.Retrying[int]) {
			if r.Attempt == tc.cancelAt && r.Attempt > 0 {
				cancel()
			}
		}}))
		cancel()
		drain(t, b)
		for range 10 {
			b.Deposit(pipeline.From(t.Context()))
		}
		assert.Equal(t, 10-tc.debt, drain(t, b), name)
	}
}
