package limiter_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/pipeline/pipelinetest"
	"github.com/holdfast/holdfast/priority"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/telemetry"
)

func recorded(l limiter.Limiter) (*pipeline.Pipeline[int], *pipelinetest.Recorder) {
	events := new(pipelinetest.Recorder)
	return limitedOn(pipeline.Options{Listeners: []telemetry.Listener{events}}, l), events
}

func TestRefusalsGiveTheirPriorityReasonAndWait(t *testing.T) {
	eachFair(t, 1, 1, 0, func(t *testing.T, l fairLimiter, _ *pipeline.Pipeline[int]) {
		p, events := recorded(l)
		holdMany(priority.With(t.Context(), priority.Low), p, 2)
		hold(priority.With(t.Context(), priority.Sheddable), p)
		time.Sleep(time.Second)
		err := tryCall(priority.With(t.Context(), priority.Critical), p)
		assert.Equal(t, limiter.ErrAtCapacity, err, "a program may compare it with ==")

		refusals := events.Named(limiter.OnRateLimiterRejected)
		require.Len(t, refusals, 3)
		for i, want := range []struct {
			level, reason string
			waited        time.Duration
		}{{"sheddable", "queue_full", 0}, {"low", "displaced", time.Second}, {"critical", "wait_expired", time.Minute}} {
			assert.Equal(t, map[string]string{telemetry.AttrLimiterPriority: want.level, telemetry.AttrLimiterReason: want.reason, telemetry.AttrLimiterLimit: "1"}, attrsOf(refusals[i]))
			assert.Equal(t, want.waited, refusals[i].Duration)
		}
	})
}

func TestACustomLimitersRefusalHasTheReasonOther(t *testing.T) {
	p, events := recorded(make(slots))
	require.ErrorIs(t, tryCall(t.Context(), p), limiter.ErrAtCapacity)
	assert.Equal(t, "other", attrsOf(events.Named(limiter.OnRateLimiterRejected)[0])[telemetry.AttrLimiterReason])
}

func TestAdaptiveReportsOnceWhenALimitBeginsAndWhenItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, _, held := stalledAdaptive(t, func(*limiter.AdaptiveOptions) {})
		require.NoError(t, held.finish())
		p, events := recorded(a)
		for range 3000 {
			_, err := p.Execute(t.Context(), func(context.Context) (int, error) { time.Sleep(10 * time.Millisecond); return 1, nil })
			require.NoError(t, err)
		}
		imposed := events.Named(limiter.OnLimitImposed)
		require.Len(t, imposed, 1)
		assert.Equal(t, telemetry.Warning, imposed[0].Severity)
		assert.Contains(t, attrsOf(imposed[0]), telemetry.AttrLimiterLimit)
		assert.Len(t, events.Named(limiter.OnLimitLifted), 1)
		assert.EqualValues(t, limiter.AdaptiveDefaults().MaxLimit, readings(a)[telemetry.GaugeLimit])
	})
}
