package otelpipeline_test

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/holdfast/holdfast/pipeline"
	"github.com/holdfast/holdfast/strategy/cache"
	"github.com/holdfast/holdfast/telemetry"
)

func cached() pipeline.Strategy[int] {
	return cache.New(cache.Options[int]{Key: func(context.Context) string { return "k" }, TTL: time.Minute, MaxStale: time.Hour})
}

func answers(hit, miss, shared, stale int64) map[string]int64 {
	const state = "pipeline.name=users,strategy.name=cache,strategy.state="
	return map[string]int64{state + "hit": hit, state + "miss": miss, state + "shared": shared, state + "stale": stale}
}

func (s *sdk) isCounter(name string) bool {
	sum, _ := s.metric(name).Data.(metricdata.Sum[int64])
	return sum.IsMonotonic
}

func run(t *testing.T, p *pipeline.Pipeline[int], calls int) {
	t.Helper()
	for range calls {
		_, err := p.Execute(t.Context(), succeed)
		require.NoError(t, err)
	}
}

func TestCacheCallsStartAtZeroAndCountEachKindOfAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSDK(t).withoutLogs()
		p := s.pipeline(cached())
		assert.Equal(t, answers(0, 0, 0, 0), s.gauge(telemetry.GaugeCacheCalls))
		for range 3 {
			go func() {
				_, _ = p.Execute(t.Context(), func(ctx context.Context) (int, error) { return 1, pipeline.From(ctx).Sleep(time.Second) })
			}()
		}
		time.Sleep(2 * time.Second)
		run(t, p, 3)
		time.Sleep(2 * time.Minute)
		_, err := p.Execute(t.Context(), failing(1, assert.AnError))
		require.NoError(t, err)
		assert.Equal(t, answers(3, 1, 2, 1), s.gauge(telemetry.GaugeCacheCalls))
		assert.True(t, s.isCounter(telemetry.GaugeCacheCalls))
	})
}

func TestCacheCallsOutlastTheirPipelines(t *testing.T) {
	s := newSDK(t).withoutLogs()
	l := s.listener()
	for round := range int64(3) {
		run(t, watched(l, cached()), 5)
		runtime.GC()
		require.Empty(t, s.gauge(telemetry.GaugeCacheSize), "the pipeline is gone")
		assert.Equal(t, answers(4*(round+1), round+1, 0, 0), s.gauge(telemetry.GaugeCacheCalls))
	}
}

func TestCountingAHitAllocatesNothing(t *testing.T) {
	l := newSDK(t).withoutLogs().listener()
	hit := telemetry.Event{Name: cache.OnCacheHit, Severity: telemetry.Debug}
	assert.Zero(t, testing.AllocsPerRun(200, func() { l.Handle(t.Context(), hit) }))
}
