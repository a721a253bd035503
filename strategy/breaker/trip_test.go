package breaker_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/breaker"
	"github.com/holdfast/holdfast/strategy/retry"
)

func TestCircuitOpensAtItsThreshold(t *testing.T) {
	both := ratio(0.9, 10)
	both.ConsecutiveFailures = 3
	for name, tc := range map[string]struct {
		opts  options
		calls string
		want  breaker.State
	}{
		"too few calls":             {ratio(0.5, 4), "xxx", breaker.Closed},
		"just enough calls":         {ratio(0.5, 4), "xxxx", breaker.Open},
		"below the ratio":           {ratio(0.5, 4), "...xx", breaker.Closed},
		"at the ratio":              {ratio(0.3, 10), ".......xxx", breaker.Open},
		"a success opens nothing":   {ratio(0.5, 4), "xxx..", breaker.Closed},
		"a ratio of 1":              {ratio(1, 2), ".xxxxxx", breaker.Closed},
		"a success ends a run":      {inARow(3), "xx.xx.xx", breaker.Closed},
		"a run":                     {inARow(3), "xx.xxx", breaker.Open},
		"either rule is sufficient": {both, "..xxx", breaker.Open},
	} {
		bubble(t, name, func(t *testing.T) {
			r := newRig(t, tc.opts)
			r.play(tc.calls)
			assert.Equal(t, tc.want, r.State())
		})
	}
}

func TestDefaultsOpenOnATenthOfAHundredCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, breaker.Defaults[int]())
		for range 10 {
			r.play(".........x")
			time.Sleep(3 * time.Second)
		}
		assert.Equal(t, openFor(2*time.Second), r.rejection())
	})
}

func TestCallsLeaveTheWindow(t *testing.T) {
	for name, tc := range map[string]struct {
		offset, age time.Duration
		want        breaker.State
	}{
		"just inside":                   {0, 10*time.Second - 1, breaker.Open},
		"at the edge":                   {0, 10 * time.Second, breaker.Closed},
		"long after":                    {0, 1000 * time.Hour, breaker.Closed},
		"late in a tenth, still inside": {time.Second, 9*time.Second - 1, breaker.Open},
		"late in a tenth, gone with it": {time.Second, 9 * time.Second, breaker.Closed},
		"early in the next tenth":       {time.Second + 1, 10*time.Second - 1, breaker.Open},
	} {
		bubble(t, name, func(t *testing.T) {
			r := newRig(t, ratio(0.5, 3))
			r.play(".")
			time.Sleep(tc.offset)
			r.play("x")
			time.Sleep(tc.age)
			r.play(".x")
			assert.Equal(t, tc.want, r.State())
		})
	}
}

func TestOldSuccessesDoNotHideAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, ratio(0.5, 2))
		r.play("..........")
		time.Sleep(10 * time.Second)
		r.play("xx")
		assert.Equal(t, breaker.Open, r.State())
	})
}

func TestConcurrentCallsAreAllCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, ratio(0.001, 802))
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				for range 100 {
					assert.NoError(t, r.call(takes(50*time.Millisecond, nil)))
				}
			})
		}
		wg.Wait()
		r.play("xx")
		assert.Equal(t, breaker.Open, r.State())
	})
}

func TestSlowCallsOpenTheCircuitAndFailAProbe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := ratio(0, 4)
		opts.SlowCallRatio, opts.SlowCallDuration = 0.5, time.Second
		r := newRig(t, opts)
		r.play("x")
		for _, d := range []time.Duration{time.Second, time.Second - 1, time.Second} {
			require.NoError(t, r.call(takes(d, nil)))
		}
		assert.Equal(t, openFor(5*time.Second), r.rejection())

		time.Sleep(5 * time.Second)
		require.NoError(t, r.call(takes(time.Second, nil)))
		assert.Equal(t, openFor(5*time.Second), r.rejection())
	})
}

func TestRunMustLastConsecutiveDuration(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := inARow(2)
		opts.ConsecutiveDuration = time.Second
		r := newRig(t, opts)
		r.play("x")
		time.Sleep(time.Hour)
		r.play(".xxxx")
		time.Sleep(time.Second - 1)
		r.play("x")
		time.Sleep(time.Nanosecond)
		r.play("x")
		assert.Equal(t, breaker.Open, r.State())
	})
}

func TestFailuresThatOverlapASuccessAreNoRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, inARow(2))
		a, b := r.hold(), r.hold()
		r.play(".")
		a(errDown)
		b(errDown)
		require.Equal(t, breaker.Closed, r.State())

		a, b = r.hold(), r.hold()
		a(errDown)
		b(errDown)
		assert.Equal(t, breaker.Open, r.State())
	})
}

func TestIgnoreRetriesCountsFirstAttemptsOnly(t *testing.T) {
	for name, opts := range map[string]options{"run": inARow(2), "ratio": ratio(1, 2)} {
		bubble(t, name, func(t *testing.T) {
			opts.IgnoreRetries = true
			r := newRig(t, opts, retry.New(retry.Options[int]{MaxRetryAttempts: 5}))
			r.play("x")
			require.Equal(t, breaker.Closed, r.State())
			require.ErrorIs(t, r.call(fail), outcome.ErrRejected)
		})
	}
}

