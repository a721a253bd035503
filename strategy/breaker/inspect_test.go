package breaker_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/randomizer"
	"github.com/holdfast/holdfast/strategy/breaker"
)

func TestAnOpenCircuitGivesItsEvidence(t *testing.T) {
	slow := ratio(0, 2)
	slow.SlowCallRatio, slow.SlowCallDuration = 1, time.Second
	for want, opts := range map[string]options{
		"2 calls in a row failed (ConsecutiveFailures is 2)":       inARow(2),
		"2 of 2 calls in 10s failed (FailureRatio is 0.5)":         ratio(0.5, 2),
		"2 of 2 calls in 10s took 1s or more (SlowCallRatio is 1)": slow,
	} {
		bubble(t, want, func(t *testing.T) {
			r := newRig(t, opts)
			for range 2 {
				require.ErrorIs(t, r.call(takes(time.Second, errDown)), errDown)
			}
			r.rejection()
			assert.Equal(t, want+", so it takes a break of 5s", r.events.Named(breaker.OnCircuitOpened)[0].Reason)
			assert.Equal(t, "the circuit opened when "+want, r.events.Named(breaker.OnCircuitRejected)[0].Reason)
			assert.Equal(t, "the circuit opened when "+want, r.states()[0].Reason)
		})
	}
}

func TestACircuitsStateFollowsItsOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := ratio(0.5, 4)
		opts.ConsecutiveFailures = 9
		r := newRig(t, opts)
		shows := func(want string) {
			t.Helper()
			s := r.states()[0]
			assert.Equal(t, want, fmt.Sprint(s.Status, " ", s.Health, s.Readings))
		}
		shows("closed healthy []")
		r.play("..x")
		shows("closed healthy [{calls 3} {failed 1} {failed_in_a_row 1}]")
		time.Sleep(time.Minute)
		shows("closed healthy [{calls 0} {failed 0} {failed_in_a_row 1}]")
		r.play("x.")
		shows("closed healthy [{calls 2} {failed 1} {failed_in_a_row 0}]")
		r.play(".x")
		time.Sleep(2 * time.Second)
		shows("open failing [{open_for_seconds 2} {next_probe_seconds 3} {failed_probes 0} {waiting 0}]")
		time.Sleep(18 * time.Second)
		shows("half_open degraded [{open_for_seconds 20} {next_probe_seconds 0} {failed_probes 0} {waiting 0}]")
		assert.Equal(t, breaker.Open, r.State(), "a snapshot is no probe")
		r.play("x")
		shows("open failing [{open_for_seconds 20} {next_probe_seconds 5} {failed_probes 1} {waiting 0}]")
	})
}

func TestADryRunNeverWaitsOrRefuses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := inARow(1)
		opts.DryRun, opts.MaxWait, opts.GracePeriod, opts.RejectionDelay = true, time.Hour, time.Minute, time.Second
		r, began := newRig(t, opts), time.Now()
		r.play("x.x.")
		assert.Zero(t, time.Since(began))
		assert.Len(t, r.events.Named(breaker.OnCircuitWouldReject), 3)
		assert.Empty(t, r.events.Named(breaker.OnCircuitRejected))
		assert.Contains(t, r.events.Named(breaker.OnCircuitOpened)[0].Reason, "in a dry run")
		assert.Equal(t, []any{"open", inspect.Degraded}, []any{r.states()[0].Status, r.states()[0].Health})
		require.Error(t, r.Snapshot().Pipelines[0].Apply(t.Context(), inspect.Command{Action: inspect.HoldOpen}))
		r.Isolate()
		r.play(".")
	})
}

func TestADryRunChangesStateAsTheRealBreakerDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		enforced := ratio(0.5, 4)
		enforced.SuccessThreshold, enforced.MaxBreakDuration = 2, 20*time.Second
		watched := enforced
		watched.DryRun = true
		want, got := record(&enforced), record(&watched)
		enforcing, dry, random := newRig(t, enforced), newRig(t, watched), randomizer.Seeded(1)
		for range 1000 {
			var err error
			if random.Float64() < 0.4 {
				err = errDown
			}
			_ = enforcing.call(takes(0, err))
			require.Equal(t, err, dry.call(takes(0, err)))
			require.Equal(t, enforcing.State(), dry.State())
			time.Sleep(time.Second)
		}
		assert.Greater(t, len(*want), 20)
		assert.Equal(t, *want, *got)
		assert.Len(t, dry.events.Named(breaker.OnCircuitWouldReject), len(enforcing.events.Named(breaker.OnCircuitRejected)))
	})
}
