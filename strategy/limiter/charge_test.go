package limiter_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/telemetry"
)

func keyedTokens() *limiter.Rate {
	opts := tokenOptions(0)
	opts.Key, opts.MaxKeys, opts.MaxPause = tenantOf, 10, time.Hour
	return limiter.NewRate(opts)
}

func tokensByKey(r *limiter.Rate) map[string]float64 {
	tokens := make(map[string]float64)
	for s := range r.Inspect().States {
		tokens[s.Key] = s.Readings[0].Value
	}
	return tokens
}

// run executes an operation that cannot fail, as a tenant and at a cost.
func run(ctx context.Context, t *testing.T, p *pipeline.Pipeline[int], tenant string, cost int, op func(context.Context)) {
	t.Helper()
	_, err := p.Execute(tenantKey.With(costKey.With(ctx, cost), tenant), func(ctx context.Context) (int, error) {
		op(ctx)
		return 0, nil
	})
	require.NoError(t, err)
}

func TestSettleReachesTheKeyThatPaid(t *testing.T) {
	check := func(name string, around func(limiter.Limiter) limiter.Limiter) {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				rate := keyedTokens()
				run(t.Context(), t, limitedBy(around(rate)), "red", 10, func(ctx context.Context) {
					charge, _ := limiter.ChargeOf(ctx, rate)
					assert.Equal(t, limiter.Charge{Limiter: rate, Key: "red", Cost: 10}, charge)
					tenantKey.Set(ctx, "blue")
					rate.Settle(ctx, 10, 60)
				})
				assert.InDelta(t, 40, tokensByKey(rate)["red"], 0.01)
				assert.Len(t, tokensByKey(rate), 1)
			})
		})
	}
	check("alone", func(l limiter.Limiter) limiter.Limiter { return l })
	check("in All", func(l limiter.Limiter) limiter.Limiter { return limiter.All(l, keyedTokens(), concurrencyOf(1, 0)) })
	for how, wrap := range wrappers {
		check(how, wrap)
		check(how+" in All", func(l limiter.Limiter) limiter.Limiter { return limiter.All(wrap(l), keyedTokens()) })
	}
}

func TestPausesAndReportsReachTheKeyThatPaid(t *testing.T) {
	hinted := outcome.WithRetryAfter(errors.New("slow down"), time.Minute)
	for name, op := range map[string]func(context.Context, *limiter.Rate) error{
		"pause": func(ctx context.Context, r *limiter.Rate) error { r.Pause(ctx, time.Minute); return nil },
		"observe": func(ctx context.Context, r *limiter.Rate) error {
			r.Observe(ctx, limiter.Quota{Reset: time.Minute})
			return nil
		},
		"hint": func(context.Context, *limiter.Rate) error { return hinted },
	} {
		synctest.Test(t, func(t *testing.T) {
			rate := keyedTokens()
			p := limitedBy(rate)
			_, _ = p.Execute(tenantKey.With(t.Context(), "red"), func(ctx context.Context) (int, error) {
				tenantKey.Set(ctx, "blue")
				return 0, op(ctx, rate)
			})
			require.ErrorIs(t, tryCall(tenantKey.With(t.Context(), "red"), p), limiter.ErrRateLimited, name)
			require.NoError(t, tryCall(tenantKey.With(t.Context(), "blue"), p), name)
		})
	}
}

func TestTheInnermostChargeCountsAndOuterOnesStayVisible(t *testing.T) {
	shared, outer := keyedTokens(), keyedTokens()
	keyOf := func(ctx context.Context, l limiter.Limiter) string { c, _ := limiter.ChargeOf(ctx, l); return c.Key }
	run(t.Context(), t, limitedBy(limiter.All(shared, outer)), "red", 1, func(ctx context.Context) {
		run(ctx, t, limitedBy(shared), "blue", 1, func(ctx context.Context) {
			assert.Equal(t, []string{"blue", "red"}, []string{keyOf(ctx, shared), keyOf(ctx, outer)})
		})
		assert.Equal(t, "red", keyOf(ctx, shared))
	})
}

func TestTheEmptyKeyIsSettledIfItPaid(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rate := keyedTokens()
		run(t.Context(), t, limitedBy(rate), "", 10, func(ctx context.Context) { rate.Settle(ctx, 10, 60) })
		assert.Equal(t, map[string]float64{"": 40}, tokensByKey(rate))
	})
}

func TestAnUnknownKeyChargesNobodyAndIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rate := keyedTokens()
		p, events := watchedBy(t, rate, false)
		rate.Settle(t.Context(), 0, 50)
		rate.Pause(t.Context(), time.Minute)
		run(t.Context(), t, limitedBy(rate), "red", 0, func(context.Context) {})
		for range 2 {
			run(t.Context(), t, p, "red", 0, func(context.Context) {})
		}
		require.Len(t, events.Named(limiter.OnKeyUnknown), 1, "the next call with listeners reports it")
		e := events.Named(limiter.OnKeyUnknown)[0]
		assert.Equal(t, telemetry.Warning, e.Severity)
		assert.Contains(t, e.Reason, "gave no key")

		other, events := watchedBy(t, concurrencyOf(1, 0), false)
		run(t.Context(), t, other, "", 0, func(ctx context.Context) { rate.Observe(ctx, limiter.Quota{Reset: time.Minute}) })
		assert.Len(t, events.Named(limiter.OnKeyUnknown), 1, "a context with listeners reports it at once")
		assert.Equal(t, map[string]float64{"red": 100}, tokensByKey(rate))
	})
}

func TestACallThatADryRunLetsThroughKeepsItsKey(t *testing.T) {
	rate := keyedTokens()
	for _, l := range []limiter.Limiter{rate, limiter.All(keyedTokens(), rate), wrappers["with its own permit"](rate)} {
		p, _ := watchedBy(t, l, true)
		run(t.Context(), t, limitedBy(rate), "red", 0, func(ctx context.Context) {
			run(ctx, t, p, "blue", 101, func(ctx context.Context) {
				charge, _ := limiter.ChargeOf(ctx, rate)
				assert.Equal(t, limiter.Charge{Limiter: rate, Key: "blue"}, charge)
			})
		})
	}
}

func TestOnlyARateWithAKeyMakesACharge(t *testing.T) {
	slots := limiter.NewConcurrency(limiter.ConcurrencyOptions{Limit: 1, Key: tenantOf, MaxKeys: 1})
	run(t.Context(), t, limitedBy(limiter.All(slots, limiter.NewRate(tokenOptions(0)))), "red", 1, func(ctx context.Context) {
		assert.False(t, limiter.Charged(ctx))
	})
}

func TestAUsersLimiterCanMakeACharge(t *testing.T) {
	own := new(byPointer)
	own.inner = acquireFunc(func(pipeline.Context) (limiter.Permit, error) {
		return limiter.Permit{}.WithCharge(limiter.Charge{Limiter: own, Key: "red", Cost: 3}).
			WithCharge(limiter.Charge{Limiter: byValue{own.inner}}).WithRefund(func() {}), nil
	})
	run(t.Context(), t, limitedBy(own), "", 0, func(ctx context.Context) {
		assert.True(t, limiter.Charged(ctx))
		charge, _ := limiter.ChargeOf(ctx, own)
		assert.Equal(t, []any{"red", 3}, []any{charge.Key, charge.Cost})
		_, found := limiter.ChargeOf(ctx, byValue{own.inner})
		assert.False(t, found, "a limiter that cannot be compared is not found")
	})
}
