package simulate_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/simulate"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/standard"
)

// meteredClient knows the quota, but nothing of the other clients.
func meteredClient(quota simulate.Quota) simulate.Client {
	return simulate.FromPipeline(func(s simulate.Setup) (*pipeline.Pipeline[any], error) {
		requests := limiter.NewRate(limiter.RateOptions{Limit: quota.Requests, Period: quota.Period, MaxQueue: 1000, MaxPause: time.Minute})
		tokens := limiter.NewRate(limiter.RateOptions{Limit: quota.Tokens, Period: quota.Period, MaxQueue: 1000, Cost: simulate.Estimate})
		s.OnAnswer(func(ctx context.Context, a simulate.Answer) {
			requests.Observe(ctx, a.Requests)
			tokens.Observe(ctx, a.Tokens)
			tokens.Settle(ctx, simulate.Estimate(ctx), a.Used)
		})
		opts := standard.Defaults[any]()
		opts.AttemptTimeout, opts.Limiter = s.AttemptTimeout, limiter.All(requests, tokens)
		return pipeline.New(pipeline.Options{Randomizer: s.Randomizer}, standard.New(opts))
	})
}

func overQuotaShare(r simulate.Result) float64 { return float64(r.OverQuota) / float64(r.Calls) }

func TestAMeteredClientUsesItsQuotaAndSeldomPassesIt(t *testing.T) {
	t.Parallel()
	for _, w := range meteredWorlds(t) {
		t.Run(w.Name, func(t *testing.T) {
			t.Parallel()
			r := simulate.Run(t, w, meteredClient(w.Server.Quota))
			t.Logf("used %.1f%%, over quota %.2f%%, served %.0f%%; a bare call %.1f%%, %.2f%%, %.0f%%", 100*r.QuotaUsed, 100*overQuotaShare(r.Result),
				100*r.ServedShare(), 100*r.Bare.QuotaUsed, 100*overQuotaShare(r.Bare), 100*r.Bare.ServedShare())
			assert.GreaterOrEqual(t, r.QuotaUsed, 0.95)
			assert.Less(t, overQuotaShare(r.Result), 0.01)
			assert.Greater(t, overQuotaShare(r.Bare), 0.25)
		})
	}
}

func TestAMeteredClientHoldsUpInOtherWorlds(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*simulate.World){
		"the server holds estimates": func(w *simulate.World) { w.Server.Quota.HoldsEstimate = true },
		"estimates are too low":      func(w *simulate.World) { w.Server.Quota.EstimateFactor = 0.5 },
		"answers are quick":          func(w *simulate.World) { w.Server.Latency.Mean = 100 * time.Millisecond },
		"there is no other client":   func(w *simulate.World) { w.Server.Quota.OthersShare = 0 },
		"four clients share it":      func(w *simulate.World) { w.Clients = 4 },
		"the quota is small":         func(w *simulate.World) { *w = w.Scaled(1, w.Server.Latency.Mean) },
		"workers call":               func(w *simulate.World) { w.Callers = []simulate.Callers{{Workers: 50, Items: 5000}} },
	} {
		if testing.Short() && name != "the quota is small" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, err := simulate.Scenario("quota-both")
			require.NoError(t, err)
			change(&w)
			r := simulate.Measure(t, w, name, meteredClient(w.Server.Quota))
			t.Logf("used %.1f%%, over quota %.2f%%", 100*r.QuotaUsed, 100*overQuotaShare(r))
			assert.GreaterOrEqual(t, r.QuotaUsed, 0.95)
			assert.Less(t, overQuotaShare(r), 0.01)
		})
	}
}

func TestAMeteredClientWithinItsQuotaIsNotHeldBack(t *testing.T) {
	t.Parallel()
	for _, w := range meteredWorlds(t) {
		w.Callers, w.Duration = []simulate.Callers{{Rate: 5}}, 3*time.Minute
		r := simulate.Run(t, w, meteredClient(w.Server.Quota))
		assert.Equal(t, r.Bare.Figures, r.Figures, w.Name)
	}
}

func TestAServerEnforcesItsQuota(t *testing.T) {
	for fixed, want := range map[bool]struct {
		served int
		hint   time.Duration
	}{false: {10 + 19, 5 * time.Second}, true: {2 * 10, 50 * time.Second}} {
		w := simulate.World{
			Duration: 2 * time.Minute, Callers: []simulate.Callers{{Rate: 1, Even: true}},
			Server: simulate.Server{
				Latency: simulate.Latency{Mean: time.Millisecond},
				Quota:   simulate.Quota{Requests: 10, Period: time.Minute, FixedWindow: fixed},
			},
		}
		var longest time.Duration
		r := simulate.Measure(t, w, "bare", func(s simulate.Setup) (simulate.ExecuteFunc, error) {
			s.OnAnswer(func(_ context.Context, a simulate.Answer) { assert.Equal(t, -1, a.Tokens.Remaining) })
			return func(ctx context.Context, op func(context.Context) error) error {
				err := op(ctx)
				hint, _ := outcome.RetryAfter(err)
				longest = max(longest, hint)
				return err
			}, nil
		})
		assert.Equal(t, []int{want.served, 120 - want.served}, []int{r.Served, r.OverQuota})
		assert.InDelta(t, want.hint.Seconds(), longest.Seconds(), 1)
		assert.InDelta(t, 1, r.QuotaUsed, 0.04)
	}
}

func TestABadQuotaIsNamed(t *testing.T) {
	for want, quota := range map[string]simulate.Quota{
		"Server.Quota.Period is 0s":                         {Requests: 1},
		"Server.Quota.CallTokens is 0":                      {Tokens: 1, Period: time.Second},
		"Server.Quota.EstimateFactor has no effect without": {Requests: 1, Period: time.Second, EstimateFactor: 2},
		"Server.Quota.OthersShare makes about 300000000000": {Requests: 1e9, Period: time.Second, OthersShare: 0.5},
	} {
		w := quotaWorlds(t)[0]
		w.Server.Quota = quota
		assert.ErrorContains(t, w.Validate(), want)
	}
}

func quotaWorlds(t *testing.T) (worlds []simulate.World) {
	t.Helper()
	for _, name := range []string{"quota-requests", "quota-tokens", "quota-both", "quota-window"} {
		w, err := simulate.Scenario(name)
		require.NoError(t, err)
		worlds = append(worlds, w)
	}
	return worlds
}

// meteredWorlds is quotaWorlds, or with -short only the one that has both quotas.
func meteredWorlds(t *testing.T) []simulate.World {
	t.Helper()
	return slices.DeleteFunc(quotaWorlds(t), func(w simulate.World) bool { return testing.Short() && w.Name != "quota-both" })
}
