package hedge_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/telemetry"
)

func TestPermanentErrorStartsNoHedge(t *testing.T) {
	permanent := after(second, 0, retry.Permanent(errA))
	bubble(t, "it is returned at once", func(t *testing.T) {
		r := newRig(hedges(2, 10*second))
		_, err := r.run(t.Context(), permanent, after(0, 1, nil))
		require.ErrorIs(t, err, errA)
		assert.Equal(t, second, r.took)
		assert.EqualValues(t, 1, r.calls.Load())
		assert.NotEmpty(t, r.Named(telemetry.ExecutionAttempt)[0].Reason)
	})
	bubble(t, "a running attempt can still win", func(t *testing.T) {
		r := newRig(hedges(2, 10*second))
		got, err := r.run(t.Context(), after(60*second, 1, nil), permanent, after(0, 2, nil))
		require.NoError(t, err)
		assert.Equal(t, 1, got)
		assert.EqualValues(t, 2, r.calls.Load())
	})
	bubble(t, "a postponed hedge is not awaited", func(t *testing.T) {
		r := newRig(hedges(2, 10*second))
		_, err := r.run(t.Context(), after(20*second, 0, retry.Permanent(errB)), pausing(second, 60*second), after(0, 1, nil))
		require.ErrorIs(t, err, errB)
		assert.Equal(t, 20*second, r.took)
	})
	bubble(t, "a retry around the hedge stops too", func(t *testing.T) {
		r := newRig(hedges(2, 10*second))
		r.p = pipeline.Must(pipeline.New(pipeline.Options{}, retry.New(retry.Defaults[int]()), r.p.AsStrategy()))
		_, err := r.run(t.Context(), after(0, 0, errB), permanent, after(0, 1, nil))
		require.ErrorIs(t, err, errA)
		assert.EqualValues(t, 2, r.calls.Load())
	})
}
