package redislimiter_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/outcome"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/pipeline/pipelinetest"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/limiter/redislimiter"
	"github.com/holdfast/holdfast/telemetry"
)

// eachSide runs test with a limit of 100 tokens, in Redis and in the local share.
func eachSide(t *testing.T, test func(*testing.T, redislimiter.Options)) {
	t.Run("redis", func(t *testing.T) { test(t, metered(startServer(t).client(), 100, 0)) })
	t.Run("outage", func(t *testing.T) {
		o := metered(closing(t, unreachable()), 100, 0)
		o.Fallback, o.Processes, o.ProbeInterval, o.Timeout = redislimiter.LocalShare, 1, time.Hour, 50*time.Millisecond
		test(t, o)
	})
}

func TestSettleReachesTheKeyThatPaid(t *testing.T) {
	eachSide(t, func(t *testing.T, o redislimiter.Options) {
		r := newRig(o)
		as := func(ctx context.Context, name string, cost int) context.Context {
			return costing(tenant.With(ctx, name), cost)
		}
		require.NoError(t, pipeline.Run(as(t.Context(), "outer", 1), r.p, func(ctx context.Context) error {
			return pipeline.Run(as(ctx, "red", 10), r.p, func(ctx context.Context) error {
				charge, _ := limiter.ChargeOf(ctx, r.Limiter)
				assert.Equal(t, limiter.Charge{Limiter: r.Limiter, Key: "red", Cost: 10}, charge)
				tenant.Set(ctx, "blue")
				r.Settle(ctx, 10, 90)
				return nil
			})
		}))
		require.ErrorIs(t, r.call(as(t.Context(), "red", 50)), limiter.ErrRateLimited)
		require.NoError(t, r.call(as(t.Context(), "blue", 50)))
		require.NoError(t, r.call(as(t.Context(), "outer", 50)))
	})
}

func TestAnUnknownKeyChargesNobodyAndIsReported(t *testing.T) {
	eachSide(t, func(t *testing.T, o redislimiter.Options) {
		events := new(pipelinetest.Recorder)
		r, nobody := newRig(o, pipeline.Options{Listeners: []telemetry.Listener{events}}), tenant.With(t.Context(), "")
		r.Settle(nobody, 0, 100)
		r.Pause(nobody, time.Hour)
		r.Observe(nobody, limiter.Quota{})
		assert.Equal(t, 2, r.admitted(costing(nobody, 50), 3))
		assert.Len(t, events.Named(limiter.OnKeyUnknown), 1)
	})
}

func TestACallThatADryRunLetsThroughKeepsItsKey(t *testing.T) {
	eachSide(t, func(t *testing.T, o redislimiter.Options) {
		r := newRig(o)
		require.NoError(t, r.spend(t, 100))
		p := pipeline.Must(pipeline.New(pipeline.Options{}, limiter.New(limiter.Options[any]{Limiter: r.Limiter, DryRun: true})))
		require.NoError(t, pipeline.Run(costing(t.Context(), 50), p, func(ctx context.Context) error {
			charge, _ := limiter.ChargeOf(ctx, r.Limiter)
			assert.Equal(t, limiter.Charge{Limiter: r.Limiter, Key: "anyone"}, charge)
			return nil
		}))
	})
}

func TestAPermitThatIsReturnedAgainGivesNoTokensBack(t *testing.T) {
	eachSide(t, func(t *testing.T, o redislimiter.Options) {
		r := newRig(o)
		take := func() limiter.Permit {
			permit, err := r.Acquire(pipeline.From(costing(t.Context(), 100)))
			require.NoError(t, err)
			return permit
		}
		first := take()
		first.Refund()
		second := take()
		first.Refund()
		second.Release(outcome.KindAnswered)
		second.Refund()
		require.ErrorIs(t, r.spend(t, 50), limiter.ErrRateLimited)
	})
}
