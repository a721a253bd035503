package retry_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/strategy/retry"
	"github.com/holdfast/holdfast/telemetry"
)

// highest is a randomizer that gives the most jitter.
type highest struct{}

func (highest) Float64() float64 { return 1 }

func (r *rig) delays() (list []time.Duration) {
	for _, e := range r.events.Named(telemetry.OnRetry) {
		list = append(list, e.Delay)
	}
	return list
}

func hinted() options {
	return options{MaxRetryAttempts: 4, Backoff: retry.Exponential, Delay: time.Second, DelayGenerator: retry.HintedDelay[int]}
}

func TestHowAHintAndTheBackoffCombine(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		op   script
		want []time.Duration
	}{
		"a hint of 0 leaves the backoff":    {returns(outcome.WithRetryAfter(errA, 0)), []time.Duration{s, 2 * s, 4 * s, 8 * s}},
		"the backoff starts afresh":         {returns(errA, outcome.WithRetryAfter(errA, 9*s), errA), []time.Duration{s, 9 * s, s, 2 * s}},
		"an error's hint replaces it":       {returns(errA, outcome.WithRetryAfter(errA, s/2), errA), []time.Duration{s, s / 2, s, 2 * s}},
		"a local rejection's hint is exact": {returns(outcome.WithRetryAfter(outcome.ErrRejected, s/2), nil), []time.Duration{s / 2}},
	} {
		r := instant()
		_, _ = r.run(t.Context(), c.op, retry.New(hinted()))
		assert.Equal(t, c.want, r.delays(), name)
	}
}

func TestJitterOnAHintNeverCostsTheRetry(t *testing.T) {
	for want, limit := range map[time.Duration]struct{ deadline, maxElapsed time.Duration }{
		12 * time.Second:         {time.Hour, 0},
		10500 * time.Millisecond: {11 * time.Second, 0},
		11 * time.Second:         {time.Hour, 12 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			opts := hinted()
			opts.UseJitter, opts.GiveUpEarly, opts.MaxRetryAfter, opts.MaxElapsed = true, true, 10*time.Second, limit.maxElapsed
			ctx, cancel := context.WithTimeout(t.Context(), limit.deadline)
			defer cancel()
			r := &rig{random: highest{}}
			_, err := r.run(ctx, returns(outcome.WithRetryAfter(errA, 10*time.Second), nil), retry.New(opts))
			require.NoError(t, err)
			assert.Equal(t, []time.Duration{want}, r.delays())
		})
	}
}
