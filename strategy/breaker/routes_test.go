package breaker_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/breaker"
)

func (r rig) on(route string) rig { return r.with(pipeline.WithRoute(r.ctx, route)) }

// failAlone fails n calls of the route "/bad", each followed by a success of "/good".
func (r rig) failAlone(n int) {
	r.t.Helper()
	for range n {
		r.on("/bad").play("x")
		r.on("/good").play(".")
	}
}

func TestRouteThatHasNotFailedPassesAnOpenCircuit(t *testing.T) {
	for name, opts := range map[string]options{"run": inARow(3), "ratio": ratio(0.5, 3)} {
		bubble(t, name, func(t *testing.T) {
			r := newRig(t, opts)
			r.on("/bad").play("xxx")
			r.on("/bad").rejection()
			assert.Contains(t, r.states()[0].Reason, `these routes are cut off: "/bad" (3 failed in a row)`)

			first, second := r.on("/good").hold(), r.on("/good").hold()
			first(nil)
			second(nil)
			assert.Equal(t, breaker.Closed, r.State())
		})
	}
}

func TestRouteThatIsSlowDoesNotPassTheCircuitThatItOpened(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := ratio(0, 1)
		opts.SlowCallRatio, opts.SlowCallDuration = 1, time.Second
		r := newRig(t, opts)
		require.NoError(t, r.on("/slow").call(takes(time.Second, nil)))
		r.on("/slow").rejection()
		r.on("/quick").play(".")
	})
}

func TestDeadHostIsNoticedAsSoonWithAnyNumberOfRoutes(t *testing.T) {
	for _, routes := range []int{1, 4, 16, 17, 1000} {
		bubble(t, strconv.Itoa(routes), func(t *testing.T) {
			r, calls := newRig(t, inARow(20)), 0
			for i := range 2000 {
				_ = r.on(strconv.Itoa(i % routes)).call(func(context.Context) (int, error) {
					calls++
					return 0, errDown
				})
			}
			assert.Equal(t, 20, calls)
			assert.LessOrEqual(t, strings.Count(r.states()[0].Reason, "failed in a row)"), 16+1)
		})
	}
}

func TestOnlyACallWithMoreTimeThanItsRouteHadProbesEarly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, inARow(1)).on("/slow")
		within := func(d time.Duration) rig {
			ctx, cancel := context.WithTimeout(r.ctx, d)
			t.Cleanup(cancel)
			return r.with(ctx)
		}
		require.Error(t, within(time.Second).call(takes(time.Second+1, errDown)))
		within(time.Second).rejection()
		within(2 * time.Second).play(".")
	})
}

func TestRouteThatFailedOnceGetsATurnBesideABusyOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, inARow(3))
		bad, good := r.on("/bad"), r.on("/good")
		good.play("x")
		bad.play("xx")
		time.Sleep(5 * time.Second)
		bad.play("x")
		good.rejection()
		time.Sleep(5 * time.Second)
		bad.play("x")
		good.play(".")
	})
}

func TestRouteThatFailsAloneIsCutOffUntilItSucceeds(t *testing.T) {
	for name, opts := range map[string]options{"run": inARow(3), "ratio": ratio(0.9, 3)} {
		bubble(t, name, func(t *testing.T) {
			changes := record(&opts)
			r := newRig(t, opts)
			bad := r.on("/bad")
			r.failAlone(3)
			assert.Equal(t, openFor(5*time.Second), bad.rejection())
			s := r.states()[0]
			assert.Equal(t, []any{"closed", inspect.Degraded}, []any{s.Status, s.Health})
			assert.Equal(t, `these routes are cut off, as they fail while others are served: "/bad" (3 failed in a row)`, s.Reason)
			assert.NotContains(t, fmt.Sprintf("%+v", r.events.Named(breaker.OnCircuitRejected)), "/bad")

			time.Sleep(5 * time.Second)
			probe := bad.hold()
			bad.rejection()
			r.on("/good").play(".")
			probe(nil)
			bad.play("..")
			assert.Equal(t, inspect.Healthy, r.states()[0].Health)
			assert.Empty(t, *changes)
		})
	}
}

func TestRouteIsCutOffOnlyByTheLongestRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := inARow(2)
		opts.MaxConsecutiveFailures, opts.ConsecutiveDuration = 8, time.Second
		r := newRig(t, opts)
		r.failAlone(7)
		r.on("/bad").play(".")
		r.failAlone(20)
		time.Sleep(4 * time.Second)
		r.failAlone(1)
		r.on("/bad").rejection()
	})
}

func TestOnlyRouteIsNeverCutOff(t *testing.T) {
	r := newRig(t, ratio(0.9, 3)).on("/only")
	r.play("....xxxxx.")
	assert.Equal(t, inspect.Healthy, r.states()[0].Health)
}

func TestWorkersDoNotWaitForAFailingRoute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := inARow(2)
		opts.MaxWait = time.Hour
		began := time.Now()
		newRig(t, opts).failAlone(10)
		assert.Zero(t, time.Since(began))
	})
}

func TestHoldsApplyToEveryRoute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, inARow(2))
		r.failAlone(2)
		r.on("/bad").rejection()
		r.HoldClosed()
		r.failAlone(5)
		r.Isolate()
		assert.Equal(t, breaker.Isolated, r.on("/new").rejection().State)
		r.Close()
		r.failAlone(2)
	})
}

func TestDryRunReportsARouteThatIsCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := inARow(2)
		opts.DryRun = true
		r := newRig(t, opts)
		r.failAlone(5)
		assert.Len(t, r.events.Named(breaker.OnCircuitWouldReject), 3)
	})
}

func TestOldFailuresOfRoutesAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, inARow(2))
		for i := range 100 {
			r.on(strconv.Itoa(i)).play("x.")
		}
		time.Sleep(2 * time.Minute)
		r.on("/bad").play("xx")
		r.on("/good").play(".")
	})
}

// paced is a breaker that needs 4 s for the successes that it must miss, if there is one each second.
func paced() options {
	opts := inARow(6)
	opts.ConsecutiveDuration, opts.MaxConsecutiveFailures = time.Second, 60
	return opts
}

// every plays calls n times, each after a pause.
func (r rig) every(pause time.Duration, n int, calls string) {
	r.t.Helper()
	for range n {
		time.Sleep(pause)
		r.play(calls)
	}
}

func TestRunMustMissTheSuccessesThatWereDue(t *testing.T) {
	for name, tc := range map[string]struct {
		gap       time.Duration
		successes int
		pause     time.Duration // between the failures
		want      int
	}{
		"the usual calls fail":      {time.Second, 100, time.Second, 6},
		"no call has succeeded":     {time.Second, 0, 250 * time.Millisecond, 6},
		"a flood":                   {time.Second, 100, 250 * time.Millisecond, 17},
		"at most the most failures": {time.Second, 100, 25 * time.Millisecond, 60},
		"at most the longest time":  {time.Hour, 100, time.Second, 11},
	} {
		bubble(t, name, func(t *testing.T) {
			r := newRig(t, paced())
			r.every(tc.gap, tc.successes, ".")
			r.every(tc.pause, tc.want-1, "x")
			require.Equal(t, breaker.Closed, r.State())
			r.every(tc.pause, 1, "x")
			assert.Equal(t, breaker.Open, r.State())
		})
	}
}

func TestPaceIsKnownFromTheFirstSuccesses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, paced())
		r.every(time.Second, 3, ".")
		r.every(250*time.Millisecond, 10, "x")
		assert.Equal(t, breaker.Closed, r.State())
	})
}
