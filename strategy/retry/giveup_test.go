package retry_test

import (
	"context"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/strategy/budget"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/telemetry"
)

func TestGiveUpEarlySkipsAWaitThatCannotFit(t *testing.T) {
	for name, c := range map[string]struct {
		opts    options
		calls   int
		elapsed time.Duration
	}{
		"too long":           {options{GiveUpEarly: true, Delay: 30 * time.Second}, 1, 0},
		"ends on the dot":    {options{GiveUpEarly: true, Delay: time.Second}, 2, time.Second},
		"endless hint":       {options{GiveUpEarly: true, DelayGenerator: retry.HintedDelay[int]}, 1, 0},
		"waits unless set":   {options{Delay: 30 * time.Second}, 1, 2 * time.Second},
		"even with a budget": {options{Delay: 30 * time.Second, Budget: tokens(1)}, 1, 2 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
				defer cancel()
				c.opts.MaxRetryAttempts = 3
				start, r := time.Now(), new(rig)
				_, err := r.run(ctx, returns(outcome.WithRetryAfter(errA, math.MaxInt64)), retry.New(c.opts))

				require.ErrorIs(t, err, context.DeadlineExceeded)
				require.ErrorIs(t, err, errA)
				assert.Equal(t, c.calls, r.calls)
				assert.Equal(t, c.elapsed, time.Since(start))
			})
		})
	}
}

func TestGivingUpReturnsAHandledResultAndAnnouncesNoRetry(t *testing.T) {
	r := instant()
	v, err := r.run(t.Context(), returns(nil), timeout(3*time.Second), retry.New(options{
		MaxRetryAttempts: 5, Delay: 2 * time.Second, GiveUpEarly: true, ShouldHandle: everything,
	}))

	require.NoError(t, err)
	assert.Equal(t, 2, v)
	assert.Equal(t, []int{1}, r.discarded)
	assert.Equal(t, []telemetry.Severity{telemetry.Warning, telemetry.Error}, r.severities())
	assert.Len(t, r.events.Named(telemetry.OnRetry), 1)
}

func TestGiveUpEarlyNeedsADeadline(t *testing.T) {
	opts := options{MaxRetryAttempts: 2, Delay: time.Hour, GiveUpEarly: true}
	assert.Len(t, sleeps(t, opts, nil, returns(errA)), 2)
}

func TestCancellationComesBeforeGivingUp(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := instant().run(ctx, func(context.Context, int) error { cancel(); return errA },
		timeout(time.Second), retry.New(options{MaxRetryAttempts: 1, Delay: time.Hour, GiveUpEarly: true}))

	require.ErrorIs(t, err, context.Canceled)
	require.NotErrorIs(t, err, context.DeadlineExceeded)
}

func TestMaxRetryAfterBoundsOnlyGeneratedDelays(t *testing.T) {
	opts := options{MaxRetryAttempts: 1, Delay: time.Minute, DelayGenerator: retry.HintedDelay[int], MaxRetryAfter: 30 * time.Second}
	for hint, want := range map[time.Duration][]time.Duration{
		2 * time.Second:  {2 * time.Second},
		30 * time.Second: {30 * time.Second},
		-5 * time.Second: {time.Minute},
		time.Hour:        nil,
		math.MaxInt64:    nil,
	} {
		assert.ElementsMatch(t, want, sleeps(t, opts, nil, returns(outcome.WithRetryAfter(errA, hint))), hint)
	}
}

func TestHintAboveMaxRetryAfterReachesTheCallerAndCostsNoToken(t *testing.T) {
	r, b := instant(), tokens(1)
	_, err := r.run(t.Context(), returns(outcome.WithRetryAfter(errA, time.Hour)), retry.New(options{
		MaxRetryAttempts: 3, DelayGenerator: retry.HintedDelay[int], MaxRetryAfter: time.Minute, Budget: b,
	}))

	require.ErrorIs(t, err, errA)
	hint, _ := outcome.RetryAfter(err)
	assert.Equal(t, time.Hour, hint)
	assert.Equal(t, []telemetry.Severity{telemetry.Error}, r.severities())
	assert.Equal(t, 1, drain(t, b))
}

func TestResultThatAsksForTooLongIsReturned(t *testing.T) {
	r := instant()
	v, err := r.run(t.Context(), returns(nil), retry.New(options{
		MaxRetryAttempts: 3, ShouldHandle: everything, MaxRetryAfter: time.Minute,
		DelayGenerator: func(arguments) (time.Duration, bool) { return time.Hour, true },
	}))

	require.NoError(t, err)
	assert.Equal(t, 1, v)
	assert.Empty(t, r.discarded)
}

func TestMaxRetryAfterSparesTheBackoffBesideOtherLimits(t *testing.T) {
	opts := options{MaxRetryAttempts: 1, Delay: time.Minute, MaxRetryAfter: time.Second, GiveUpEarly: true, Budget: tokens(1)}
	assert.Equal(t, []time.Duration{time.Minute}, sleeps(t, opts, nil, returns(errA)))
}

func TestShortestMaxRetryAfterIsStillALimit(t *testing.T) {
	opts := options{MaxRetryAttempts: 1, DelayGenerator: retry.HintedDelay[int], MaxRetryAfter: time.Nanosecond}
	assert.Empty(t, sleeps(t, opts, nil, returns(outcome.WithRetryAfter(errA, time.Second))))
}

func TestGivingUpEarlyNamesTheDeadlineAndBlamesNoBudget(t *testing.T) {
	r := instant()
	want := &outcome.NoTimeError{Delay: time.Hour, Deadline: r.clock.Now().Add(time.Minute)}
	_, err := r.run(t.Context(), returns(errA), timeout(time.Minute), retry.New(options{
		MaxRetryAttempts: 1, Delay: time.Hour, GiveUpEarly: true, Budget: tokens(1),
	}))

	var got *outcome.NoTimeError
	require.ErrorAs(t, err, &got)
	assert.Equal(t, want, got)
	assert.Empty(t, r.events.Named(budget.OnBudgetExhausted))
}
