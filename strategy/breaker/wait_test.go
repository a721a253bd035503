package breaker_test

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/strategy/breaker"
)

func TestMaxWaitOutlastsAnyNumberOfFailedProbes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := inARow(1)
		opts.MaxWait = time.Hour
		r := newRig(t, opts)
		r.play("x")
		began := time.Now()
		var failed atomic.Int64
		var wg sync.WaitGroup
		for range 100 {
			wg.Go(func() {
				err := r.call(func(context.Context) (int, error) {
					if time.Sleep(time.Millisecond); time.Since(began) < 22*time.Second {
						return 0, errDown
					}
					return 1, nil
				})
				if err != nil {
					failed.Add(1)
					assert.ErrorIs(t, err, errDown)
				}
			})
		}
		wg.Wait()
		assert.EqualValues(t, 4, failed.Load(), "only the probes at 5, 10, 15 and 20 seconds fail")
		assert.InDelta(t, 25, time.Since(began).Seconds(), 0.1)
	})
}

func TestMaxWaitEndsInARejection(t *testing.T) {
	opts := inARow(1)
	opts.MaxWait = 2 * time.Second
	bubble(t, "when it is over", func(t *testing.T) {
		r := newRig(t, opts)
		r.play("x")
		assert.Equal(t, openFor(3*time.Second), r.rejection())
	})
	bubble(t, "when the context ends", func(t *testing.T) {
		r := newRig(t, opts)
		r.play("x")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		err := r.with(ctx).call(succeed)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, outcome.KindRejected, outcome.KindOf(err))
	})
	bubble(t, "when the circuit is isolated", func(t *testing.T) {
		r := newRig(t, opts)
		r.play("x")
		time.AfterFunc(time.Second, r.Isolate)
		began := time.Now()
		assert.Equal(t, breaker.Isolated, r.rejection().State)
		assert.Equal(t, time.Second, time.Since(began))
	})
}

func TestCallsBeyondMaxQueueAreRejectedAtOnce(t *testing.T) {
	for name, wait := range map[string]func(*options){
		"MaxWait":        func(o *options) { o.MaxWait = time.Minute },
		"GracePeriod":    func(o *options) { o.GracePeriod = time.Minute },
		"RejectionDelay": func(o *options) { o.RejectionDelay = time.Minute },
	} {
		bubble(t, name, func(t *testing.T) {
			opts := inARow(1)
			opts.MaxQueue = 3
			wait(&opts)
			r := newRig(t, opts)
			require.Error(t, r.call(takes(time.Second, errDown)))
			var wg sync.WaitGroup
			for range 10 {
				wg.Go(func() { _ = r.call(succeed) })
			}
			synctest.Wait()
			assert.Len(t, r.events.Named(breaker.OnCircuitRejected), 7)
			wg.Wait()
		})
	}
}

func TestRejectionTakesAsLongAsAFailureDid(t *testing.T) {
	for name, c := range map[string]struct{ failure, deadline, want time.Duration }{
		"a quick failure":  {failure: 30 * time.Millisecond, deadline: time.Hour, want: 30 * time.Millisecond},
		"a slow failure":   {failure: time.Minute, deadline: time.Hour, want: time.Second},
		"a short deadline": {failure: time.Minute, deadline: 100 * time.Millisecond, want: 50 * time.Millisecond},
	} {
		bubble(t, name, func(t *testing.T) {
			opts := inARow(1)
			opts.RejectionDelay = time.Second
			r := newRig(t, opts)
			require.Error(t, r.call(takes(c.failure, errDown)))
			ctx, cancel := context.WithTimeout(t.Context(), c.deadline)
			defer cancel()
			began := time.Now()
			r.with(ctx).rejection()
			assert.Equal(t, c.want, time.Since(began))
		})
	}
}

func TestDelayedRejectionGoesAheadIfTheProbeSucceeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := inARow(1)
		opts.RejectionDelay = time.Second
		r := newRig(t, opts)
		r.play("x")
		time.Sleep(opts.BreakDuration)
		finishProbe := r.hold()
		time.AfterFunc(100*time.Millisecond, func() { finishProbe(nil) })
		assert.NoError(t, r.call(succeed))
	})
}

func TestCallerWithMoreTimeThanThoseWhoFailedIsNotTurnedAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, inARow(1))
		within := func(d time.Duration) rig {
			ctx, cancel := context.WithTimeout(t.Context(), d)
			t.Cleanup(cancel)
			return r.with(ctx)
		}
		hang := func(ctx context.Context) (int, error) { <-ctx.Done(); return 0, ctx.Err() }

		require.ErrorIs(t, within(500*time.Millisecond).call(hang), context.DeadlineExceeded)
		within(500 * time.Millisecond).rejection()
		require.ErrorIs(t, within(time.Second).call(hang), context.DeadlineExceeded)
		within(time.Second).rejection()
		require.NoError(t, r.call(takes(2*time.Second, nil)))
		assert.Equal(t, breaker.Closed, r.State())

		r.play("x") // More time does not help with this failure.
		r.rejection()
	})
}

func TestHungProbeDoesNotDelayRecovery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, inARow(1))
		r.play("x")
		time.Sleep(5 * time.Second)
		finishHung := r.hold()
		time.Sleep(5 * time.Second)
		finishGood := r.hold()
		finishHung(errDown)
		finishGood(nil)
		assert.Equal(t, breaker.Closed, r.State())
	})
}

func TestSuccessThresholdNeedsGoodProbesInARow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := inARow(1)
		opts.SuccessThreshold = 3
		r := newRig(t, opts)
		r.play("x")
		time.Sleep(opts.BreakDuration)
		r.play("..x")
		assert.Equal(t, openFor(opts.BreakDuration), r.rejection())

		time.Sleep(opts.BreakDuration)
		r.play(".")
		finish := r.hold()
		assert.Equal(t, breaker.HalfOpen, r.rejection().State, "probes go one at a time")
		finish(nil)
		assert.Equal(t, breaker.HalfOpen, r.State())
		r.play(".")
		assert.Equal(t, breaker.Closed, r.State())
	})
}

func TestNegativeWaitOptionsAreNamed(t *testing.T) {
	opts := inARow(1)
	opts.MaxWait, opts.RejectionDelay, opts.MaxQueue, opts.SuccessThreshold = -1, -1, -1, -1
	for _, field := range []string{"MaxWait", "RejectionDelay", "MaxQueue", "SuccessThreshold"} {
		assert.ErrorContains(t, opts.Validate(), field+" is")
	}
}

func TestCallsWaitForAProbeOfASlowDependency(t *testing.T) {
	for quickCalls, waits := range map[int]time.Duration{0: 5 * time.Second, 100: time.Second} {
		synctest.Test(t, func(t *testing.T) {
			opts := inARow(1)
			opts.RejectionDelay = time.Second
			r := newRig(t, opts)
			require.NoError(t, r.call(takes(4*time.Second, nil)))
			r.play(strings.Repeat(".", quickCalls) + "x")
			time.Sleep(opts.BreakDuration)

			var probe sync.WaitGroup
			probe.Go(func() { assert.NoError(t, r.call(takes(5*time.Second, nil))) })
			synctest.Wait()
			start := time.Now()
			require.NoError(t, r.call(succeed))
			assert.Equal(t, waits, time.Since(start), "after %d quick calls", quickCalls)
			probe.Wait()
		})
	}
}
