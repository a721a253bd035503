package scenarios

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/simulate"
)

// In these worlds a client can easily do worse than a bare call.

func TestSlowerAfterAHangIsServed(t *testing.T) {
	atEveryScale(t, "slower-after-hang", func(t *testing.T, w simulate.World, _ scale) {
		assert.GreaterOrEqual(t, measure(t, holdfast, w).ServedShare(), 0.99)
	})
}

func TestPauseFailsAtMostOneItemForEachWorker(t *testing.T) {
	atEveryScale(t, "batch", func(t *testing.T, w simulate.World, _ scale) {
		assert.LessOrEqual(t, failed(measure(t, holdfast, w)), w.Callers[0].Workers)
	})
}

func TestWorkersLoseNoMoreInALongPauseThanABareCall(t *testing.T) {
	atEveryScale(t, "batch", func(t *testing.T, w simulate.World, s scale) {
		for _, kind := range []simulate.FaultKind{simulate.Freeze, simulate.Hang, simulate.Fail} {
			for _, limit := range []change{with(), attemptLimit(0)} {
				w := s.apply(scenario(t, "batch", faultFor(11*second), faultKind(kind), limit))
				r := simulate.Run(t, w, holdfastWorker)
				assert.LessOrEqual(t, failed(r.Result), failed(r.Bare), "%v", w)
			}
		}
	})
}

func TestHangingRouteSparesTheOthers(t *testing.T) {
	atEveryScale(t, "hanging-route", func(t *testing.T, w simulate.World, _ scale) {
		assert.GreaterOrEqual(t, measure(t, holdfast, w).Select(simulate.Filter{Spared: true}).ServedShare(), 0.98)
	})
}

func TestImpatientCallersDoNotLockOutPatientOnes(t *testing.T) {
	atEveryScale(t, "impatient-callers", func(t *testing.T, w simulate.World, s scale) {
		if s.time > 1 {
			w.AttemptTimeout = 20 * second // A call takes as long as the default allows.
		}
		assert.GreaterOrEqual(t, measure(t, holdfast, w).Select(simulate.Filter{Callers: "patient"}).ServedShare(), 0.99)
	})
}

func TestBlackHoleIsOverWithinTwoSeconds(t *testing.T) {
	atEveryScale(t, "black-hole", func(t *testing.T, w simulate.World, s scale) {
		r := measure(t, holdfast, w)
		require.True(t, r.Recovered)
		assert.LessOrEqual(t, r.Recovery, s.of(2*second))
	})
}

func TestSlowFromTheStartIsAllServed(t *testing.T) {
	atEveryScale(t, "slow-from-the-start", func(t *testing.T, w simulate.World, s scale) {
		if s.time > 1 {
			w = w.Scaled(w.Rate()*60/25, 25*second) // A minute is beyond the total timeout.
			w.AttemptTimeout = 30 * second
		}
		assert.Zero(t, failed(measure(t, holdfast, w)))
	})
}

func TestFleetSendsFewRetriesIntoAnOutage(t *testing.T) {
	atEveryScale(t, "fleet-outage", func(t *testing.T, w simulate.World, _ scale) {
		assert.LessOrEqual(t, callsDuringFault(measure(t, holdfast, w)), 2.2)
	})
}

func TestFleetRecoversFromAFreezeNearlyAsSoonAsABareCall(t *testing.T) {
	atEveryScale(t, "fleet-freeze", func(t *testing.T, w simulate.World, _ scale) {
		r := simulate.Run(t, w, holdfast)
		require.True(t, r.Recovered && r.Bare.Recovered, "\n%v", r)
		assert.LessOrEqual(t, r.Recovery, r.Bare.Recovery*3/2)
	})
}

func failed(r simulate.Result) int { return r.Requests - r.Served }