func secondWorks(ctx context.Context) (int, error) {
	if pipeline.Attempt(ctx) == 0 {
		return 0, errDown
	}
	return 1, nil
}

func TestIgnoredRetryStillEndsARunOrProbes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := inARow(2)
		opts.IgnoreRetries = true
		r := newRig(t, opts, retry.New(retry.Options[int]{MaxRetryAttempts: 1, Delay: 5 * time.Second}))
		for range 3 {
			require.NoError(t, r.call(secondWorks))
		}
		require.Empty(t, r.events.Named(breaker.OnCircuitOpened))

		r.play("x")
		require.NoError(t, r.call(secondWorks))
		assert.Len(t, r.events.Named(breaker.OnCircuitClosed), 1)
	})
}

func TestSlowCallsAndFailuresAreCountedApart(t *testing.T) {
	for name, tc := range map[string]struct {
		failureRatio, slowRatio float64
		op                      func(context.Context) (int, error)
		want                    breaker.State
	}{
		"a quick success is not slow":  {0, 0.5, succeed, breaker.Closed},
		"a quick failure is not slow":  {0, 0.5, fail, breaker.Closed},
		"a slow success is no failure": {0.5, 1, takes(1, nil), breaker.Closed},
		"a slow success is slow":       {1, 0.5, takes(1, nil), breaker.Open},
	} {
		bubble(t, name, func(t *testing.T) {
			opts := ratio(tc.failureRatio, 2)
			opts.SlowCallRatio, opts.SlowCallDuration = tc.slowRatio, time.Nanosecond
			r := newRig(t, opts)
			r.play(".")
			_ = r.call(tc.op)
			assert.Equal(t, tc.want, r.State())
		})
	}
}

func TestSlowSuccessEndsARun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := ratio(0, 100)
		opts.SlowCallRatio, opts.SlowCallDuration, opts.ConsecutiveFailures = 1, time.Second, 2
		r := newRig(t, opts)
		r.play("x")
		require.NoError(t, r.call(takes(time.Second, nil)))
		r.play("x")
		assert.Equal(t, breaker.Closed, r.State())
	})
}

func TestRunLastsFromItsFirstFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := inARow(2)
		opts.ConsecutiveDuration = time.Nanosecond
		r := newRig(t, opts)
		require.ErrorIs(t, r.call(takes(time.Hour, errDown)), errDown)
		r.play("x")
		assert.Equal(t, breaker.Closed, r.State())
	})
}

// Concurrent calls can be counted in another order than they read the clock.
func TestFailuresCountedOutOfOrderAreStillARun(t *testing.T) {
	fake := clockwork.NewFakeClock()
	r := onClock(t, fake, inARow(2))
	r.play(".")
	fake.Advance(time.Minute)
	r.play("x")
	fake.Advance(-time.Second)
	r.play("x")
	assert.Equal(t, breaker.Open, r.State())
}

func TestCallsLeaveALaterWindowATenthAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, ratio(0.5, 3))
		r.play(".")
		time.Sleep(time.Hour)
		r.play(".")
		time.Sleep(time.Second)
		r.play("x")
		time.Sleep(9 * time.Second)
		r.play(".x")
		assert.Equal(t, breaker.Closed, r.State())
	})
}

func TestShortestWindowStillCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := ratio(1, 2)
		opts.SamplingDuration = time.Nanosecond
		r := newRig(t, opts)
		r.play("xx")
		assert.Equal(t, breaker.Open, r.State())
	})
}

func TestIgnoredRetryThatSucceedsDoesNotDiluteTheRatio(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := ratio(1, 2)
		opts.IgnoreRetries = true
		r := newRig(t, opts, retry.New(retry.Options[int]{MaxRetryAttempts: 1}))
		require.NoError(t, r.call(secondWorks))
		assert.ErrorIs(t, r.call(secondWorks), outcome.ErrRejected)
	})
}

func TestEachRecoveryDoublesTheRunThatOpensTheCircuit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := inARow(2)
		opts.MaxConsecutiveFailures = 12
		r := newRig(t, opts)
		outage := func() (failures int) {
			for ; r.State() == breaker.Closed; failures++ {
				r.play("x")
			}
			time.Sleep(opts.BreakDuration)
			r.play(".")
			return failures
		}
		assert.Equal(t, []int{2, 4, 8, 12}, []int{outage(), outage(), outage(), outage()})
		time.Sleep(90 * time.Second)
		assert.Equal(t, 4, outage(), "three of the four doublings are undone")
		r.Close()
		assert.Equal(t, 2, outage())
	})
}

func TestConsecutiveDurationDoublesWithTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := inARow(1)
		opts.ConsecutiveDuration, opts.MaxConsecutiveFailures = 3*time.Second, 2
		r := newRig(t, opts)
		for _, want := range []time.Duration{3 * time.Second, 6 * time.Second, 6 * time.Second} {
			began := time.Now()
			for r.play("x"); r.State() == breaker.Closed; r.play("x") {
				time.Sleep(time.Second)
			}
			assert.Equal(t, want, time.Since(began))
			time.Sleep(opts.BreakDuration)
			r.play(".")
		}
	})
}
