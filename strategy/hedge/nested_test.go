package hedge_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
)

func TestFailuresBeforeADrainSurviveTwoHedges(t *testing.T) {
	drainedAfter := func(failure error) step {
		return after(second, 0, &outcome.CanceledError{Err: outcome.ErrDrained, Cause: outcome.ErrDrained, Last: failure})
	}
	synctest.Test(t, func(t *testing.T) {
		inner := func(ctx context.Context) (int, error) {
			return newRig(hedges(1, 0)).run(ctx, drainedAfter(errA), drainedAfter(errB))
		}
		_, err := newRig(hedges(1, 0)).run(t.Context(), after(second, 0, outcome.ErrRejected), inner)
		require.ErrorIs(t, err, errA)
		require.ErrorIs(t, err, errB)
	})
}
