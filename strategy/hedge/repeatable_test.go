package hedge_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/hedge"
)

func TestNoHedgeStartsIfTheCallBecomesUnrepeatableDuringTheHook(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := hedges(1, second)
		opts.Budget, opts.OnHedging = tokens(1), func(hedge.Hedging) { time.Sleep(2 * second) }
		r := newRig(opts)
		got, err := r.run(t.Context(), func(ctx context.Context) (int, error) {
			time.Sleep(2 * second)
			pipeline.SetRepeatable(ctx, false)
			return after(time.Minute, 1, nil)(ctx)
		}, after(0, 2, nil))

		require.NoError(t, err)
		assert.Equal(t, 1, got)
		assert.EqualValues(t, 1, r.calls.Load())
		assert.Equal(t, 1, drain(opts.Budget), "the token is returned")
	})
}

func TestAWriteThatTimesOutDoesNotReportTheAttemptsThatItCancelled(t *testing.T) {
	for name, lingers := range map[string]time.Duration{"ended at once": 0, "ended after the deadline": time.Minute} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), 5*second)
				defer cancel()
				earlier := errors.New("a failure before the write")
				_, err := newRig(hedges(1, second)).run(ctx, func(ctx context.Context) (int, error) {
					<-ctx.Done()
					time.Sleep(lingers)
					return 0, outcome.Canceled(ctx, earlier)
				}, func(ctx context.Context) (int, error) {
					pipeline.SetRepeatable(ctx, false)
					time.Sleep(10 * second)
					return 0, context.DeadlineExceeded
				})

				require.ErrorIs(t, err, context.DeadlineExceeded)
				require.NotErrorIs(t, err, context.Canceled)
				assert.ErrorIs(t, err, earlier)
			})
		})
	}
}
