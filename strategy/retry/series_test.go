package retry_test

import (
	"context"
	"flag"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/randomizer"
	"github.com/holdfast/holdfast/strategy/retry"
)

func TestMultiplierShapesTheBackoff(t *testing.T) {
	const s = time.Second
	for multiplier, want := range map[float64][]time.Duration{
		0: {s, 2 * s, 4 * s, 8 * s}, 1: {s, s, s, s}, 1.5: {s, 1500 * time.Millisecond, 2250 * time.Millisecond, 3375 * time.Millisecond}, 10: {s, 10 * s, 60 * s, 60 * s},
	} {
		opts := options{MaxRetryAttempts: 4, Backoff: retry.Exponential, Delay: s, MaxDelay: time.Minute, Multiplier: multiplier}
		r := instant()
		_, _ = r.run(t.Context(), returns(errA), retry.New(opts))
		assert.Equal(t, want, r.clock.Sleeps(), multiplier)
	}
}

func TestDelaysAreThoseOfTheLoop(t *testing.T) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		require.NoError(t, seed.Set("1"))
	}
	rapid.Check(t, func(t *rapid.T) {
		opts := options{
			MaxRetryAttempts: rapid.IntRange(1, 150).Draw(t, "retries"), Backoff: retry.Backoff(rapid.IntRange(0, 2).Draw(t, "backoff")),
			Delay: time.Second, MaxDelay: time.Hour, UseJitter: rapid.Bool().Draw(t, "jitter"),
		}
		if opts.Backoff == retry.Exponential {
			opts.Multiplier = rapid.SampledFrom([]float64{0, 1, 1.6, 2, 1000}).Draw(t, "multiplier")
		}
		var computed []time.Duration
		opts.DelayGenerator = func(a arguments) (time.Duration, bool) { computed = append(computed, a.Delay); return 0, true }
		r := instant()
		r.random = randomizer.Seeded(7)
		_, _ = r.run(context.Background(), returns(errA), retry.New(opts))

		delays := slices.Collect(opts.Delays(randomizer.Seeded(7)))
		assert.Equal(t, computed, delays)
		assert.LessOrEqual(t, slices.Max(delays), time.Hour)
		assert.GreaterOrEqual(t, slices.Min(delays), time.Duration(0))
	})
}

func TestNewOptionsAreValidated(t *testing.T) {
	for want, opts := range map[string]options{
		"Multiplier is 0.5: must be from 1": {Backoff: retry.Exponential, Multiplier: 0.5},
		"Multiplier is NaN":                 {Backoff: retry.Exponential, Multiplier: math.NaN()},
		"Multiplier is +Inf":                {Backoff: retry.Exponential, Multiplier: math.Inf(1)},
		"no effect on a constant backoff":   {Multiplier: 3},
		"MaxElapsed is -1s":                 {MaxElapsed: -time.Second},
		"ResetAfter is -1s":                 {ResetAfter: -time.Second},
	} {
		opts.MaxRetryAttempts = 1
		require.ErrorContains(t, opts.Validate(), want)
	}
}

// lasting returns an operation whose calls take the given times on r's clock, and fail.
func (r *rig) lasting(times ...time.Duration) script {
	return func(_ context.Context, call int) error {
		if call <= len(times) {
			r.clock.Advance(times[call-1])
		}
		return errA
	}
}

func TestLongAttemptStartsTheSeriesAfresh(t *testing.T) {
	const s = time.Second
	r := instant()
	opts := options{MaxRetryAttempts: 2, Backoff: retry.Exponential, Delay: s, ResetAfter: time.Hour, MaxElapsed: time.Minute}
	calls, err := r.run(t.Context(), r.lasting(0, 0, time.Hour), retry.New(opts))
	assert.Same(t, errA, err)
	assert.Equal(t, 5, calls)
	assert.Equal(t, []time.Duration{s, 2 * s, s, 2 * s}, r.clock.Sleeps())
}

func TestMaxElapsedStartsNoLateAttemptAndCutsNoneShort(t *testing.T) {
	opts := options{MaxRetryAttempts: retry.Unlimited, Delay: 2 * time.Second, MaxElapsed: 5 * time.Second}
	r := instant()
	calls, err := r.run(t.Context(), r.lasting(), retry.New(opts))
	assert.Equal(t, 3, calls)
	assert.Len(t, r.clock.Sleeps(), 2, "it gives up without a last sleep")
	require.ErrorIs(t, err, retry.ErrMaxElapsed)
	require.ErrorIs(t, err, errA)

	r = instant()
	_, err = r.run(t.Context(), func(ctx context.Context, _ int) error { r.clock.Advance(time.Hour); return ctx.Err() }, retry.New(opts))
	require.NoError(t, err)

	r, calls = instant(), 0
	opts.OnRetry = func(retry.Retrying[int]) { r.clock.Advance(time.Minute) }
	_, err = r.run(t.Context(), func(context.Context, int) error { calls++; return errA }, retry.New(opts))
	assert.Equal(t, 1, calls, "a slow hook used up the time")
	require.ErrorIs(t, err, retry.ErrMaxElapsed)
	require.ErrorIs(t, err, errA)

	r, opts.ShouldHandle = instant(), everything
	handled, err := r.run(t.Context(), returns(nil), retry.New(opts))
	require.NoError(t, err, "a handled result is kept too")
	assert.Equal(t, 1, handled)
}
