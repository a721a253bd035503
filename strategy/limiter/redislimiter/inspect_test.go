package redislimiter_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/inspect"
	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/pipeline/pipelinetest"
	"github.com/holdfast/holdfast/registry"
	"github.com/holdfast/holdfast/strategy/limiter"
	"github.com/holdfast/holdfast/strategy/limiter/redislimiter"
	"github.com/holdfast/holdfast/telemetry"
)

func TestASnapshotSaysWhetherRedisAnswers(t *testing.T) {
	for fallback, health := range map[redislimiter.Fallback]inspect.Health{redislimiter.Reject: inspect.Failing, redislimiter.Allow: inspect.Degraded} {
		s := startServer(t)
		o := hourly(s.client(), 5)
		o.Fallback = fallback
		r := newRig(o)
		require.NoError(t, r.call(t.Context()))
		s.kill()
		shown := r.p.Snapshot().Pipelines[0]
		assert.Empty(t, shown.Warnings)
		assert.Subset(t, shown.Layers[0].Settings, []inspect.Setting{{Name: "Limit", Value: "5"}, {Name: "Fallback", Value: fallback.String()}})
		assert.Equal(t, "shared", shown.Layers[0].States[0].Status, "a snapshot does not contact Redis")

		r.admitted(t.Context(), 3)
		state := r.p.Snapshot().Pipelines[0].Layers[0].States[0]
		assert.Equal(t, []any{"unavailable", health}, []any{state.Status, state.Health})
		assert.Contains(t, state.Reason, "Timeout is 30s")
	}
}

func TestMaxWaitWithNoQueueIsAWarning(t *testing.T) {
	o := hourly(startServer(t).client(), 5)
	o.MaxWait = time.Second
	assert.Equal(t, []inspect.Warning{{Layer: "limiter", Field: "MaxWait", Cause: "has no effect without MaxQueue"}}, newRig(o).p.Warnings())
	assert.Empty(t, new(redislimiter.Limiter).Inspect().Settings)
}

func TestADryRunTakesNoTurnInRedis(t *testing.T) {
	s := startServer(t)
	for queue, want := range map[int]error{0: limiter.ErrRateLimited, 2: limiter.ErrWouldWait} {
		ctx, o := tenant.With(t.Context(), strconv.Itoa(queue)), hourly(s.client(), 1)
		o.MaxQueue = queue
		events := new(pipelinetest.Recorder)
		p := pipeline.Must(pipeline.New(pipeline.Options{Listeners: []telemetry.Listener{events}},
			limiter.New(limiter.Options[any]{Limiter: redislimiter.New(o), DryRun: true})))
		for range 5 {
			require.NoError(t, pipeline.Run(ctx, p, func(context.Context) error { return nil }))
		}
		reported := events.Named(limiter.OnLimiterWouldReject)
		require.Len(t, reported, 4)
		require.ErrorIs(t, reported[3].Err, want)

		o.MaxQueue = 0
		assert.InDelta(t, time.Hour, refusal(t, newRig(o).call(ctx)), float64(time.Minute), "only the first call has spent a token")
	}
}

func TestAFilesDryRunRefusesNothingInAnOutage(t *testing.T) {
	for _, fallback := range []string{"reject", "local_share, processes: 1"} {
		s := startServer(t)
		r := newRegistry(t, s.client())
		require.NoError(t, r.Load(t.Context(), file("name: maps, limit: 1, period: 1h, max_queue: 5, dry_run: true, fallback: "+fallback)))
		p, err := registry.Get(r, "maps", registry.Handling[any]{})
		require.NoError(t, err)
		s.kill()
		for range 3 {
			require.NoError(t, pipeline.Run(t.Context(), p, func(context.Context) error { return nil }))
		}
		assert.Equal(t, inspect.Degraded, r.Snapshot().Pipelines[0].Health())
	}
}
